"""`protect`: making safe the stores that an earlier release has left on files of other data."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from zarrtrail.arguments import stores_at
from zarrtrail.files import progress
from zarrtrail.files.access import is_write_protected
from zarrtrail.files.paths import StrPath, on_disk, real
from zarrtrail.files.workers import Workers
from zarrtrail.forms import protecting
from zarrtrail.forms.outcomes import own_outcome
from zarrtrail.forms.relinking import pool_for
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.outcome import Problem
from zarrtrail.models.status import Protection
from zarrtrail.ngff.finder import is_node, is_pool
from zarrtrail.older.format2 import may_link_to_raw_data
from zarrtrail.pool.keeping import keeping_for
from zarrtrail.pool.pins import Pool


def _own_pools(stores: list[Path], named: Path) -> list[Pool]:
    places = {pool_for(store, named) for store in stores}
    return [Pool(place) for place in sorted(places) if is_pool(place)]


def _may_stay_linked(store: Path) -> bool:
    """Whether a store is a result that may share its files. Raw data has no outcome."""
    outcome = own_outcome(store)
    is_meant_to = may_link_to_raw_data(store) or bool(outcome and outcome.mode != "full")
    return is_meant_to and not is_write_protected(store)


def protect(
    path: StrPath,
    *,
    stable: StrPath | Iterable[StrPath] = (),
    pool: StrPath | None = None,
    threads: int | None = None,
) -> Protection:
    """Copy into the pool the pixels that a store, or each store in a folder, takes from unprotected files.

    A source in a `stable` place is not copied, but noted as stable.
    """
    stores = [real(store) for store in stores_at(on_disk(path)) if is_node(store) and not store.is_symlink()]
    keeping = keeping_for(real(path), pool, stable)
    unprotected = list(filter(protecting.is_unprotected, stores))
    results = [store for store in stores if _may_stay_linked(store) and not keeping.is_stable(store)]
    for own_pool in _own_pools(unprotected, real(path)):
        protecting.adopt_pins(own_pool, results)

    workers = Workers(threads)
    protected = []
    problems = []
    with progress.task("Protecting", len(unprotected), "stores") as task:
        for store in unprotected:
            try:
                own = keeping if pool else replace(keeping, pool=pool_for(store, real(path)))
                protecting.protect(store, own, workers)
                protected.append(str(store))
            except (ZarrtrailError, OSError) as error:
                problems.append(Problem(path=str(store), message=describe(error)))
            task.done += 1
    return Protection(ok=not problems, protected=tuple(protected), problems=tuple(problems))
