"""`diff`: which images and labels differ between two stores."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from zarrtrail.arguments import as_roots, search_places
from zarrtrail.biomero.adoption import adopt
from zarrtrail.files.documents import Json
from zarrtrail.files.paths import StrPath
from zarrtrail.files.workers import Workers
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.difference import ACROSS_FORMATS, Item, pair_by_content, pair_by_path
from zarrtrail.identities.identifier import Identifier
from zarrtrail.identities.inventory import every_node
from zarrtrail.identities.microscope import identify_scenes, is_microscope_file
from zarrtrail.models.difference import Difference, NodePair, Parting
from zarrtrail.models.errors import DataError, InputError
from zarrtrail.models.identity import EQUALITY_KEYS
from zarrtrail.models.snapshot import Roots
from zarrtrail.ngff.axes import read_axes
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.nodes import root_and_node
from zarrtrail.provenance.history import parting, steps_in

logger = logging.getLogger(__name__)


class _Side(NamedTuple):
    """One store or microscope file. Node paths are relative to `top`, the node that was named."""

    items: list[Item]
    store: Hierarchy | None = None
    top: str = "."

    def steps(self, node: str) -> list[Json]:
        assert self.store
        path = Path(self.top, node).as_posix()
        return steps_in(self.store.attributes(path), self.store.root / path)


def _read_side(path: StrPath, identifier: Identifier, search: Sequence[Path], roots: Roots) -> _Side:
    if is_microscope_file(Path(path)):
        scenes = identify_scenes(Path(path))
        return _Side([Item(scene, read_axes(list(scene.axes), len(scene.axes))) for scene in scenes])
    root, top = root_and_node(path)
    shallow = ShallowStore.open(root, identifier, search, roots, adopt)
    store = shallow.hierarchy
    nodes = list(every_node(store, top))
    if not nodes:
        cause = "is Zarr, but not OME-Zarr" if top == "." else f"has no image or label at or below {top}"
        raise InputError(f"{store.root} {cause}")
    # The codes in a shallow store's sidecar are claims, so they are computed again.
    items = []
    for node, found in zip(nodes, shallow.identify(nodes), strict=True):
        identity = found.identity.model_copy(update={"node_path": os.path.relpath(node.path, top)})
        items.append(Item(identity, node.axes, None if node.path == top else node.image))
    return _Side(items, store, top)


def _partings(a: _Side, b: _Side, pairs: list[NodePair]) -> list[Parting]:
    paired = [(pair.a.node_path, pair.b.node_path) for pair in pairs if pair.a and pair.b]
    found = []
    for ours, theirs in dict.fromkeys([(".", "."), *paired]):
        try:
            found.append(parting(ours, a.steps(ours), theirs, b.steps(theirs)))
        except DataError as error:
            logger.warning("%s. This history is not compared.", error)
    return [item for item in found if item]


def diff(
    a: StrPath,
    b: StrPath,
    *,
    source: StrPath | Iterable[StrPath] = (),
    roots: Mapping[str, StrPath] | None = None,
    threads: int | None = None,
) -> Difference:
    """Which images and labels differ between two stores or microscope files, and where histories part."""
    identifier = Identifier(Workers(threads))
    search = search_places(source)
    ours, theirs = (_read_side(path, identifier, search, as_roots(roots)) for path in (a, b))
    two_stores = bool(ours.store and theirs.store)
    pairs = (pair_by_path if two_stores else pair_by_content)(ours.items, theirs.items)
    return Difference(
        a=os.fspath(a),
        b=os.fspath(b),
        same=all(pair.status == "same" for pair in pairs),
        compared=EQUALITY_KEYS if two_stores else ACROSS_FORMATS,
        nodes=tuple(pairs),
        histories=tuple(_partings(ours, theirs, pairs)) if two_stores else (),
    )
