"""What each store shares with others as the disk is now, and why it does not share more."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

from zarrtrail.forms.outcomes import shown
from zarrtrail.forms.private import shared_files
from zarrtrail.models.sizes import format_size
from zarrtrail.reports.facts import StoreFacts

_NAMED = 3
_NO_PARTNER = "Shares nothing, as no other result has the same files now."


def _listed(places: Iterable[str], folder: Path) -> str:
    names = list(dict.fromkeys(shown(place, folder) for place in places))
    return ", ".join(names[:_NAMED]) + (" and others" if names[_NAMED:] else "")


def _of_shallow(facts: StoreFacts, folder: Path, linked: Container[str]) -> str:
    """A linked store has the very files of the pool's copy, so it is named in the copy's place."""
    outcome = facts.outcome
    places = (
        str(need.origin) if need.pinned and str(need.origin) in linked else need.source
        for need in facts.needs
    )
    saved = format_size(max(0, outcome.bytes_before - outcome.bytes_after))
    where = _listed(places, folder) or "its input"
    return f"{saved} of it is kept once, in {where}, as {outcome.reason}. The rest is its own."


def _of_linked(facts: StoreFacts, shared: int, users: int) -> str:
    if shared:
        counted = "" if facts.outcome.bytes_linked else ", which count for this one"
        return f"Shares {format_size(shared)} with other results{counted}. None of them has the rest."
    if users:
        return f"Holds the pixels that {users:,} other store{' uses' if users == 1 else 's use'}."
    return _NO_PARTNER


def _of_full(facts: StoreFacts) -> str:
    outcome = facts.outcome
    if outcome.bytes_linked:
        return f"Shares {format_size(outcome.bytes_linked)} on the disk. It is full, as {outcome.reason}."
    if outcome.reason.startswith("the mode is linked"):
        return _NO_PARTNER
    return f"Shares nothing: {outcome.reason}."


def sharing(stores: Sequence[StoreFacts], folder: Path) -> list[str]:
    """A sentence or two for each store."""
    linked = (facts for facts in stores if facts.form == "linked")
    sizes = {
        facts: {file.st_ino: file.st_size for file in shared_files(facts.root).values()} for facts in linked
    }
    linked_roots = {str(facts.root) for facts in sizes}
    holders = Counter(inode for files in sizes.values() for inode in files)
    users = Counter(origin for facts in stores for origin in {need.origin for need in facts.needs})

    def told(facts: StoreFacts) -> str:
        if facts in sizes:
            shared = sum(size for inode, size in sizes[facts].items() if holders[inode] > 1)
            return _of_linked(facts, shared, users[str(facts.root)])
        if facts.is_lost:
            return "Its unchanged pixels are lost."
        return _of_shallow(facts, folder, linked_roots) if facts.form == "shallow" else _of_full(facts)

    return list(map(told, stores))
