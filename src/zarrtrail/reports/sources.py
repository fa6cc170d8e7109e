"""The sources that shallow stores need, told once for each source and not for each store."""

import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from zarrtrail.forms.outcomes import shown
from zarrtrail.forms.store import Need
from zarrtrail.reports.facts import StoreFacts

_NAMED = 3


def by_source(stores: Sequence[StoreFacts], test: Callable[[Need], object]) -> dict[str, list[StoreFacts]]:
    """The stores with a need that passes the test, by the store or pool that they need."""
    found: dict[str, dict[StoreFacts, None]] = defaultdict(dict)
    for facts in stores:
        for need in filter(test, facts.needs):
            found[need.source][facts] = None
    return {source: list(needing) for source, needing in found.items()}


def _what_to_bring_back(need: Need, folder: Path) -> str:
    source = shown(need.source, folder)
    if not need.pinned:
        state = "has changed" if os.path.exists(need.source) else "is missing"
        return f"in {source}, which {state}. Put it back as it was. If it has moved"
    lost = f"lost, as the copy of them in {source} is missing or has changed"
    origin = f", or else {shown(need.origin, folder)} as it was" if need.origin else ""
    return f"{lost}. Bring back that folder{origin}. If it has moved"


def missing_sources(stores: Sequence[StoreFacts], folder: Path) -> dict[str, list[StoreFacts]]:
    """One message for each store that is to be brought back, with the stores that wait for it."""
    waiting: dict[str, dict[StoreFacts, None]] = defaultdict(dict)
    for facts in stores:
        missing = [need for need in facts.needs if need.missing]
        for need in missing:
            # A label that is lost with its image is the same loss.
            if not (need.pinned and need.role == "label" and missing[0].role == "image"):
                waiting[_what_to_bring_back(need, folder)][facts] = None
    found = {}
    for what, needing in waiting.items():
        names = [shown(facts.outcome.path, folder) for facts in needing]
        listed = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else "")
        who = "its pixels are" if len(names) == 1 else f"the pixels of {len(names):,} stores ({listed}) are"
        relink = shlex.quote(os.path.commonpath([facts.root for facts in needing]))
        advice = f"to FOLDER, or a copy lies there, run: zarrtrail relink {relink} --source FOLDER"
        found[f"{who} {what} {advice}"] = list(needing)
    return found
