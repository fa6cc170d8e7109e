"""`diff`: what differs between two stores or two folders of results, and why."""

import filecmp
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from zarrtrail.arguments import as_roots, search_places
from zarrtrail.biomero.adoption import adopt
from zarrtrail.files.documents import Json
from zarrtrail.files.paths import StrPath, real
from zarrtrail.files.workers import Workers
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.difference import ACROSS_FORMATS, Item, pair_by_content, pair_by_path
from zarrtrail.identities.identifier import Identifier
from zarrtrail.identities.inventory import every_node
from zarrtrail.identities.microscope import identify_scenes, is_microscope_file
from zarrtrail.models.difference import Difference, NodePair, Parting, ResultPair
from zarrtrail.models.errors import DataError, InputError
from zarrtrail.models.identity import EQUALITY_KEYS
from zarrtrail.models.snapshot import Roots
from zarrtrail.ngff.axes import read_axes
from zarrtrail.ngff.finder import enclosing_store, is_store
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.nodes import root_and_node
from zarrtrail.ngff.parts import tables_in
from zarrtrail.provenance.ancestry import standing
from zarrtrail.provenance.causes import Causes, Past, parting
from zarrtrail.provenance.history import steps_in
from zarrtrail.provenance.jsonable import jsonable
from zarrtrail.provenance.logbook import Logbooks
from zarrtrail.provenance.plain_results import is_image_store, plain_files
from zarrtrail.provenance.results import results_in, whole_history
from zarrtrail.steps.examining import table_tallies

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


def _past(side: _Side, finder: Logbooks) -> Past:
    assert side.store
    logbooks = finder.around(side.store.root)
    with suppress(DataError):  # `_partings` says what is wrong with it
        return Past(whole_history(side.store, side.top, logbooks), logbooks)
    return Past((), logbooks)


def _of_stores(a: StrPath, b: StrPath, read: Callable[[StrPath], _Side]) -> Difference:
    ours, theirs = read(a), read(b)
    two_stores = bool(ours.store and theirs.store)
    pairs = (pair_by_path if two_stores else pair_by_content)(ours.items, theirs.items)
    causes = Causes()
    if two_stores:
        causes.add(_past(ours, Logbooks()), _past(theirs, Logbooks()))
    return Difference(
        a=os.fspath(a),
        b=os.fspath(b),
        same=all(pair.status == "same" for pair in pairs),
        compared=EQUALITY_KEYS if two_stores else ACROSS_FORMATS,
        nodes=tuple(pairs),
        histories=tuple(_partings(ours, theirs, pairs)) if two_stores else (),
        causes=tuple(causes.earliest_first()),
    )


def _differing_parts(ours: _Side, theirs: _Side) -> list[str]:
    """The images, labels and tables in which two stores differ."""
    nodes = (pair.a or pair.b for pair in pair_by_path(ours.items, theirs.items) if pair.status != "same")
    a, b = (table_tallies(side.store, tables_in(side.store)) if side.store else {} for side in (ours, theirs))
    tables = (path for path in a | b if a.get(path) != b.get(path))
    return [*(node.node_path for node in nodes if node), *tables]


class _Folder:
    """The stores and files of one folder, by their paths in it. The logs of jobs are left out."""

    def __init__(self, folder: Path, finder: Logbooks) -> None:
        results = results_in(folder, finder)
        self.noted = {
            path.relative_to(folder): noted for path, noted in results.noted.items() if path.exists()
        }
        found = (*results.stores, *results.others, *(folder / path for path in self.noted))
        self.paths = {path.relative_to(folder): path for path in found if path.exists()}
        if not self.paths:
            raise InputError(f"{folder} holds no store and no file")

    def past(self, path: Path) -> Past:
        noted = self.noted.get(path)
        return Past(standing(noted.steps()), [noted.logbook]) if noted else Past((), ())


def _same_files(a: Path, b: Path) -> bool:
    if not (a.is_dir() and b.is_dir()):
        return a.is_file() and b.is_file() and filecmp.cmp(a, b, shallow=False)
    ours, theirs = ({file.relative_to(folder) for file in plain_files(folder)} for folder in (a, b))
    return ours == theirs and all(_same_files(a / file, b / file) for file in ours)


def _of_folders(a: Path, b: Path, read: Callable[[StrPath], _Side]) -> Difference:
    finder = Logbooks()
    ours, theirs = _Folder(a, finder), _Folder(b, finder)
    causes = Causes()

    def compared(path: Path) -> ResultPair:
        if path not in ours.paths or path not in theirs.paths:
            return ResultPair(path=jsonable(path), status="only-a" if path in ours.paths else "only-b")
        x, y = ours.paths[path], theirs.paths[path]
        if not (is_image_store(x) and is_image_store(y)):
            causes.add(ours.past(path), theirs.past(path))
            return ResultPair(path=jsonable(path), status="same" if _same_files(x, y) else "different")
        sides = read(x), read(y)
        causes.add(*(_past(side, finder) for side in sides))
        parts = _differing_parts(*sides)
        return ResultPair(path=jsonable(path), status="different" if parts else "same", parts=tuple(parts))

    results = tuple(map(compared, sorted(ours.paths | theirs.paths)))
    return Difference(
        a=str(a),
        b=str(b),
        same=all(pair.status == "same" for pair in results),
        compared=EQUALITY_KEYS,
        nodes=(),
        histories=(),
        causes=tuple(causes.earliest_first()),
        results=results,
    )


def _is_folder_of_results(path: Path) -> bool:
    return path.is_dir() and not is_store(path) and not enclosing_store(real(path))


def diff(
    a: StrPath,
    b: StrPath,
    *,
    source: StrPath | Iterable[StrPath] = (),
    roots: Mapping[str, StrPath] | None = None,
    threads: int | None = None,
) -> Difference:
    """What differs between two stores, microscope files or folders of results, and which causes differ."""
    identifier = Identifier(Workers(threads))
    read = partial(_read_side, identifier=identifier, search=search_places(source), roots=as_roots(roots))
    if _is_folder_of_results(Path(a)) and _is_folder_of_results(Path(b)):
        return _of_folders(Path(a), Path(b), read)
    return _of_stores(a, b, read)
