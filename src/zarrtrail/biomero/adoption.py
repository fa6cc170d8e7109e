"""A sidecar of ours for a store that BIOMERO's own helper made shallow, built from its sources."""

import json
import posixpath
from functools import cache
from pathlib import Path

from zarrtrail.biomero.manifest import place_of
from zarrtrail.biomero.models.canonical import ManagedZarrNode
from zarrtrail.biomero.reports import read_shallow
from zarrtrail.files import names
from zarrtrail.files.documents import Json, as_text
from zarrtrail.files.paths import real
from zarrtrail.forms.sources import SourceError
from zarrtrail.forms.store import Need, ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, InputError
from zarrtrail.models.identity import PixelIdentity
from zarrtrail.models.shallow import DroppedArray, Plan, PlannedNode, ShallowSidecar
from zarrtrail.models.snapshot import Place, Roots
from zarrtrail.ngff.array import list_array
from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.ngff.finder import is_node
from zarrtrail.ngff.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.ngff.multiscales import read_node

_NOT_KEPT = (
    "was made shallow by BIOMERO, whose format does not keep the result's own multiscales metadata, pyramid "
    "levels, chunking or array attributes, nor the attributes of inherited labels. These are taken from the "
    "source, and only level 0 can be checked"
)


def _multiscales(source: Hierarchy, levels: dict[str, str]) -> list[Json]:
    """The source's `multiscales`, with only the levels that come back, under their new names."""
    adopted = []
    for scale in ngff_in(source.attributes("."))["multiscales"]:
        named = ((dataset, levels.get(posixpath.normpath(dataset["path"]))) for dataset in scale["datasets"])
        adopted.append(scale | {"datasets": [dataset | {"path": name} for dataset, name in named if name]})
    return adopted


class _Adopter:
    def __init__(self, root: Path, roots: Roots, identifier: Identifier) -> None:
        self._root = root
        self._roots = roots
        self._identifier = identifier
        self._open = cache(open_hierarchy)
        self.hidden: dict[str, str] = {}
        self.documents: dict[str, str] = {}

    def _source_store(self, managed: ManagedZarrNode) -> Path:
        if managed.storage_root not in self._roots:
            raise SourceError(
                f"{self._root} was made shallow by BIOMERO; give --root {managed.storage_root}=PATH"
            )
        return real(self._roots[managed.storage_root] / managed.relative_path)

    def _level_names(self, image: str, levels: tuple[str, ...]) -> dict[str, str]:
        """The source's names, or numbers where the store lacks the groups that hold them there."""
        groups = {names.split(level)[0] for level in levels}
        fit = all(is_node(self._root / image / group) for group in groups)
        return {level: level if fit else str(number) for number, level in enumerate(levels)}

    def _array(self, source: Hierarchy, level: str, path: str) -> DroppedArray:
        array = list_array(source.tree, level)
        digest = self._identifier.digest(array)
        return DroppedArray(
            path=path,
            digest=digest,
            size=array.size,
            source=Place(store=str(source.root), path=level),
            source_digest=digest,
            source_size=array.size,
            stable=True,
        )

    def dropped(self, identity: PixelIdentity, managed: ManagedZarrNode, image: str | None) -> PlannedNode:
        """A node as its source has it, once that is shown to have the recorded identity."""
        path, theirs = identity.node_path, managed.node_path
        try:
            # A label may lie in another shallow store, so the node is opened, not its root.
            source = self._open(self._source_store(managed) / theirs)
            node = read_node(source, ".", image)
            found = ShallowStore(source, self._identifier).identify([node])[0]
        except (DataError, InputError) as error:
            raise SourceError(f"{self._root / path}: its source cannot be read: {error}") from None
        if not found.identity.matches(identity):
            raise SourceError(f"{self._root / path}: its source {source.root} has changed")
        levels = {level: level for level in node.arrays}
        if image is None:
            levels = self._level_names(path, node.arrays)
            self.hidden[path] = json.dumps({"multiscales": _multiscales(source, levels)})
            folders = levels
        else:
            # An array that is no level has no chunks to come back, so its metadata must not either.
            folders = levels | {group: group for group in source.tree.nodes() if not source.is_array(group)}
        for folder, name in folders.items():
            for file in source.tree.metadata_files(folder):
                document = names.join(path, names.join(name, names.split(file)[1]))
                self.documents[document] = as_text(source.read(file))
        arrays = [self._array(source, level, names.join(path, name)) for level, name in levels.items()]
        status = "unchanged" if image is None else "inherited"
        known = {"identity": identity, "image": image, "status": status, "origin": place_of(managed)}
        return PlannedNode.model_validate(known | {"arrays": arrays})


def _adopt(root: Path, roots: Roots, identifier: Identifier) -> ShallowSidecar:
    shallow = read_shallow(root)
    adopter = _Adopter(root, roots, identifier)
    nodes = []
    for image in shallow.references():
        path = image.image_node_path
        nodes.append(adopter.dropped(image.returned_pixel_identity, image.source, None))
        for label in image.label_components:
            if label.source:
                nodes.append(adopter.dropped(label.pixel_identity, label.source, path))
            else:
                nodes.append(PlannedNode(identity=label.pixel_identity, image=path, status="new"))
    plan = Plan(store=str(root), workflow_id=shallow.workflow_id, inputs=(), nodes=tuple(nodes), relative={})
    return ShallowSidecar(
        plan=plan,
        contract=shallow.schema_version,
        hidden=adopter.hidden,
        documents=adopter.documents,
        strays=(),
        consolidated={},
    )


def adopt(store: Hierarchy, identifier: Identifier, roots: Roots) -> tuple[Hierarchy, str]:
    """A store that BIOMERO made shallow, described from its sources, and what its user should know."""
    return Hierarchy(store.tree, _adopt(store.root, roots, identifier)), _NOT_KEPT


def foreign_needs(root: Path) -> list[Need]:
    """The sources of a store that has BIOMERO's sidecars alone. They are not checked."""
    places = (place_of(image.source) for image in read_shallow(root).references())
    return sorted({Need("image", place.named, root=place.root) for place in places})
