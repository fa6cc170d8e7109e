"""The stores of one Snakemake workflow: where they are, whose they are, and what its settings ask of them."""

import os
from collections.abc import Iterable
from pathlib import Path

from zarrtrail.models.outcome import Mode
from zarrtrail.snakemake.facts import JobFacts
from zarrtrail.snakemake.outputs import RuleOutputs
from zarrtrail.snakemake.settings import Settings
from zarrtrail.steps.keeper import Keeper
from zarrtrail.steps.ledger import Ledger
from zarrtrail.steps.life import Life
from zarrtrail.steps.notes import Notes
from zarrtrail.steps.scopes import lies_in, root_of
from zarrtrail.store.files import real
from zarrtrail.store.finder import find_stores, is_node, is_zipped


class Workspace:
    """What all jobs of a workflow share. `copies` is the folder of the storage plugins' local copies."""

    def __init__(
        self, settings: Settings, ledger: Ledger, home: str, outputs: RuleOutputs, copies: str
    ) -> None:
        self.settings, self.outputs, self.notes = settings, outputs, Notes(ledger, ledger.resolve(home))
        self.results, self.copies = ledger.resolve(settings.results), ledger.resolve(copies)

    def stores(self, produced: Iterable[str] = ()) -> list[Path]:
        """Those in the results folder and those made elsewhere, each once."""
        places = {
            self.results,
            *(path for path in map(Path, produced) if not path.is_relative_to(self.results)),
        }
        found = {store for place in places if os.access(place, os.R_OK) for store in find_stores(place)}
        found.update(store for store in self.notes.all_written() if is_node(store) or is_zipped(store))
        return sorted(s for s in found if real(s) == s == root_of(s) and not s.is_relative_to(self.copies))


class Project(Keeper):
    """A workspace as one job knows it."""

    job: JobFacts

    def __init__(self, workspace: Workspace, job: JobFacts, threads: int) -> None:
        self.workspace, self.settings = workspace, (settings := workspace.settings)
        given = settings.model_dump(include={"embed_iscc", "contract", "image", "task_id"})
        stable = [workspace.notes.ledger.workdir / os.path.expanduser(folder) for folder in settings.stable]
        super().__init__(
            workspace.notes, job, Life(max(1, threads), where=f" in rule {job.rule}", **given), stable
        )
        self._produced = {*self.briefing.produced, *self.briefing.declared}

    def is_produced(self, store: Path) -> bool:
        if not self._produced.isdisjoint(map(str, (store, *store.parents))):
            return True
        note = self.notes.written(store)
        return bool(note and note.maker) or self.workspace.outputs.made(store)

    def is_volatile(self, store: Path) -> bool:
        space, cached = self.workspace, os.environ.get("SNAKEMAKE_OUTPUT_CACHE")
        managed = [space.results, space.copies, *([self.ledger.resolve(cached)] if cached else [])]
        return lies_in(store, managed) or self.is_produced(store) or bool(space.outputs.rules_near(store))

    def mode_of(self, store: Path, rule: str | None) -> tuple[Mode, str | None]:
        if self.settings.keeps_full(rule, store, self.ledger.workdir):
            return "full", "the setting keep_full names it"
        return self.settings.mode_of(rule), None
