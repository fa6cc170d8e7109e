"""The sources that shallow stores need, told once for each source and not for each store."""

import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from zarrtrail.reports.facts import StoreFacts
from zarrtrail.shallow.outcomes import shown
from zarrtrail.shallow.store import Need

_NAMED = 3


def by_source(stores: Sequence[StoreFacts], test: Callable[[Need], object]) -> dict[str, list[StoreFacts]]:
    """The stores with a need that passes the test, by the store that people know as its source."""
    found: dict[str, dict[StoreFacts, None]] = defaultdict(dict)
    for facts in stores:
        for need in filter(test, facts.needs):
            found[(need.pinned and need.origin) or need.source][facts] = None
    return {source: list(needing) for source, needing in found.items()}


def missing_sources(stores: Sequence[StoreFacts], folder: Path) -> dict[str, list[StoreFacts]]:
    """One message for each missing source, with the stores that it concerns."""
    found = {}
    for source, needing in by_source(stores, lambda need: need.missing).items():
        names = [shown(facts.outcome.path, folder) for facts in needing]
        listed = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else "")
        who = "its pixels are" if len(names) == 1 else f"the pixels of {len(names):,} stores ({listed}) are"
        state = "has changed" if os.path.exists(source) else "is missing"
        target = shlex.quote(os.path.commonpath([facts.root for facts in needing]))
        message = (
            f"{who} in {shown(source, folder)}, which {state}. Put it back as it was. If it has moved to "
            f"FOLDER, or a copy lies there, run: zarrtrail relink {target} --source FOLDER"
        )
        found[message] = needing
    return found
