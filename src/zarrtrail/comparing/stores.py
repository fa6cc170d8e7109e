"""What differs between two stores, or between a store and a microscope file."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zarrtrail.biomero.adoption import adopt
from zarrtrail.files.documents import Json
from zarrtrail.files.paths import StrPath
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.difference import ACROSS_FORMATS, Item, pair_by_content, pair_by_path
from zarrtrail.identities.identifier import Identifier
from zarrtrail.identities.inventory import every_node
from zarrtrail.identities.microscope import identify_scenes, is_microscope_file
from zarrtrail.models.difference import Difference, NodePair, Parting
from zarrtrail.models.errors import DataError, InputError, UnsupportedError
from zarrtrail.models.identity import EQUALITY_KEYS
from zarrtrail.models.snapshot import Roots
from zarrtrail.ngff.axes import read_axes
from zarrtrail.ngff.discovery import only_decodable
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.nodes import root_and_node
from zarrtrail.provenance.causes import Causes, Past, parting
from zarrtrail.provenance.history import steps_in
from zarrtrail.provenance.logbook import Logbooks
from zarrtrail.provenance.references import relative
from zarrtrail.provenance.results import whole_history
from zarrtrail.provenance.tallies import Tally
from zarrtrail.steps.examining import table_tallies

logger = logging.getLogger(__name__)


class Compared(NamedTuple):
    """One store or microscope file. Node paths are relative to `top`, the node that was named."""

    items: list[Item]
    store: Hierarchy | None = None
    top: str = "."

    def steps(self, node: str) -> list[Json]:
        assert self.store
        path = Path(self.top, node).as_posix()
        return steps_in(self.store.attributes(path), self.store.root / path)


def read_side(path: StrPath, identifier: Identifier, search: Sequence[Path], roots: Roots) -> Compared:
    if is_microscope_file(Path(path)):
        scenes = identify_scenes(Path(path))
        return Compared([Item(scene, read_axes(list(scene.axes), len(scene.axes))) for scene in scenes])
    root, top = root_and_node(path)
    shallow = ShallowStore.open(root, identifier, search, roots, adopt)
    store = shallow.hierarchy
    nodes = only_decodable(store, list(every_node(store, top)))
    if not nodes:
        cause = "is Zarr, but not OME-Zarr" if top == "." else f"has no image or label at or below {top}"
        raise InputError(f"{store.root} {cause}")
    # The codes in a shallow store's sidecar are claims, so they are computed again.
    items = []
    for node, found in zip(nodes, shallow.identify(nodes), strict=True):
        identity = found.identity.model_copy(update={"node_path": os.path.relpath(node.path, top)})
        items.append(Item(identity, node.axes, None if node.path == top else node.image))
    return Compared(items, store, top)


def _partings(a: Compared, b: Compared, pairs: list[NodePair]) -> list[Parting]:
    paired = [(pair.a.node_path, pair.b.node_path) for pair in pairs if pair.a and pair.b]
    found = []
    for ours, theirs in dict.fromkeys([(".", "."), *paired]):
        try:
            found.append(parting(ours, a.steps(ours), theirs, b.steps(theirs)))
        except DataError as error:
            logger.warning("%s. This history is not compared.", error)
    return [item for item in found if item]


def past_of(side: Compared, finder: Logbooks) -> Past:
    assert side.store
    logbooks = finder.around(side.store.root)
    with suppress(DataError):  # `_partings` says what is wrong with it
        return Past(whole_history(side.store, side.top, logbooks), logbooks)
    return Past((), logbooks)


def _undecodable_files(side: Compared) -> dict[str, Tally]:
    """The tally of the files of each image or label that cannot be decoded, by its path from the top."""
    tallies = table_tallies(side.store, side.store.undecodable) if side.store else {}
    return {relative(path, side.top): tally for path, tally in tallies.items()}


def require_same_undecodable(ours: Compared, theirs: Compared) -> None:
    """Refuse to judge what cannot be decoded, unless both sides have the same files."""
    if _undecodable_files(ours) != _undecodable_files(theirs):
        why = next(why for side in (ours, theirs) if side.store for why in side.store.undecodable.values())
        raise UnsupportedError(f"{why}, and the two sides do not have the same files there")


def compare_stores(a: StrPath, b: StrPath, read: Callable[[StrPath], Compared]) -> Difference:
    ours, theirs = read(a), read(b)
    require_same_undecodable(ours, theirs)
    two_stores = bool(ours.store and theirs.store)
    pairs = (pair_by_path if two_stores else pair_by_content)(ours.items, theirs.items)
    causes = Causes()
    if two_stores:
        causes.add(past_of(ours, Logbooks()), past_of(theirs, Logbooks()))
    return Difference(
        a=os.fspath(a),
        b=os.fspath(b),
        same=all(pair.status == "same" for pair in pairs),
        compared=EQUALITY_KEYS if two_stores else ACROSS_FORMATS,
        nodes=tuple(pairs),
        histories=tuple(_partings(ours, theirs, pairs)) if two_stores else (),
        causes=tuple(causes.earliest_first()),
    )
