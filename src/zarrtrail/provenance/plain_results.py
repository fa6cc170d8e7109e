"""Plain results: the files, and folders without images, that steps wrote. The logbook has their steps."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files import limits, names
from zarrtrail.files.documents import Json
from zarrtrail.models.logbook import FileNote, Page
from zarrtrail.ngff.discovery import may_hold_images
from zarrtrail.ngff.finder import awaits_its_root, holds_zarr, is_pool
from zarrtrail.provenance import history, references
from zarrtrail.provenance.jsonable import jsonable
from zarrtrail.provenance.logbook import Logbook, is_logbook, page_in
from zarrtrail.provenance.references import file_checksum
from zarrtrail.provenance.steps import RecordedStep, entries
from zarrtrail.provenance.zipped import HISTORY_ENDING

_NO_DATA = (*names.BOOKKEEPING, ".git", "__pycache__")


def is_image_store(path: Path) -> bool:
    return may_hold_images(path) if holds_zarr(path) else awaits_its_root(path)


def _may_hold_plain_files(folder: Path) -> bool:
    return os.access(folder, os.R_OK) and not (
        is_image_store(folder) or is_logbook(folder) or is_pool(folder)
    )


def plain_files(folder: Path) -> Iterator[Path]:
    """The files below a folder that lie in no store of images, and are no tool's bookkeeping."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = Path(entry.path)
        if entry.name.startswith(_NO_DATA) or entry.name.endswith(HISTORY_ENDING):
            continue
        if entry.is_file():
            yield from () if is_image_store(path) else [path]
        elif entry.is_dir(follow_symlinks=False) and _may_hold_plain_files(path):
            yield from plain_files(path)


def files_to_read(folder: Path) -> dict[Path, os.stat_result] | None:
    """The plain files of a folder. None if they are too many or too large to be read for a checksum."""
    found = {}
    size = 0
    for file in plain_files(folder):
        found[file] = file.stat()
        size += found[file].st_size
        if len(found) > limits.FOLDER_FILES or size > limits.FOLDER_BYTES:
            return None
    return found


def checksums_in(folder: Path, files: Iterable[Path]) -> dict[str, str]:
    return {jsonable(file.relative_to(folder)): file_checksum(file) for file in files}


def checksums_at(path: Path) -> dict[str, str]:
    """The checksum of each file of a folder, or that of a file under the name `.`."""
    if path.is_dir():
        return checksums_in(path, files_to_read(path) or ())
    return {".": file_checksum(path)} if path.is_file() else {}


def checksum_of(path: Path) -> str | None:
    """The checksum of a file, or the digest over those of a folder's files."""
    checksums = checksums_at(path)
    return checksums.get(".") or references.digest(checksums) if checksums else None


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


def note_at(path: Path, logbooks: Sequence[Logbook]) -> Noted | None:
    """The latest note on the result at a path, or on the folder that it lies in."""
    for place in (path, *path.parents):
        notes = ((logbook, logbook.note(place)) for logbook in logbooks)
        found = _latest(Noted(logbook, note) for logbook, note in notes if note and note.page)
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


def pointers(steps: Iterable[Json]) -> list[str]:
    """The pages that hold what these steps of a store do not repeat."""
    return [str(step[history.EARLIER]) for step in steps if history.EARLIER in step]


def steps_of(page: Page) -> list[Json]:
    return [*page.inherited, *filter(None, [page.step])]


def pages_behind(first: Iterable[str], logbooks: Sequence[Logbook]) -> Iterator[Page]:
    """These pages, and all that lie behind them, each once."""
    pending = list(first)
    seen = set()
    while pending:
        name = pending.pop()
        page = None if name in seen else page_in(logbooks, name)
        seen.add(name)
        if page:
            yield page
            pending += [*page.after, *pointers(page.inherited)]


def joined(histories: Iterable[Sequence[Json]]) -> list[Json]:
    """One history, in which a job that wrote both a store and a plain result stands once."""
    steps = history.merged(histories)

    def wrote_a_store(step: Json) -> bool:
        return not history.written_node(step).keys().isdisjoint(("path", history.NODE))

    in_stores = {history.run_of(step) for step in steps if history.RECORDED in step and wrote_a_store(step)}
    return [step for step in steps if wrote_a_store(step) or history.run_of(step) not in in_stores]


def history_of(page: str, logbooks: Sequence[Logbook]) -> list[Json]:
    """The steps of a plain result, back to the raw data."""
    pages = list(pages_behind([page], logbooks))
    own = pages[0].step if pages else None
    earlier = joined([*map(steps_of, pages[1:]), pages[0].inherited if pages else ()])
    return [*earlier, *filter(None, [own])]


def completed(steps: Sequence[Json], logbooks: Sequence[Logbook]) -> list[Json]:
    """A store's steps with those that it has left in the logbook."""
    pages = list(pages_behind(pointers(steps), logbooks))
    return joined([steps, *map(steps_of, pages)]) if pages else list(steps)


def checksums_named(step: Mapping[str, object]) -> Iterator[str]:
    for key in ("inputs", "outputs", "environment", "snakemake:snakefile", history.ALSO_GIVEN):
        yield from (str(entry["checksum"]) for entry in entries(step.get(key)) if "checksum" in entry)


def take_over(own: Logbook, other: Logbook, steps: Iterable[Json], pages: Iterable[str] = ()) -> None:
    """Copy from another logbook all that these steps and pages refer to, so that `own` needs no other."""
    pending = list(pages)

    def follow(followed: Iterable[Json]) -> None:
        for step in followed:
            pending.extend(pointers([step]))
            for checksum in checksums_named(step):
                own.take_over(other, checksum)

    follow(steps)
    while pending:
        name = pending.pop()
        page = None if own.page(name) else other.page(name)
        if page:
            own.add_page(page)
            pending += [*page.after, *page.after_edits]
            follow(steps_of(page))


def size_of(path: Path) -> int:
    """The size of a file, or of a folder's plain files."""
    return sum(file.stat().st_size for file in (plain_files(path) if path.is_dir() else [path]))
