"""Whose a store is. This is the one place that says so, and it is never asked about a source."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from zarrtrail.files.access import is_write_protected

# An `ours` store may change its form. An `edited` one gets a history, and no more.
# A `foreign` one is only read.
Standing = Literal["ours", "edited", "foreign"]

_TIMESTAMP = ".snakemake_timestamp"


def directory_outputs_around(store: Path) -> list[Path]:
    """The `directory()` outputs of any Snakemake workflow that a store is or lies in."""
    return [folder for folder in (store, *store.parents) if (folder / _TIMESTAMP).exists()]


@dataclass(frozen=True)
class Ownership:
    """What a pipeline or a command knows about the stores that it meets."""

    made: Collection[Path] = ()  # the stores that it makes, and the folders that it makes them in
    edited: Collection[Path] = ()  # the stores that it is declared to write to
    is_stable: Callable[[Path], bool] = lambda store: False
    made_earlier: Callable[[Path], bool] = lambda store: False
    edited_earlier: Callable[[Path], bool] = lambda store: False

    def standing(self, store: Path) -> Standing:
        places = (store, *store.parents)
        if self.is_stable(store):
            return "foreign"
        if any(place in self.made for place in places) or self.made_earlier(store):
            return "ours"
        if any(place in self.edited for place in places) or self.edited_earlier(store):
            return "edited"
        return "foreign"

    def may_change_form(self, store: Path) -> bool:
        return self.standing(store) == "ours" and store.is_dir() and not is_write_protected(store)
