"""Whether a shallow collection agrees with its snapshot and with its store. No pixel is read."""

from collections.abc import Iterator, Sequence

from zarrtrail.biomero.models.canonical import CanonicalInput, CanonicalInputManifest, ZarrLabelComponent
from zarrtrail.biomero.models.collection import ShallowImageReference
from zarrtrail.files import names
from zarrtrail.models.shallow import Plan
from zarrtrail.ngff.attributes import is_shallow_image
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.tree import Tree

References = Sequence[ShallowImageReference]


def authorities(references: References, manifest: CanonicalInputManifest) -> list[CanonicalInput]:
    """The inputs that have exactly these images' sources. The importer needs there to be one."""
    sources = {image.source.node_path: image.source for image in references}
    return [item for item in manifest.inputs if {s.node_path: s for s, _ in item.images()} == sources]


def _is_inherited(label: ZarrLabelComponent, among: Sequence[ZarrLabelComponent]) -> bool:
    return any(
        (known.logical_node_path, known.source) == (label.logical_node_path, label.source)
        and known.pixel_identity.matches(label.pixel_identity)
        for known in among
    )


def snapshot_problems(references: References, manifest: CanonicalInputManifest) -> Iterator[str]:
    """The problems of the dropped nodes that the snapshot does not vouch for."""
    found = authorities(references, manifest)
    if len(found) != 1:
        yield f"its images' sources are those of {len(found)} inputs of the snapshot, not of exactly one"
        return
    input_labels = {source.node_path: labels for source, labels in found[0].images()}
    for image in references:
        path, source = image.image_node_path, image.source
        if not source.canonical_pixel_verified:
            yield f"the pixels of the source of image {path} were never verified"
        keys = image.returned_pixel_identity.differences(source.pixel_identity)
        if keys:
            yield f"image {path} differs from its source in {', '.join(keys)}"
        if len(image.label_components) != len(image.label_node_paths):
            yield f"the labels of image {path} have no identities"
        for label in image.label_components:
            if label.source and not _is_inherited(label, input_labels[source.node_path]):
                yield f"the dropped label {label.logical_node_path} is not one of its input's"


def structure_problems(references: References, tree: Tree) -> Iterator[str]:
    """The problems of nodes that are listed as dropped and are there, or as retained and are not."""
    on_disk = Hierarchy(tree, None)
    for image in references:
        if not is_shallow_image(on_disk.attributes(image.image_node_path)):
            yield f"image {image.image_node_path} is missing, or is not marked as shallow"
        for label in image.label_components:
            path = label.logical_node_path
            if label.source and tree.has_folder(path):
                yield f"the label {path} is listed as dropped, but is there"
            elif not label.source and not on_disk.is_node(path):
                yield f"the label {path} is missing"


def plan_problems(references: References, plan: Plan) -> Iterator[str]:
    """Where our sidecar differs from the collection. A restore follows it, and no receipt covers it."""
    listed = {image.image_node_path: (image.returned_pixel_identity, True) for image in references} | {
        label.logical_node_path: (label.pixel_identity, bool(label.source))
        for image in references
        for label in image.label_components
    }
    planned = {node.path: (node.identity, bool(node.arrays)) for node in plan.nodes}
    differing = [path for path in listed | planned if listed.get(path) != planned.get(path)]
    if differing:
        yield f"{names.SHALLOW} and {names.BIOMERO_SHALLOW} disagree about the node {differing[0]}"
