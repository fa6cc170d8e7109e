"""Which jobs are at work on which part of a store right now."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from zarrtrail.files import lock, names
from zarrtrail.files.claims import LostClaimError
from zarrtrail.files.durable import keeping_times
from zarrtrail.ngff.finder import is_node
from zarrtrail.steps.job import NamedJob
from zarrtrail.steps.marks import key, names_in, write_mark
from zarrtrail.steps.runs import Run, Runs
from zarrtrail.steps.scopes import Scope

# A job that is taken to write, one that is not, and one that only names the place without being watched.
Access = Literal["w", "r", "n"]
WRITES: Access = "w"
READS: Access = "r"
ONLY_NAMES: Access = "n"


class Presence(NamedTuple):
    """One job's mark on a scope. Other jobs that come to the scope meanwhile leave a sign beside it."""

    mark: Path
    until_the_step_ends: ExitStack

    @property
    def met_readers(self) -> bool:
        return self.mark.with_suffix(f".{READS}").exists()

    @property
    def met_writers(self) -> bool:
        return self.mark.with_suffix(f".{WRITES}").exists()


class Roster:
    """The roster of an engine's jobs, which lies in the folders of its runs."""

    def __init__(self, runs: Runs, run: Run) -> None:
        self._runs = runs
        self._run = run

    def _marks(self, place: Path) -> Iterator[tuple[Path, Scope]]:
        for run in self._runs.all():
            folder = run.folder / "working" / key(place)
            for mark in (folder / name for name in names_in(folder) if "." not in name):
                with suppress(FileNotFoundError):
                    yield mark, Scope(place, os.fsdecode(mark.read_bytes()))

    def _running(self, place: Path) -> Iterator[tuple[Path, Scope]]:
        for mark, scope in self._marks(place):
            # A job that leaves removes its mark first and the sign of its end last, so both are looked at.
            if not mark.with_suffix(".ended").exists() and mark.exists():
                yield mark, scope

    def has_running_writers(self, store: Path) -> bool:
        return any(mark.name[0] == WRITES for mark, _ in self._running(store))

    def running_scopes(self, store: Path) -> list[str]:
        """The parts of a store that are named by jobs whose steps have not ended."""
        return [scope.node for place in (store, *store.parents) for _, scope in self._running(place)]

    def clear(self) -> None:
        """Remove the marks of this run's jobs, none of which is running. Killed ones have left theirs."""
        for place in names_in(self._run.folder / "working"):
            for name in names_in(self._run.folder / "working" / place):
                (self._run.folder / "working" / place / name).unlink(missing_ok=True)

    @contextmanager
    def at_work(self, job: NamedJob, scope: Scope, access: Access) -> Iterator[Presence]:
        """Mark a job as at work, and tell it and the jobs whose scopes overlap of each other."""
        own = self._run.folder / "working" / key(scope.root) / f"{access}{job.key}{key(scope.node)[:8]}"
        # It appears whole, or another job would not know which part it stands for.
        write_mark(own.with_suffix(".new"), os.fsencode(scope.node))
        own.with_suffix(".new").replace(own)
        own.with_suffix(".ended").unlink(missing_ok=True)  # of an attempt that was killed
        try:
            with ExitStack() as until_the_step_ends:
                until_the_step_ends.callback(write_mark, own.with_suffix(".ended"))
                others = [] if access == ONLY_NAMES else self._marks(scope.root)
                for mark, theirs in others:
                    overlaps = scope.holds(theirs) or theirs.holds(scope)
                    if overlaps and job.key not in mark.name and mark.name[0] != ONLY_NAMES:
                        write_mark(mark.with_suffix(f".{access}"))
                        write_mark(own.with_suffix(f".{mark.name[0]}"))
                yield Presence(own, until_the_step_ends)
        finally:
            for suffix in ("", f".{READS}", f".{WRITES}", ".ended"):
                own.with_suffix(suffix).unlink(missing_ok=True)


class RosterOfCommands(Roster):
    """The roster of `run`. Commands have no folder in common, so writers share a claim in the store."""

    def running_scopes(self, store: Path) -> list[str]:
        if not (store / f"{names.WRITERS}-claims").exists():
            return []
        with lock.lease(store / names.WRITERS, alone=True, wait=False) as is_alone:
            return [] if is_alone else ["."]

    @contextmanager
    def at_work(self, job: NamedJob, scope: Scope, access: Access) -> Iterator[Presence]:
        with super().at_work(job, scope, access) as presence:
            if access == WRITES and scope.node != "." and is_node(scope.root):
                presence.until_the_step_ends.enter_context(_writing_into(scope.root))
            yield presence


@contextmanager
def _writing_into(store: Path) -> Iterator[None]:
    with suppress(LostClaimError), ExitStack() as claim:  # the command may have removed the store
        with keeping_times([store]):
            claim.enter_context(lock.lease(store / names.WRITERS))
        yield
