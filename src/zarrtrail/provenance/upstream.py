"""All that one step read: stores, and plain results, each with the steps that made it."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from zarrtrail.files.documents import Json
from zarrtrail.models.logbook import Page
from zarrtrail.models.provenance import DataReference
from zarrtrail.provenance import history
from zarrtrail.provenance.logbook import Logbook, Logbooks
from zarrtrail.provenance.pages import joined, pages_behind, steps_of, take_over
from zarrtrail.provenance.plain_results import Noted, is_as_noted, note_at, note_of_copy
from zarrtrail.provenance.step_input import StepInput

logger = logging.getLogger(__name__)

# A store repeats the steps behind its plain inputs up to this number, and else refers to the logbook.
_MOST_REPEATED = 32
_MOST_LOOKED_UP = 20_000  # files of one folder


@dataclass
class Upstream:
    """The inputs of one step that have a history. `logbook` is the step's own."""

    logbook: Logbook
    stores: list[StepInput] = field(default_factory=list)
    pages: dict[str, str] = field(default_factory=dict)  # by the URI of each plain result
    edited_pages: dict[str, str] = field(default_factory=dict)  # of those that were changed after their step

    @cached_property
    def _logbooks(self) -> Logbooks:
        return Logbooks(self.logbook)

    def add_file(self, path: Path, reference: DataReference) -> bool:
        """Look up the history of a file or folder that the step reads. Returns whether it has one."""
        logbooks = self._logbooks.around(path.parent)
        uri, checksum = str(reference.uri), reference.checksum
        listed = self.logbook.full_list(checksum) if checksum and path.is_dir() else None
        noted = note_at(path, logbooks) or note_of_copy(checksum, logbooks, path.name)
        if noted:
            self._add(uri, noted, path, listed or ({".": checksum} if checksum else {}))
        # The files of a folder may be the results of other jobs.
        for name, code in listed.items() if listed and len(listed) <= _MOST_LOOKED_UP else ():
            for logbook in self._logbooks.around(path):
                note = logbook.note(path / name)
                if note and note.page:
                    self._add(f"{uri}/{name}", Noted(logbook, note), path / name, {".": code})
        return noted is not None

    def _add(self, uri: str, noted: Noted, path: Path, checksums: Mapping[str, str]) -> None:
        page = noted.note.page or ""
        if noted.logbook.folder != self.logbook.folder:
            take_over(self.logbook, noted.logbook, (), [page])
        if is_as_noted(noted, path, checksums):
            self.pages[uri] = page
        else:
            logger.warning("%s has changed since a step wrote it, so its history is not passed on", path)
            self.edited_pages[uri] = page

    def is_result(self, reference: Json) -> bool:
        return reference.get("uri") in self.pages or reference.get("uri") in self.edited_pages

    def page(
        self, step: Json | None = None, inherited: Iterable[Json] = (), *, is_in_a_store: bool = False
    ) -> Page:
        return Page(
            step=step,
            is_in_a_store=is_in_a_store,
            inherited=tuple(inherited),
            after=tuple(dict.fromkeys(self.pages.values())),
            after_edits=tuple(dict.fromkeys(self.edited_pages.values())),
        )

    @cached_property
    def steps_of_files(self) -> list[Json] | None:
        """The steps behind the plain results. None if they are too many for a store's history."""
        histories = []
        count = 0
        for page in pages_behind(self.pages.values(), [self.logbook]):
            histories.append(steps_of(page))
            count += len(histories[-1])
            if count > _MOST_REPEATED:
                return None
        return [history.bearing_on(step, ["."]) for step in joined(histories)]

    @cached_property
    def page_of_files(self) -> str | None:
        """A page for what a store's history does not repeat, if there is any such thing."""
        is_all_repeated = self.steps_of_files is not None and not self.edited_pages
        has_edits_behind = is_all_repeated and any(
            page.after_edits for page in pages_behind(self.pages.values(), [self.logbook])
        )
        return None if is_all_repeated and not has_edits_behind else self.logbook.add_page(self.page())

    def take_over(self, item: StepInput, steps: Sequence[Json]) -> None:
        """Copy what the steps of an input refer to in the logbooks around it."""
        for other in self._logbooks.around(item.root) if steps else ():
            if other.folder != self.logbook.folder:
                take_over(self.logbook, other, steps)
