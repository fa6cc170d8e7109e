"""The outcomes of many stores, added up."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from zarrtrail._version import __version__
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.outcome import Outcome, Problem, Summary
from zarrtrail.shallow.pins import Pool, bytes_held
from zarrtrail.shallow.screening import full_outcome, pass_through, size_on_disk
from zarrtrail.shallow.snapshots import source_stores
from zarrtrail.store import names
from zarrtrail.store.documents import read_model
from zarrtrail.store.files import real
from zarrtrail.store.finder import is_pool, is_shallow
from zarrtrail.store.hierarchy import open_hierarchy


def _recorded_outcome(root: Path) -> Outcome:
    shallow = is_shallow(root)
    if (root / names.OUTCOME).exists():
        outcome = read_model(Outcome, root / names.OUTCOME)
        if shallow:
            return outcome.model_copy(
                update={"path": str(root), "sources": source_stores(open_hierarchy(root))}
            )
        # A step that copies a store copies its records too.
        recorded_for = Path(outcome.path)
        if outcome.result != "normalized" and recorded_for.name == root.name:
            return outcome.model_copy(update={"path": str(root)})
    if not shallow:
        return full_outcome(root, "it has not been checked, or has been restored since")
    size, reason = size_on_disk(root), "it is shallow, and its size before is not recorded"
    return Outcome(
        path=str(root),
        result="normalized",
        decision="eligible",
        reason=reason,
        bytes_before=size,
        bytes_after=size,
    )


def standing_outcome(path: Path) -> Outcome:
    """A store's outcome as its records give it. Nothing is hashed or changed."""
    root = real(path)
    if other := pass_through(path):
        return other
    try:
        return _recorded_outcome(root)
    except (ZarrtrailError, OSError) as error:
        return failed_outcome(root, error)


def failed_outcome(root: Path, error: BaseException) -> Outcome:
    outcome = full_outcome(root, describe(error), attention=True, failed=True)
    return outcome.model_copy(
        update={"result": "normalized", "decision": "eligible"} if is_shallow(root) else {}
    )


def has_own_sidecars(outcome: Outcome) -> bool:
    """Only a store that was examined does. In any other they may have come with a copy."""
    return bool(outcome.nodes) and not outcome.failed


def shown(path: str, folder: Path | None) -> str:
    """Relative to the folder that is reported on, if it lies there."""
    inside = folder is not None and folder in Path(path).parents
    return Path(path).relative_to(folder).as_posix() if inside and folder else path


def summarize(
    outcomes: Sequence[Outcome],
    folder: Path | None,
    problems: Iterable[Problem] = (),
    *,
    dry_run: bool = False,
) -> Summary:
    pools = {Path(source) for outcome in outcomes for source in outcome.sources}
    pools |= {folder / names.DEFAULT_POOL} if folder else set()
    pinned = bytes_held([pin for pool in sorted(pools) if is_pool(pool) for pin in Pool(pool).pins()])
    before, after = sum(o.bytes_before for o in outcomes), sum(o.bytes_after for o in outcomes)
    flagged = (Problem(path=o.path, message=o.reason) for o in outcomes if o.attention)
    found = {(problem.path, problem.message): problem for problem in (*problems, *flagged)}
    return Summary(
        tool_version=__version__,
        dry_run=dry_run,
        artifacts=tuple(o.model_copy(update={"path": shown(o.path, folder)}) for o in outcomes),
        problems=tuple(p.model_copy(update={"path": shown(p.path, folder)}) for p in found.values()),
        bytes_before=before,
        bytes_after=after,
        bytes_pinned=pinned,
        bytes_saved=before - after - pinned,
    )
