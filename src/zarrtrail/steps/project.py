"""A project: what a pipeline's engine says about its stores, and what its jobs note for each other."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol
from uuid import UUID

from zarrtrail.forms.ownership import Ownership
from zarrtrail.identities.known import KnownCodes
from zarrtrail.models.outcome import Contract, Mode
from zarrtrail.pool.keeping import Keeping
from zarrtrail.provenance.logbook import Logbook
from zarrtrail.steps.cache import Cache
from zarrtrail.steps.ledger import Ledger
from zarrtrail.steps.roster import Roster
from zarrtrail.steps.runs import Run, Runs
from zarrtrail.steps.workdir import Workdir


class Wish(NamedTuple):
    """The form that a store should have."""

    mode: Mode
    reason: str | None = None  # why that is not the mode that the user has set
    is_asked: bool = True  # if not, a store that has another form keeps it until a job names it
    knows_later_jobs: bool = True


class Engine(Protocol):
    """What a front end knows about its stores."""

    @property
    def ownership(self) -> Ownership:
        """Which stores are the pipeline's."""

    def wish(self, store: Path, rule: str | None) -> Wish:
        """The form that the settings ask for. `rule` made the store, or was the first to change it."""

    def keeping(self, store: Path) -> Keeping:
        """The pool and the stable folders that a store's pixels may be kept in."""

    def named_by_a_rule(self, store: Path) -> Callable[[str], str | None]:
        """For an array or label of a store, a rule's input or output that it is or holds."""

    def stores_in(self, folder: Path) -> list[Path]:
        """The stores in a folder that a job names. Those that cannot be the pipeline's may be left out."""


class Recording(NamedTuple):
    """The settings for what is written into the stores."""

    workflow: UUID
    embed_iscc: bool = False
    contract: Contract | None = None
    image: str | None = None
    task_id: UUID | str | None = None


@dataclass(frozen=True)
class Project:
    """A pipeline, as one job of one run knows it."""

    engine: Engine
    recording: Recording
    workdir: Workdir
    ledger: Ledger
    runs: Runs
    run: Run
    roster: Roster
    logbook: Logbook

    @property
    def cache(self) -> Cache:
        return Cache(self.workdir)

    @property
    def known_codes(self) -> KnownCodes:
        return KnownCodes(self.logbook.folder / "identities")

    def is_foreign(self, store: Path) -> bool:
        """Whether a store is not the pipeline's, and so is only ever read."""
        return self.engine.ownership.standing(store) == "foreign"
