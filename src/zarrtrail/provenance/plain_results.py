"""Plain results: the files, and folders without images, that steps wrote. The logbook has a note on each."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files.documents import Json
from zarrtrail.models.logbook import FileNote, Page
from zarrtrail.provenance import history, references
from zarrtrail.provenance.jsonable import jsonable
from zarrtrail.provenance.logbook import Logbook
from zarrtrail.provenance.pages import history_of
from zarrtrail.provenance.steps import RecordedStep


class Noted(NamedTuple):
    """A logbook's note on a plain result."""

    logbook: Logbook
    note: FileNote

    @property
    def page(self) -> Page | None:
        return self.logbook.page(self.note.page) if self.note.page else None

    @property
    def time(self) -> datetime:
        return history.time_of({history.RECORDED: self.note.recorded})

    def steps(self) -> list[Json]:
        return history_of(self.note.page or "", [self.logbook])


def _latest(found: Iterable[Noted]) -> Noted | None:
    return max(found, key=lambda noted: noted.time, default=None)


def _covers(logbook: Logbook, note: FileNote, inside: str) -> bool:
    """Whether a folder had something at this path when its step had ended."""
    listed = logbook.full_list(note.checksum) if note.checksum and inside != "." else None
    return listed is None or any(references.lies_in(name, inside) for name in listed)


def note_at(path: Path, logbooks: Sequence[Logbook]) -> Noted | None:
    """The latest note on the result at a path, or on the folder that a step wrote it in."""
    for place in (path, *path.parents):
        inside = jsonable(path.relative_to(place))
        notes = ((logbook, logbook.note(place)) for logbook in logbooks)
        written = (Noted(logbook, note) for logbook, note in notes if note and note.page)
        found = _latest(noted for noted in written if _covers(*noted, inside))
        if found:
            return found
    return None


def is_as_noted(noted: Noted, path: Path, checksums: Mapping[str, str]) -> bool:
    """Whether a result, or something in it, is as its step left it. Later steps may add files to a folder.

    `checksums` are those of a folder's files now, or that of a file under the name `.`.
    """
    expected = noted.note.checksum
    if not (expected and checksums):
        return not expected
    place = noted.logbook.path_of(noted.note)
    listed = noted.logbook.full_list(expected) or {".": expected}
    inside = jsonable(path.relative_to(place)) if path.is_relative_to(place) else "."
    below = {
        references.relative(name, inside): code
        for name, code in listed.items()
        if references.lies_in(name, inside)
    }
    return bool(below) and below.items() <= checksums.items()


def _cause(noted: Noted) -> str:
    page = noted.page
    step = RecordedStep(page.step if page and page.step else {})
    return repr((step.job, step.parameters, sorted(found.code for found in step.references("inputs"))))


def note_of_copy(checksum: str | None, logbooks: Sequence[Logbook], name: str | None) -> Noted | None:
    """The note on a result with this content and, if given, name. None if several jobs wrote such a one."""
    found = [
        Noted(logbook, note)
        for logbook in logbooks
        for note in logbook.notes(name)
        if note.page and note.size and checksum and note.checksum == checksum
    ]
    return _latest(found) if len(set(map(_cause, found))) == 1 else None
