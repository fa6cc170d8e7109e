"""The stores of one Snakemake workflow: where they are, whose they are, and what its settings ask of them."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from uuid import NAMESPACE_URL, uuid5

from zarrtrail.files import names
from zarrtrail.files.paths import real
from zarrtrail.forms.ownership import Ownership, directory_outputs_around
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.models.outcome import DROPPING_MODES
from zarrtrail.ngff.finder import find_stores, holds_zarr, is_store
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.pool.keeping import Keeping
from zarrtrail.pool.pins import Pool
from zarrtrail.provenance.logbook import SIGNPOST, Logbook
from zarrtrail.provenance.reading import node_steps
from zarrtrail.snakemake.briefings import read_while_planning
from zarrtrail.snakemake.patterns import RulePatterns
from zarrtrail.snakemake.settings import Settings
from zarrtrail.steps.ledger import Ledger
from zarrtrail.steps.marks import write_mark
from zarrtrail.steps.project import Project, Recording, Wish
from zarrtrail.steps.roster import Roster
from zarrtrail.steps.runs import Run, Runs
from zarrtrail.steps.scopes import root_of, stores_in
from zarrtrail.steps.workdir import Workdir


class Workspace:
    """What all jobs of a workflow share. `copies` is the folder of the storage plugins' local copies."""

    def __init__(
        self, settings: Settings, workdir: Workdir, home: str, patterns: RulePatterns, copies: str
    ) -> None:
        self.settings = settings
        self.workdir = workdir
        self.runs = Runs(workdir)
        self.patterns = patterns
        self.ledger = Ledger(workdir, workdir.resolve(home))
        self.logbook = Logbook(self.ledger.home / names.LOGBOOK)
        self.results = workdir.resolve(settings.results)
        self.copies = workdir.resolve(copies)
        self.pool = Pool(self.ledger.home / names.DEFAULT_POOL)
        self.keeping = Keeping(
            self.pool.folder,
            settings.stable_places(workdir.path),
            volatile=(self.copies,),  # Snakemake deletes its local copies, wherever they lie
            was_written=lambda store: self.ledger.written(store) is not None,
        )

    def stores(self, elsewhere: Iterable[str] = ()) -> list[Path]:
        """The stores in the results folder, in the places `elsewhere`, and those that jobs have noted."""
        places = {
            self.results,
            *(path for path in map(Path, elsewhere) if not path.is_relative_to(self.results)),
        }
        found = {store for place in places if os.access(place, os.R_OK) for store in find_stores(place)}
        found.update(store for store in self.ledger.all_written() if holds_zarr(store))
        return sorted(s for s in found if real(s) == s == root_of(s) and not s.is_relative_to(self.copies))

    @cached_property
    def noted_stores(self) -> list[Path]:
        return self.ledger.all_written()

    def made_earlier(self, store: Path) -> bool:
        """Whether a job's note, or Snakemake's timestamp, shows that this workflow has made a store."""
        note = self.ledger.written(store)
        if note and (note.maker or note.is_begun):
            return True
        return any(map(self.patterns.is_an_output, directory_outputs_around(store)))

    def edited_earlier(self, store: Path) -> bool:
        """Whether a store's history names a rule of this workflow that has an output there."""
        near = self.patterns.rules_near(store)
        with suppress(ZarrtrailError, OSError):
            steps = node_steps(open_hierarchy(store), ".") if near else []
            return any(str(step.get("snakemake:rule")) in near for step in steps)
        return False

    def project(self, run: Run, made: Iterable[str] = (), edited: Iterable[str] = ()) -> Project:
        """The workspace as a job knows it. `made` and `edited` are the places that the DAG says are so."""
        settings = self.settings
        ownership = Ownership(
            made=set(map(Path, made)),
            edited=set(map(Path, edited)),
            is_stable=self.keeping.is_stable,
            made_earlier=self.made_earlier,
            edited_earlier=cache(self.edited_earlier),
        )
        workflow = uuid5(NAMESPACE_URL, self.workdir.path.as_uri())
        recording = Recording(
            workflow, settings.embed_iscc, settings.contract, settings.image, settings.task_id
        )
        engine = SnakemakeEngine(self, run, ownership)
        roster = Roster(self.runs, run)
        return Project(engine, recording, self.workdir, self.ledger, self.runs, run, roster, self.logbook)

    def leave_signpost(self) -> None:
        """Say where the logbook is, for commands that are given a result outside the results folder."""
        relative = os.path.relpath(self.logbook.folder, self.workdir.path)
        write_mark(self.workdir.path / SIGNPOST, os.fsencode(relative))


@dataclass(frozen=True)
class SnakemakeEngine:
    """The `Engine` of a Snakemake workflow."""

    workspace: Workspace
    run: Run
    ownership: Ownership

    def wish(self, store: Path, rule: str | None) -> Wish:
        settings = self.workspace.settings
        if settings.keeps_full(rule, store, self.workspace.workdir.path):
            return Wish("full", "the setting keep_full names it")
        mode = settings.mode_of(rule)
        if mode in DROPPING_MODES:
            reader = self.workspace.patterns.planning_reader(store)
            reasons = [demands.reason for demands in self.run.demands_on(store) if demands.reason]
            if reasons or reader:
                return Wish("linked", read_while_planning(reader) if reader else reasons[0])
        return Wish(mode, is_asked=settings.chosen_mode(rule) is not None)

    def keeping(self, store: Path) -> Keeping:
        return self.workspace.keeping

    def named_by_a_rule(self, store: Path) -> Callable[[str], str | None]:
        @cache
        def holders() -> dict[Path, Path]:
            """Each folder that is or holds such a file, with the file."""
            files = [Path(path) for demands in self.run.demands_on(store) for path in demands.inner]
            for tail in self.workspace.patterns.tails_in(store, outputs=True):
                files += store.glob(tail)
            return {folder: file for file in files for folder in (file, *file.parents)}

        def named(path: str) -> str | None:
            file = holders().get(store / path)
            return self.workspace.workdir.shown(file) if file else None

        return named

    def stores_in(self, folder: Path) -> list[Path]:
        """The stores in a folder. That may be of any size, so it is searched only if rules write to it."""
        workspace = self.workspace
        if is_store(folder) or not folder.is_dir():
            return [folder]
        # A job that is given the pool may delete it, so no store anywhere must need it then.
        if workspace.workdir.path.is_relative_to(folder) or workspace.pool.folder.is_relative_to(folder):
            return workspace.stores(map(str, self.ownership.made))
        if folder.is_relative_to(workspace.results) or workspace.patterns.rules_near(folder):
            return list(map(real, stores_in(folder)))
        return [store for store in workspace.noted_stores if store.is_relative_to(folder)]
