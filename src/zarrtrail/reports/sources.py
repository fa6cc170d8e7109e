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


def missing_sources(stores: Sequence[StoreFacts], folder: Path) -> dict[str, list[StoreFacts]]:
    """One message for each missing source, with the stores that it concerns."""
    found = {}
    for source, needing in by_source(stores, lambda need: need.missing).items():
        names = [shown(facts.outcome.path, folder) for facts in needing]
        listed = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else "")
        who = "its pixels are" if len(names) == 1 else f"the pixels of {len(names):,} stores ({listed}) are"
        where = shown(source, folder)
        relink = shlex.quote(os.path.commonpath([f.root for f in needing]))
        if any(need.pinned for need in needing[0].needs if need.source == source):
            what = f"in pins in {where}, which are missing or have changed. If the pinned stores have moved"
        else:
            state = "has changed" if os.path.exists(source) else "is missing"
            what = f"in {where}, which {state}. Put it back as it was. If it has moved"
        advice = f"to FOLDER, or a copy lies there, run: zarrtrail relink {relink} --source FOLDER"
        found[f"{who} {what} {advice}"] = needing
    return found
