"""What each store shares with others as the disk is now, and why it does not share more."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from zarrtrail.forms.outcomes import shown
from zarrtrail.forms.private import shared_files
from zarrtrail.models.sizes import format_size
from zarrtrail.reports.facts import StoreFacts

_NAMED = 3


def _of_shallow(facts: StoreFacts, folder: Path) -> str:
    outcome = facts.outcome
    places = [*{shown((need.pinned and need.origin) or need.source, folder): None for need in facts.needs}]
    named = ", ".join(places[:_NAMED]) + (" and others" if places[_NAMED:] else "")
    saved = format_size(max(0, outcome.bytes_before - outcome.bytes_after))
    return f"Shares {saved} with {named or 'its input'}, as {outcome.reason}. The rest is its own."


def _of_linked(facts: StoreFacts, shared: int, users: int) -> str:
    if shared:
        counted = "" if facts.outcome.bytes_linked else ", which count for this one"
        return f"Shares {format_size(shared)} with other results{counted}. None of them has the rest."
    if users:
        return f"Holds the pixels that {users:,} other store{' uses' if users == 1 else 's use'}."
    return "Shares nothing, as no other result has the same files now."


def _of_full(facts: StoreFacts) -> str:
    outcome = facts.outcome
    if outcome.bytes_linked:
        return f"Shares {format_size(outcome.bytes_linked)} on the disk. It is full, as {outcome.reason}."
    return f"Shares nothing: {outcome.reason}."


def sharing(stores: Sequence[StoreFacts], folder: Path) -> list[str]:
    """A sentence or two for each store."""
    linked = (facts for facts in stores if facts.form == "linked")
    sizes = {
        facts: {file.st_ino: file.st_size for file in shared_files(facts.root).values()} for facts in linked
    }
    holders = Counter(inode for files in sizes.values() for inode in files)
    users = Counter(origin for facts in stores for origin in {need.origin for need in facts.needs})

    def told(facts: StoreFacts) -> str:
        if facts in sizes:
            shared = sum(size for inode, size in sizes[facts].items() if holders[inode] > 1)
            return _of_linked(facts, shared, users[str(facts.root)])
        if facts.is_lost:
            return "Its unchanged pixels are lost."
        return _of_shallow(facts, folder) if facts.form == "shallow" else _of_full(facts)

    return list(map(told, stores))
