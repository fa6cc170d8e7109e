"""A plan in BIOMERO's terms, wherever a contract can state it truthfully."""

from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID, uuid5

from zarrtrail._version import __version__
from zarrtrail.biomero.conformance import authorities
from zarrtrail.biomero.manifest import as_canonical
from zarrtrail.biomero.models import collection as wire
from zarrtrail.biomero.models.canonical import CanonicalInput, CanonicalInputManifest, ZarrLabelComponent
from zarrtrail.files import names
from zarrtrail.forms.proof import Doubt
from zarrtrail.models.outcome import Contract
from zarrtrail.models.shallow import Plan
from zarrtrail.models.snapshot import Profile, Roots, StoreSnapshot

Shallow = wire.ShallowCollection | wire.ShallowManifest

_PACKAGE = "pkg:generic/zarrtrail@"
OWN_IMAGE = _PACKAGE + __version__


def choose_contract(profile: Profile | None, wanted: Contract | None) -> Contract | None:
    """The wanted contract, or by default the lowest, if it covers the profile."""
    if profile is None:
        return None
    lowest: Contract = 1 if profile == "ngff-0.4-zarr-v2" else 2
    return (wanted if wanted >= lowest else None) if wanted else lowest


def names_a_container(image: str) -> bool:
    """Whether an image was configured, and is not just our name for a helper without one."""
    return not image.startswith(_PACKAGE)


def _local_export_task(workflow: UUID) -> UUID:
    return uuid5(workflow, "snapshot")


def is_local(manifest: CanonicalInputManifest) -> bool:
    """Whether zarrtrail made the manifest. BIOMERO's export tasks have IDs of their own."""
    return manifest.export_task_id == _local_export_task(manifest.workflow_id)


def local_manifest(workflow: UUID, inputs: Sequence[CanonicalInput]) -> CanonicalInputManifest:
    numbered = tuple(item.model_copy(update={"ordinal": index}) for index, item in enumerate(inputs))
    return CanonicalInputManifest(
        workflow_id=workflow, export_task_id=_local_export_task(workflow), inputs=numbered
    )


def manifest_of(workflow: UUID, stores: Sequence[StoreSnapshot], roots: Roots) -> CanonicalInputManifest:
    """The inputs that BIOMERO can describe; of several with the same source, the one with most labels."""
    by_source: dict[int, CanonicalInput] = {}
    for store in sorted(stores, key=lambda store: len(store.nodes)):
        try:
            item = as_canonical(store, 0, roots)
            if item:
                by_source[item.selected_object_id] = item
        except ValueError:  # a name that the contracts forbid
            continue
    return local_manifest(workflow, list(by_source.values()))


def _references(plan: Plan, item: CanonicalInput) -> list[wire.ShallowImageReference] | None:
    """The plan's nodes bound to one input, if that input has exactly these images."""
    known = {source.node_path: (source, labels) for source, labels in item.images()}
    images = [node for node in plan.nodes if node.image is None]
    if known.keys() != {image.path for image in images}:
        return None
    labels = defaultdict(list)
    for node in plan.nodes:
        labels[node.image].append(node)
    references = []
    for image in images:
        source, input_labels = known[image.path]
        if not (source.canonical_pixel_verified and source.pixel_identity.matches(image.identity)):
            return None
        components = []
        for label in labels[image.path]:
            same = (c for c in input_labels if c.logical_node_path == label.path)
            stored_at = next((c.source for c in same if c.pixel_identity.matches(label.identity)), None)
            is_in_labels = names.split(label.path)[0] == names.join(image.path, "labels")
            if (label.arrays and not stored_at) or not is_in_labels:
                return None
            components.append(
                ZarrLabelComponent(
                    logical_node_path=label.path,
                    pixel_identity=label.identity,
                    source=stored_at if label.arrays else None,
                )
            )
        references.append(
            wire.ShallowImageReference(
                image_node_path=image.path,
                source=source,
                returned_pixel_identity=image.identity,
                label_node_paths=tuple(label.path for label in labels[image.path]),
                label_components=tuple(components),
            )
        )
    return references


def _as_graph(collection: wire.ShallowCollection) -> wire.ShallowManifest:
    images = []
    labels = []
    image_bindings = []
    label_bindings = []
    for index, image in enumerate(collection.images):
        image_id = f"i{index}"
        path = image.image_node_path
        images.append(wire.ShallowImageNode(id=image_id, name=path, node_path=path))
        image_bindings.append(
            wire.ShallowImageBinding(
                node_id=image_id, source=image.source, returned_pixel_identity=image.returned_pixel_identity
            )
        )
        for number, label in enumerate(image.label_components):
            label_id = f"{image_id}.l{number}"
            path = label.logical_node_path
            labels.append(
                wire.ShallowLabelNode(id=label_id, name=path, node_path=path, source_image_id=image_id)
            )
            label_bindings.append(wire.ShallowLabelBinding(node_id=label_id, component=label))
    return wire.ShallowManifest(
        workflow_id=collection.workflow_id,
        transfer_artifact=collection.transfer_artifact,
        interchange_profile=collection.interchange_profile,
        collection=wire.ShallowGraph(
            name=collection.transfer_artifact, images=tuple(images), labels=tuple(labels)
        ),
        bindings=wire.ShallowBindings(images=tuple(image_bindings), labels=tuple(label_bindings)),
    )


def project(
    plan: Plan,
    artifact: str,
    contract: Contract,
    profile: Profile,
    inputs: CanonicalInputManifest,
    among: Sequence[CanonicalInput],
) -> Shallow | None:
    """The plan as a shallow copy of one input. None for a subset, new paths or another format."""
    for item in among:
        if item.images()[0][0].interchange_profile != profile:
            continue
        try:
            references = _references(plan, item)
            if references:
                count = len(authorities(references, inputs))
                if count > 1:
                    raise Doubt(f"it is ambiguous to BIOMERO: {count} inputs have the same source")
                collection = wire.ShallowCollection(
                    workflow_id=inputs.workflow_id,
                    transfer_artifact=artifact,
                    interchange_profile=profile,
                    images=tuple(references),
                )
                return collection if contract == 1 else _as_graph(collection)
        except ValueError:  # a name that the contracts forbid
            return None
    return None
