"""What the report finds out about each store. Nothing is hashed or changed, and no store makes it fail."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from zarrtrail.biomero.adoption import foreign_needs
from zarrtrail.biomero.manifest import LOCAL_ROOT
from zarrtrail.biomero.reports import read_report
from zarrtrail.files import names, progress
from zarrtrail.files.paths import real
from zarrtrail.files.urls import is_remote
from zarrtrail.files.workers import Workers
from zarrtrail.forms.outcomes import has_own_sidecars, standing_outcome
from zarrtrail.forms.sources import Search
from zarrtrail.forms.store import Need, ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, ZarrtrailError, describe
from zarrtrail.models.outcome import Outcome
from zarrtrail.models.snapshot import Roots
from zarrtrail.ngff.discovery import with_unlisted_labels
from zarrtrail.ngff.finder import awaits_its_root, holds_zarr, is_linked, is_shallow, is_store
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.ngff.parts import tables_in
from zarrtrail.provenance.ancestry import standing
from zarrtrail.provenance.history import written_node
from zarrtrail.provenance.lineage import Dataset, Lineage
from zarrtrail.provenance.reading import node_steps, store_steps
from zarrtrail.provenance.steps import RecordedStep
from zarrtrail.reports import images
from zarrtrail.reports.damage import damage
from zarrtrail.reports.effects import Jobs, fold, notable

NO_STEP = "no recorded step"


@dataclass(eq=False)
class StoreFacts:
    """One store of the report. Its outcome has the absolute path by which it was listed."""

    root: Path
    outcome: Outcome
    problems: list[str] = field(default_factory=list)
    runs: list[RecordedStep] = field(default_factory=list)  # its history, without our checks
    history: list[Jobs] = field(default_factory=list)  # the same, with the jobs for each well as one
    makers: list[RecordedStep] = field(default_factory=list)  # the steps that wrote it, not its inputs
    carried: list[RecordedStep] = field(default_factory=list)  # those of ancestors that the report lacks
    needs: list[Need] = field(default_factory=list)
    parts: list[images.ShownNode] = field(default_factory=list)
    plate: images.Plate | None = None
    for_batch: bool = False  # it has a BIOMERO report of its own, which can be read

    @cached_property
    def step(self) -> str:
        titles = list(dict.fromkeys(step.title for step in self.makers))
        if len(titles) > 2:
            return f"{titles[-1]} (+{len(titles) - 1} earlier)"
        return " + ".join(titles) or NO_STEP

    @property
    def compared(self) -> dict[str, str]:
        """What `normalize` found for each image."""
        statuses = self.outcome.nodes
        return {p.node.path: statuses[p.node.path] for p in self.images if p.node.path in statuses}

    @cached_property
    def images(self) -> list[images.ShownNode]:
        return [part for part in self.parts if part.node.role == "image"]

    @cached_property
    def effects(self) -> list[str]:
        """What its own steps did to its images, and the steps before them whose stores are not listed."""
        steps = (*self.carried, *self.makers)
        recorded = [effect for step in steps if step.effects for effect in step.effects.images]
        was_fetched = not any(is_remote(place) for step in self.makers for place in step.inputs)
        return notable(recorded or (self.compared.values() if was_fetched else ()))

    @property
    def can_be_protected(self) -> bool:
        """Whether it is unprotected, and has not lost a source already."""
        return bool(self.outcome.unprotected) and not self.is_lost

    @property
    def is_lost(self) -> bool:
        """Whether pixels that it has dropped are nowhere to be found."""
        return any(need.missing for need in self.needs)

    @property
    def roots(self) -> list[str]:
        """BIOMERO's names for the storage that its sources lie in, where the report can check nothing."""
        return sorted({need.root for need in self.needs if need.root})

    @property
    def form(self) -> str:
        if self.is_lost:
            return "lost"
        if self.outcome.result == "kept-full":
            return "linked" if is_linked(self.root) else "full"
        return "shallow" if self.outcome.result == "normalized" else "skipped"


@contextmanager
def _noting_failure(facts: StoreFacts) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # even a fault of ours in one store must not cost the report on the others
        facts.problems.append(describe(error))


def _outcome(store: Path, opened: ShallowStore | None) -> Outcome:
    try:
        return standing_outcome(store, opened).model_copy(update={"path": str(store)})
    except Exception as error:  # it is gone or unreadable, and the other stores still need their report
        return Outcome(
            path=str(store),
            result="skipped",
            decision="skip-passthrough",
            reason=describe(error),
            bytes_before=0,
            bytes_after=0,
            failed=True,
            attention=True,
        )


