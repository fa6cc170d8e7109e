"""The runs of steps in an export's histories, and which wells each of them worked on."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from zarrtrail.exports.wells import Side, Wells
from zarrtrail.provenance import history
from zarrtrail.provenance.entries import LISTED_FILES
from zarrtrail.provenance.history import Histories
from zarrtrail.provenance.steps import RecordedStep, Reference

# A step lists no more tables than this, so it may have written those of other wells too.
_TABLES_IF_CUT_SHORT = (2, LISTED_FILES)


@dataclass(eq=False)
class StepRun:
    """One run of a step, with its entries in the histories of the exported nodes.

    Its `side` is KEPT for a job of the exported wells alone, and BOTH for a step that concerns them among
    others. It is UNKNOWN for what may be the job of any one well.
    """

    entries: list[tuple[str, RecordedStep]] = field(default_factory=list)
    jobs: list["StepRun"] = field(default_factory=list)  # the runs of the same rule, this one included
    side: Side = Side.UNKNOWN

    @property
    def step(self) -> RecordedStep:
        """The entry nearest to the root, which tells of all that the run did."""
        return self.entries[0][1]

    @property
    def is_one_of_several(self) -> bool:
        return len(self.jobs) > 1

    @cached_property
    def written_here(self) -> list[str]:
        """The exported nodes that it wrote, rather than those that inherited it."""
        return [node for node, step in self.entries if "path" in history.written_node(step.raw)]

    @cached_property
    def inputs(self) -> list[Reference]:
        return [found for _, step in self.entries for found in step.references("inputs")]

    @cached_property
    def outputs(self) -> list[Reference]:
        return [found for _, step in self.entries for found in step.references("outputs")]

    @cached_property
    def store(self) -> str | None:
        """Where the store lay that it wrote."""
        return next(iter(self.step.outputs), None)

    @property
    def changes(self) -> int:
        """How many images and labels it made or changed, as far as it says."""
        effects = self.step.effects
        if not effects:
            return 0
        counts = dict(effects.images)
        for effect, named in effects.labels.items():
            counts[effect] = counts.get(effect, 0) + sum(named.values())
        return sum(count for effect, count in counts.items() if effect not in ("unchanged", "removed"))


def _together(sides: Iterable[Side]) -> Side:
    found = Side.UNKNOWN
    for side in sides:
        found |= side
    return found


def _by_scope(run: StepRun, scope: str, wells: Wells) -> Side:
    if "." in run.written_here:
        return wells.of_path(scope) if wells.includes(scope) else Side.OTHER
    by_path = wells.of_path(scope) if wells.is_plate else Side.UNKNOWN
    by_pixels = _together(wells.of_code(found.code) for found in (*run.inputs, *run.outputs))
    has_moved = by_path and by_pixels and not by_path & by_pixels
    return by_pixels if has_moved else by_path


def _by_what_it_wrote(run: StepRun, wells: Wells) -> Side:
    on_kept_nodes = [node for node in run.written_here if wells.of_path(node) == Side.KEPT]
    outputs = run.outputs
    tables = sum(found.name == "table" for found in run.step.references("outputs"))
    if tables in _TABLES_IF_CUT_SHORT and not run.step.wildcards:
        outputs = [found for found in outputs if found.name != "table"]
    kept = {found.place for found in outputs if wells.of_reference(found) == Side.KEPT}
    side = _together(map(wells.of_reference, outputs))
    if not (on_kept_nodes or kept):
        # Each node that a step made or changed has that step, so this one worked elsewhere.
        return Side.OTHER if "." in run.written_here and run.changes else side
    wrote_no_more = run.changes <= max(len(on_kept_nodes), len(kept))
    is_job_of_kept = run.is_one_of_several and wrote_no_more and Side.OTHER not in side
    return Side.KEPT if is_job_of_kept else Side.BOTH


def _by_name(run: StepRun, wells: Wells) -> Side:
    """The side of a job that has its well in its wildcards, or in the name of its store."""
    if not run.is_one_of_several:
        return Side.UNKNOWN
    wildcards = "/".join(value for _, value in run.step.wildcards)
    store = "" if "." in run.written_here else (run.store or "").rpartition("/")[2]
    return wells.named_in(wildcards) or wells.named_in(store)


class _Lineage:
    """Tells the side of a run from the later runs that read its store."""

    def __init__(self, runs: list[StepRun], wells: Wells) -> None:
        self._wells = wells
        self.plates = plates_of(runs, wells)
        self._makers = {run.store: run.step.kind for run in reversed(runs)}
        self._readers: dict[str | None, set[Side]] = defaultdict(set)

    def add_reader(self, run: StepRun) -> None:
        stores = {found.location for found in run.inputs if found.has_pixels} - self.plates - {run.store}
        makers = [self._makers.get(store) for store in stores]
        for found in run.inputs:
            # A merge reads one store for each well, so its own side says nothing of any one of them.
            rivals = makers.count(self._makers.get(found.location)) if run.side == Side.KEPT else len(stores)
            is_one_of_many = found.location in stores and rivals > 1 and run.side != Side.OTHER
            inherited = Side.UNKNOWN if is_one_of_many else run.side
            self._readers[found.location].add(self._wells.of_reference(found) or inherited)

    def side(self, run: StepRun) -> Side:
        readers = set() if "." in run.written_here else self._readers[run.store]
        is_inherited = readers or history.NODE in history.written_node(run.step.raw)
        if readers == {Side.OTHER}:
            return Side.OTHER
        if not is_inherited or run.store in self.plates:
            given = (value for _, value in (*run.step.wildcards, *run.step.parameters))
            names_only_others = _together(map(self._wells.named_in, given)) == Side.OTHER
            return Side.UNKNOWN if run.is_one_of_several or names_only_others else Side.BOTH
        if run.is_one_of_several or not readers:
            has_store_alone = all(job is run or job.store != run.store for job in run.jobs)
            return Side.KEPT if readers == {Side.KEPT} and has_store_alone else Side.UNKNOWN
        # A store that cannot be traced to an exported well may be another well's.
        return Side.BOTH if readers & {Side.KEPT, Side.BOTH} else Side.OTHER


def plates_of(runs: Iterable[StepRun], wells: Wells) -> set[str]:
    """Where this store lay, and the earlier stores that held the same wells."""
    plates = set()
    for run in runs:
        if run.store and "." in run.written_here:
            plates.add(run.store)
        for found in (*run.inputs, *run.outputs) if wells.is_plate else ():
            if wells.of_path(found.node):
                plates.add(found.location)
    return plates


def read_runs(histories: Histories, wells: Wells) -> dict[str, StepRun]:
    """Each run by its `history.execution`, with its side."""
    runs = {history.execution(step): StepRun() for step in history.merged(histories.values())}
    for node, steps in histories.items():
        for step in map(RecordedStep, steps):
            runs[step.execution].entries.append((node, step))
    jobs: dict[tuple[str, str, str], list[StepRun]] = defaultdict(list)
    for run in runs.values():
        run.jobs = jobs[run.step.kind]
        run.jobs.append(run)
    lineage = _Lineage(list(runs.values()), wells)
    for run in reversed(runs.values()):
        by_scope = _together(_by_scope(run, scope, wells) for scope in run.step.scopes)
        run.side = by_scope or _by_what_it_wrote(run, wells) or _by_name(run, wells) or lineage.side(run)
        lineage.add_reader(run)
    for run in runs.values():
        wrote_own_store = run.store is not None and run.store not in lineage.plates
        if not run.side and wrote_own_store and any(job.side == Side.KEPT for job in run.jobs):
            run.side = Side.OTHER  # the job that made the exported well's store is known
    return runs
