"""Bytes kept and dropped, step by step."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from zarrtrail.reports.facts import NO_STEP, StoreFacts

_MOST_BARS = 24


class Bar(NamedTuple):
    step: str
    stores: int
    changed: int  # stores with changed or new pixels
    compared: int
    kept: int
    dropped: int


def _bar(step: str, stores: list[StoreFacts]) -> Bar:
    changed = sum(facts.pixels in ("changed", "new") for facts in stores)
    compared = changed + sum(facts.pixels == "unchanged" for facts in stores)
    before = sum(facts.outcome.bytes_before for facts in stores)
    after = sum(facts.outcome.bytes_after for facts in stores)
    return Bar(step, len(stores), changed, compared, after, max(0, before - after))


def _by_step(stores: Sequence[StoreFacts]) -> dict[str, list[StoreFacts]]:
    groups = defaultdict(list)
    for facts in stores:
        groups[facts.step].append(facts)
    return groups


def bars(stores: Sequence[StoreFacts]) -> list[Bar]:
    """In the order of the stores. Past a readable number of steps, the rest share one bar."""
    groups = list(_by_step(stores).items())
    if len(groups) > _MOST_BARS:
        rest = groups[_MOST_BARS - 1 :]
        groups[_MOST_BARS - 1 :] = [(f"{len(rest):,} more steps", [f for _, group in rest for f in group])]
    return [_bar(step, group) for step, group in groups]


def recorded_steps(stores: Sequence[StoreFacts]) -> list[Bar]:
    return [_bar(step, group) for step, group in _by_step(stores).items() if step != NO_STEP]