class _Reader:
    def __init__(self, workers: Workers, search: Sequence[Path], roots: Roots | None) -> None:
        self._workers = workers
        self._search = Search(search)
        self._roots = roots
        # Results share most of their history. Only the store that a step wrote has it with a `path`.
        self._runs: dict[tuple[str, bool], RecordedStep] = {}

    def _open(self, path: Path) -> ShallowStore:
        return ShallowStore(open_hierarchy(path), Identifier(self._workers), self._search, self._roots)

    def read(self, path: Path) -> StoreFacts:
        opened = None
        with suppress(Exception):  # it is opened again below, where the error is noted
            opened = self._open(path)
        outcome = _outcome(path, opened)
        facts = StoreFacts(real(path), outcome)
        with _noting_failure(facts):
            if holds_zarr(facts.root) or awaits_its_root(facts.root):
                self._read_store(facts, opened or self._open(path))
            elif facts.root.is_dir() and is_store(facts.root):
                facts.problems.append("it is named like a store, but has no zarr.json, .zgroup or .zattrs")
        with _noting_failure(facts):
            if has_own_sidecars(outcome) and (facts.root / names.BIOMERO_REPORT).exists():
                read_report(facts.root)
                facts.for_batch = True
        # The summary lists the outcome's own reason already.
        facts.problems = [
            problem.removeprefix(f"{facts.root}/")
            for problem in dict.fromkeys(facts.problems)
            if not (outcome.attention and outcome.reason.endswith(problem))
        ]
        return facts

    def _read_store(self, facts: StoreFacts, shallow: ShallowStore) -> None:
        store = shallow.hierarchy
        nodes = []
        with _noting_failure(facts):
            if not store.sidecar and is_shallow(store.root):
                needs = foreign_needs(store.root)  # only its sources could say what it holds
                if any(need.root in (None, LOCAL_ROOT) for need in needs):
                    raise DataError(f"it has lost {names.SHALLOW}, which an exact restore needs")
                facts.needs = needs
            else:
                nodes = with_unlisted_labels(store)
                facts.needs = shallow.needs()
            facts.problems += damage(shallow, nodes)
        with _noting_failure(facts):
            stored = store_steps(store, [*(node.path for node in nodes), *tables_in(store)])
            facts.runs = [
                self._runs.setdefault((step.execution, "path" in written_node(step.raw)), step)
                for step in map(RecordedStep, standing([step.raw for step in stored]))
                if not step.is_check
            ]
            on_root = map(RecordedStep, node_steps(store, "."))
            facts.history = fold(facts.runs, apart={step.execution for step in on_root if not step.scopes})
        facts.parts = images.read_parts(store, nodes, facts.runs)
        facts.plate = images.read_plate(store, nodes)


def _copied_from(facts: StoreFacts) -> str | None:
    """The input whose history the store has, if it was normalized after a step that nobody recorded."""
    if facts.runs and str(facts.root) not in facts.runs[-1].outputs:
        for path in set(facts.outcome.inputs) - {str(facts.root)}:
            with suppress(ZarrtrailError, OSError):
                theirs = map(RecordedStep, node_steps(open_hierarchy(path), "."))
                if any(step.execution == facts.runs[-1].execution for step in theirs):
                    return path
    return None


def _unlisted_ancestors(dataset: Dataset, listed: Container[str]) -> set[Dataset]:
    """What a dataset was made from, back to the stores that have a row of their own."""
    found = set()
    pending = list(dataset.parents)
    while pending:
        parent = pending.pop()
        if parent not in found and parent.location not in listed:
            found.add(parent)
            pending += parent.parents
    return found


def gather(
    paths: Sequence[Path],
    loose: Sequence[RecordedStep],
    workers: Workers,
    search: Sequence[Path] = (),
    roots: Roots | None = None,
) -> tuple[list[StoreFacts], Lineage]:
    """The facts of each store, and their lineage. `loose` are the steps that no store holds."""
    reader = _Reader(workers, search, roots)
    stores = []
    with progress.task("Reading for the report", len(paths), "stores") as task:
        for path in paths:
            stores.append(reader.read(path))
            task.done += 1
    histories: dict[str, Sequence[RecordedStep]] = {}
    for facts in stores:
        original = _copied_from(facts)
        if original:
            histories.setdefault(original, facts.runs)
        histories[str(facts.root)] = () if original else facts.runs
    lineage = Lineage(histories, loose)
    listed = {str(facts.root) for facts in stores}
    for facts in stores:
        dataset = lineage.datasets[str(facts.root)]
        written = {step.execution for step in dataset.steps}
        facts.makers = [step for step in facts.runs if step.execution in written]
        earlier = {step.execution for parent in _unlisted_ancestors(dataset, listed) for step in parent.steps}
        earlier -= written
        facts.carried = [step for step in facts.runs if step.execution in earlier]
        images.judge(facts.parts, set(facts.makers), facts.outcome.nodes)
    return stores, lineage
