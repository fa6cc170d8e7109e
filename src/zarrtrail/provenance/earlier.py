"""A scope as it was before a step. Its files show what the step wrote, even where the values are the same."""

from collections.abc import Mapping
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property

from zarrtrail.files import names
from zarrtrail.files.digests import fingerprint
from zarrtrail.files.documents import Json
from zarrtrail.files.volumes import FileInfo
from zarrtrail.models.errors import DataError
from zarrtrail.models.logbook import Leftover
from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.parts import first_level, groups_in, tables_in
from zarrtrail.provenance.history import Histories
from zarrtrail.provenance.reading import node_steps, with_ancestors
from zarrtrail.provenance.tables import table_files

_Files = dict[str, FileInfo]


class Fate(Enum):
    """What a step did to the files of an image, label or table."""

    NEW = auto()
    UNTOUCHED = auto()
    EDITED = auto()
    REWRITTEN = auto()  # no file of its data is the one that was there
    REMOVED = auto()


def _files_of_parts(store: Hierarchy, top: str) -> dict[str, _Files]:
    """The files of each table, and those of the full-resolution level of each image and label."""
    found = {}
    for group in groups_in(store, top):
        level = first_level(store, group)
        if level:
            with suppress(DataError):
                found[group] = dict(store.tree.files(level))
    for table in tables_in(store, top):
        with suppress(DataError):
            found[table] = table_files(store.tree, table)
    return found


def _geometry(store: Hierarchy, part: str) -> object:
    with suppress(DataError, LookupError, TypeError):
        return ngff_in(store.attributes(part))["multiscales"][0]["datasets"][0]["coordinateTransformations"]
    return None


def _fingerprint(files: _Files) -> str:
    return fingerprint((path, info._replace(ctime=0)) for path, info in files.items())


def _fate(before: _Files, after: _Files) -> Fate:
    same = {path for path in before.keys() & after.keys() if before[path].same_content(after[path])}
    if len(same) == len(before) == len(after):
        return Fate.UNTOUCHED
    data = {path for path in after if names.split(path)[1] not in names.METADATA}
    return Fate.REWRITTEN if data.isdisjoint(same) else Fate.EDITED


class Earlier:
    """The parts and histories of a scope before a step. `leftovers` are from the step's failed attempts."""

    def __init__(self, store: Hierarchy, top: str, leftovers: Mapping[str, Leftover]) -> None:
        self.store = store
        self.top = top
        self.had_top = store.is_node(top)
        self._files = _files_of_parts(store, top)
        self._leftovers = {
            path: leftover
            for path, leftover in leftovers.items()
            if path in self._files and _fingerprint(self._files[path]) == leftover.fingerprint
        }
        self.histories: Histories = {}
        for group in with_ancestors(groups_in(store, top)):
            with suppress(DataError):  # the step may replace what cannot be read
                self.histories[group] = node_steps(store, group)

    @property
    def has_leftovers(self) -> bool:
        return bool(self._leftovers)

    def steps(self, node: str) -> list[Json]:
        return self.histories.get(node, [])

    def compared_with(self, store: Hierarchy) -> "Writes":
        after = _files_of_parts(store, self.top)
        fates = dict.fromkeys(self._files, Fate.REMOVED)
        for path, files in after.items():
            fates[path] = _fate(self._files[path], files) if path in self._files else Fate.NEW
            if path in self._leftovers:
                fates[path] = Fate.NEW if self._leftovers[path].is_new else Fate.REWRITTEN
        untouched = (path for path, fate in fates.items() if fate is Fate.UNTOUCHED)
        moved = {path for path in untouched if _geometry(self.store, path) != _geometry(store, path)}
        return Writes(self, fates, after, moved)

    def is_leftover(self, part: str) -> bool:
        return part in self._leftovers


class Writes:
    """What a step did to each image, label and table of a scope, as far as their files show."""

    def __init__(
        self, earlier: Earlier, fates: dict[str, Fate], files: dict[str, _Files], moved: set[str]
    ) -> None:
        self.earlier = earlier
        self.moved = moved  # the untouched images and labels whose pixel size or position is another now
        self.fates = fates
        self._files = files

    @cached_property
    def written(self) -> set[str]:
        return {path for path, fate in self.fates.items() if fate not in (Fate.UNTOUCHED, Fate.REMOVED)}

    @cached_property
    def is_in_place(self) -> bool:
        """Whether something of the earlier scope is left."""
        return any(fate in (Fate.UNTOUCHED, Fate.EDITED) for fate in self.fates.values())

    def leftovers(self) -> dict[str, Leftover]:
        """What the step has written, for its next attempt if it has failed."""
        return {
            path: Leftover(fingerprint=_fingerprint(self._files[path]), is_new=self.fates[path] is Fate.NEW)
            for path in self.written
        }
