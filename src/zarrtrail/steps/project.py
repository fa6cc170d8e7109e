"""A pipeline as the life of a step sees it: what its engine says, and what its jobs note for each other."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol
from uuid import UUID

from zarrtrail.forms.ownership import Ownership
from zarrtrail.models.outcome import Contract, Mode
from zarrtrail.pool.keeping import Keeping
from zarrtrail.steps.ledger import Ledger, Run
from zarrtrail.steps.notes import Notes
from zarrtrail.steps.roster import Roster


class Wish(NamedTuple):
    """The form that a store should have."""

    mode: Mode
    reason: str | None = None  # why that is not the mode that the user has set
    is_asked: bool = True  # if not, a store that has another form keeps it until a job names it
    knows_later_jobs: bool = True


class Engine(Protocol):
    """What a front end knows about its stores."""

    @property
    def ownership(self) -> Ownership: ...

    def wish(self, store: Path, rule: str | None) -> Wish:
        """`rule` is the one that made the store, or else the first to change it."""

    def keeping(self, store: Path) -> Keeping: ...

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
    engine: Engine
    recording: Recording
    notes: Notes
    run: Run
    roster: Roster

    @property
    def ledger(self) -> Ledger:
        return self.notes.ledger

    def is_foreign(self, store: Path) -> bool:
        return self.engine.ownership.standing(store) == "foreign"
