"""A store that is full for now, while later steps read it. Its held plan says what to drop afterwards."""

from collections.abc import Callable, Iterable
from pathlib import Path

from zarrtrail.models.shallow import Plan
from zarrtrail.models.snapshot import Place, StoreSnapshot
from zarrtrail.shallow.options import Examination
from zarrtrail.shallow.restore import keeping_engine_times, restore_in_place
from zarrtrail.shallow.sources import locate, relocator
from zarrtrail.store import journal
from zarrtrail.store.files import keeping_times
from zarrtrail.store.finder import is_shallow
from zarrtrail.store.hierarchy import read_sidecar
from zarrtrail.store.workers import Workers


def restore_for_now(store: Path, workers: Workers, keep: Callable[[Plan], None]) -> None:
    """Undo an interrupted change, and restore a shallow store. `keep` gets its plan first."""
    with keeping_times([store]), journal.changing(store):
        sidecar = read_sidecar(store)
    if is_shallow(store):
        if sidecar:
            keep(sidecar.plan)
        with keeping_engine_times(store, sidecar.plan if sidecar else None):
            restore_in_place(store, workers)


def names_dropped(paths: Iterable[Path], store: Path, examination: Examination) -> Path | None:
    """The first of these paths that would go if the store's unchanged images and labels were dropped."""
    status = {finding.node.path: finding.status for finding in examination.comparison.findings}
    going = {store / node.path for node in examination.nodes if status.get(node.path) == "inherited"}
    going |= {
        store / a for node in examination.nodes if status.get(node.path) == "unchanged" for a in node.arrays
    }
    return next((path for path in paths if not going.isdisjoint((path, *path.parents))), None)


def held_inputs(plan: Plan, store: Path) -> tuple[list[StoreSnapshot], dict[str, Place]]:
    """A plan's inputs, and the source of each of its arrays. The project may have moved since it was made."""
    current, inputs = relocator(plan, store), []
    for item in plan.inputs:
        nodes = (
            node.model_copy(update={"origin": node.origin and current(node.origin)}) for node in item.nodes
        )
        inputs.append(
            item.model_copy(
                update={"path": str(locate(item.path, plan.relative, store)), "nodes": tuple(nodes)}
            )
        )
    return inputs, {path: current(array.source) for path, array in plan.arrays.items()}
