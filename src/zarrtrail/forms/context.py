"""What passes between planning and applying."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from zarrtrail.forms.inputs import Inputs
from zarrtrail.forms.options import Examination, Options, Request
from zarrtrail.forms.origins import Origins
from zarrtrail.forms.partner import Contribution, Partner
from zarrtrail.forms.proof import Proven
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.outcome import Mode
from zarrtrail.models.shallow import Plan, Sharing
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.provenance.history import now


@dataclass(frozen=True)
class ProvenPlan:
    """A store's next form, with the evidence for it. Without `drops`, the store stays full."""

    store: Hierarchy
    request: Request
    examination: Examination
    reason: str
    attention: bool = False
    contribution: Contribution = field(default_factory=Contribution)
    drops: Plan | None = None
    proven: tuple[Proven, ...] = ()
    sharing: Sharing | None = None  # None if its files stay private
    unchanged_sizes: dict[str, int] = field(default_factory=dict)  # by each such node's content
    could_save: dict[Mode, int] = field(default_factory=dict)

    @property
    def is_dropping(self) -> bool:
        """Whether the arrays of `drops` go now."""
        return bool(self.drops) and self.request.goal == "at rest"

    @property
    def location(self) -> Path:
        return self.request.location or self.store.root


class Stopwatch:
    """When a normalization began, and how long its stages took."""

    def __init__(self) -> None:
        self.started = now()
        self._clock = time.monotonic()
        self.timings = dict[str, float]()

    def lap(self, stage: str) -> None:
        before, self._clock = self._clock, time.monotonic()
        self.timings[stage] = round(self._clock - before, 6)


@dataclass(frozen=True)
class Context:
    """What the stores of one normalization share."""

    inputs: Inputs
    options: Options
    identifier: Identifier
    origins: Origins
    partner: Partner | None
