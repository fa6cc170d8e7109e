"""The seam for another system that wants its own sidecars in a store, as BIOMERO does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from zarrtrail.files.documents import Json
from zarrtrail.models.outcome import Contract, Outcome
from zarrtrail.models.shallow import Plan
from zarrtrail.models.snapshot import Profile, StoreSnapshot
from zarrtrail.ngff.attributes import OWN_MARKER


@dataclass(frozen=True)
class Contribution:
    """What a partner adds to one store."""

    contract: Contract | None = None
    marker: Json = field(default_factory=lambda: OWN_MARKER)  # takes the place of `multiscales`
    sidecars: Callable[[Outcome, dict[str, float]], Mapping[str, Json]] = lambda outcome, timings: {}


class Partner(Protocol):
    contract: Contract | None  # the wanted one
    is_wanted: bool  # the user has given one of its settings

    def contribute(
        self, name: str, profile: Profile | None, inputs: Sequence[StoreSnapshot], plan: Plan | None
    ) -> Contribution:
        """What to add to a store, whose `plan` is None if it stays full. Raises `Doubt` to object."""
