"""The plain outputs that were there before a step. They show what the step has really written."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from zarrtrail.files.volumes import BLOCK, FileInfo, read_range
from zarrtrail.provenance.logbook import Logbook
from zarrtrail.provenance.plain_files import files_to_read, is_image_store
from zarrtrail.provenance.references import file_checksum
from zarrtrail.steps.job import Output


def _files_at(path: Path) -> dict[Path, FileInfo]:
    if is_image_store(path):
        return {}
    if path.is_file():
        return {path: FileInfo.of(path.stat())}
    found = files_to_read(path) if path.is_dir() else None
    return {file: FileInfo.of(status) for file, status in (found or {}).items()}


def _checksum_of_start(file: Path, size: int) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as opened:
        for offset in range(0, size, BLOCK):
            digest.update(read_range(opened.fileno(), min(BLOCK, size - offset), offset))
    return f"sha256:{digest.hexdigest()}"


class EarlierFiles:
    """The files of one output before the step. `logbook` is the one that has their notes."""

    def __init__(self, output: Output, logbook: Logbook) -> None:
        self._output = output
        self._logbook = logbook
        self._files = _files_at(output.written)
        # A later look could not tell what an edit began with.
        note = logbook.note(output.final) if output.is_updated and output.written.is_file() else None
        self._updated = note if note and note.checksum == file_checksum(output.written) else None

    def written_outputs(self) -> Iterator[Output]:
        """What the step has written: the whole output, nothing, or some of the files in its folder."""
        output = self._output
        after = _files_at(output.written) if self._files else {}
        untouched = {
            file
            for file, info in after.items()
            if file in self._files and info.same_content(self._files[file])
        }
        if not untouched:
            yield replace(output, continues=self._continued_page(output.written))
        elif untouched != after.keys():
            self._note_each_file()
            for file in sorted(after.keys() - untouched):
                final = output.final / file.relative_to(output.written)
                yield replace(output, written=file, final=final, continues=self._continued_page(file))

    def _continued_page(self, file: Path) -> str | None:
        """The earlier steps of a file, if this one has added to it or is declared to update it."""
        if self._updated:
            return self._updated.page
        note = self._logbook.note(file) if file in self._files and file.is_file() else None
        if not (note and note.size == self._files[file].size):
            return None
        now = FileInfo.of(file.stat())
        has_grown = now.inode == self._files[file].inode and 0 < note.size < now.size
        return note.page if has_grown and _checksum_of_start(file, note.size) == note.checksum else None

    def _note_each_file(self) -> None:
        """Give each file the note that its folder had, now that several steps have written into that."""
        folder, logbook = self._output.final, self._logbook
        note = logbook.note(folder)
        listed = logbook.full_list(note.checksum) if note and note.checksum else None
        if not (note and listed):
            return
        for name, checksum in listed.items():
            info = self._files.get(self._output.written / name)
            if info and not logbook.note(folder / name):
                own = {"path": logbook.relative(folder / name), "checksum": checksum, "size": info.size}
                logbook.set_note(note.model_copy(update=own))
        logbook.forget(folder)
