"""The logbook of a project's export: the histories of its plain results, as an export has them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from zarrtrail.exports.publisher import Publisher
from zarrtrail.files.documents import Json
from zarrtrail.provenance.logbook import Logbook, list_in, page_in
from zarrtrail.provenance.pages import checksums_named, pointers, steps_of
from zarrtrail.provenance.plain_results import Noted


class LogbookCopy:
    """Writes pages into a new logbook. A page gets a new name there, because its steps have changed."""

    def __init__(self, new: Logbook, originals: Sequence[Logbook], publisher: Publisher) -> None:
        self._new = new
        self._originals = originals
        self._publisher = publisher
        self._names: dict[str, str] = {}

    def page(self, first: str) -> str:
        """Copy a page with all behind it, and return its new name. A chain may be deeper than the stack."""
        pending = [first]
        while pending:
            name = pending[-1]
            page = None if name in self._names else page_in(self._originals, name)
            if not page:
                self._names.setdefault(pending.pop(), name)
                continue
            behind = (*page.after, *page.after_edits, *pointers(steps_of(page)))
            missing = [earlier for earlier in behind if earlier not in self._names]
            if missing:
                pending += missing
                continue
            published = {
                "step": page.step and self._publisher.step(page.step),
                "inherited": tuple(map(self._publisher.step, page.inherited)),
                "after": tuple(map(self._names.get, page.after)),
                "after_edits": tuple(map(self._names.get, page.after_edits)),
            }
            self._names[name] = self._new.add_page(page.model_copy(update=published))
        return self._names[first]

    def _add_list(self, checksum: str) -> None:
        entries = list_in(self._originals, checksum)
        # A list of things that had no folder in common holds their whole paths.
        if entries and not any(path.startswith(("file:", "/")) for path in entries):
            self._new.add_list(entries)

    def add_lists(self, steps: Sequence[Json]) -> None:
        """Copy the full lists of some steps. They name inputs, so an anonymous export has none."""
        checksums = {checksum for step in steps for checksum in checksums_named(step)}
        for checksum in () if self._publisher.is_anonymous else checksums:
            self._add_list(checksum)

    def add_notes(self, noted: Mapping[Path, Noted]) -> None:
        """Note plain results at their new paths."""
        for path, (_, note) in noted.items():
            now = {
                "path": self._new.relative(path),
                "page": self.page(note.page or ""),
                "is_published": False,
            }
            self._new.set_note(note.model_copy(update=now))
            self._add_list(note.checksum or "")
