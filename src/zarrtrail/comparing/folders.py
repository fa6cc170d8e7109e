"""What differs between two folders of results."""

import filecmp
from collections.abc import Callable
from pathlib import Path

from zarrtrail.comparing.stores import Compared, past_of, require_same_undecodable
from zarrtrail.files.paths import StrPath
from zarrtrail.identities.difference import pair_by_path
from zarrtrail.models.difference import Difference, ResultPair
from zarrtrail.models.errors import InputError
from zarrtrail.models.identity import EQUALITY_KEYS
from zarrtrail.ngff.finder import is_store
from zarrtrail.ngff.parts import tables_in
from zarrtrail.provenance.ancestry import standing
from zarrtrail.provenance.causes import Causes, Past
from zarrtrail.provenance.jsonable import jsonable
from zarrtrail.provenance.logbook import Logbooks
from zarrtrail.provenance.plain_files import is_image_store, plain_files
from zarrtrail.provenance.results import results_in
from zarrtrail.steps.examining import table_tallies


def _differing_parts(ours: Compared, theirs: Compared) -> list[str]:
    """The images, labels and tables in which two stores differ."""
    nodes = (pair.a or pair.b for pair in pair_by_path(ours.items, theirs.items) if pair.status != "same")
    a, b = (table_tallies(side.store, tables_in(side.store)) if side.store else {} for side in (ours, theirs))
    tables = (path for path in a | b if a.get(path) != b.get(path))
    return [*(node.node_path for node in nodes if node), *tables]


class _Folder:
    """The stores and files of one folder, by their paths in it. The logs of jobs are left out."""

    def __init__(self, folder: Path, finder: Logbooks) -> None:
        results = results_in(folder, finder)
        self.noted = {}
        for path, noted in results.noted.items():
            # The other side may not know that a folder's files are one result.
            files = plain_files(path) if path.is_dir() and not is_store(path) else [path]
            for file in files:
                if file == path or file not in results.noted:
                    self.noted[file.relative_to(folder)] = noted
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


def compare_folders(a: Path, b: Path, read: Callable[[StrPath], Compared]) -> Difference:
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
        require_same_undecodable(*sides)
        causes.add(*(past_of(side, finder) for side in sides))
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
