"""Where the pixels that a store drops are kept: in a pool, or in a source that the user calls stable."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from zarrtrail.files import names
from zarrtrail.files.addresses import given
from zarrtrail.files.paths import StrPath, as_list, on_disk, real
from zarrtrail.files.urls import is_remote
from zarrtrail.models.errors import InputError, RefusedError
from zarrtrail.ngff.finder import enclosing_store, is_store

Folders = StrPath | Iterable[StrPath]


@dataclass(frozen=True)
class Keeping:
    """Where a result's dropped pixels may be kept: in the `pool`, or in a `stable` folder.

    Nothing is kept in a `volatile` folder, so `pool` is None if it would lie in one.
    """

    pool: Path | None = None
    stable: tuple[Path, ...] = ()
    volatile: tuple[Path, ...] = ()
    was_written: Callable[[Path], bool] = lambda store: False  # by a job, so that it is not stable either

    def is_stable(self, path: Path) -> bool:
        return self.is_called_stable(path) and not self.was_written(path)

    def is_called_stable(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.stable)) and not any(map(path.is_relative_to, self.volatile))

    def is_published_by_copy(self, result: Path) -> bool:
        """Whether a result lies in a volatile folder that its pool is not in, as a Nextflow task's does."""
        around = (folder for folder in self.volatile if result.is_relative_to(folder))
        return any(not (self.pool and self.pool.is_relative_to(folder)) for folder in around)

    def refuse_stable_result(self, result: Path) -> None:
        holder = next((place for place in self.stable if result.is_relative_to(place)), None)
        if holder and self.is_stable(result):
            raise InputError(
                f"{holder} is called stable, but holds the result {result}. Name the raw data alone as "
                "stable, or except the results with --volatile"
            )


def _as_place(typed: StrPath) -> Path:
    return given(typed) if is_remote(typed) else real(os.path.expanduser(typed))


def existing_places(places: Folders, kind: str) -> tuple[Path, ...]:
    found = tuple(map(_as_place, as_list(places)))
    for place in found:
        if not (place.is_dir() or is_remote(place)):
            raise InputError(f"the {kind} folder {place} does not exist")
    return found


def default_pool(named: Path) -> Path:
    """The pool in a folder of results, or beside a result."""
    store = enclosing_store(named) or (named if is_store(named) else None)
    return (store.parent if store else named) / names.DEFAULT_POOL


def keeping_for(
    named: Path,
    pool: StrPath | None,
    stable: Folders = (),
    volatile: Folders = (),
    *,
    results_stay: bool = False,
) -> Keeping:
    """What `--pool`, `--stable` and `--volatile` say for a result, or for a folder of results.

    `results_stay` says that no engine will publish the results elsewhere.
    """
    vanishing = existing_places(volatile, "volatile")
    lasting = existing_places(stable, "stable")
    if not pool:
        beside = default_pool(named)
        return Keeping(None if any(map(beside.is_relative_to, vanishing)) else beside, lasting, vanishing)
    folder = real(on_disk(pool))
    holder = enclosing_store(folder)
    if holder:
        raise RefusedError(f"the pool lies in the store {holder}; choose a folder beside the results")
    for around in filter(folder.is_relative_to, vanishing):
        goes_with_its_results = folder == around / names.DEFAULT_POOL or (
            results_stay and named.is_relative_to(around)
        )
        if not goes_with_its_results:
            raise InputError(f"the pool {pool} lies in a volatile folder, and would vanish with it")
    return Keeping(folder, lasting, vanishing)
