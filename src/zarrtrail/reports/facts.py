"""What the report finds out about each store. Nothing is hashed or changed, and no store makes it fail."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from zarrtrail.biomero.manifest import LOCAL_ROOT
from zarrtrail.biomero.reports import read_report
from zarrtrail.commands.verify import verify
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import UnsupportedError, ZarrtrailError, describe
from zarrtrail.models.outcome import Outcome
from zarrtrail.provenance import history
from zarrtrail.reports import thumbnails
from zarrtrail.reports.holdings import Holding, holdings
from zarrtrail.reports.plates import NOT_COMPARED, Plate, label_counts, read_plate, well_of
from zarrtrail.reports.steps import StepFacts
from zarrtrail.reports.thumbnails import Thumbnail
from zarrtrail.shallow.outcomes import has_own_sidecars
from zarrtrail.shallow.sources import SourceError
from zarrtrail.shallow.store import ShallowStore
from zarrtrail.store import names, progress
from zarrtrail.store.documents import Json
from zarrtrail.store.files import real
from zarrtrail.store.finder import is_node, is_shallow, is_store
from zarrtrail.store.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.store.ngff import Node, discover
from zarrtrail.store.workers import Workers

NO_STEP = "no recorded step"


@dataclass(eq=False)
class StoreFacts:
    root: Path
    outcome: Outcome
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    history: list[StepFacts] = field(default_factory=list)
    makers: list[StepFacts] = field(default_factory=list)  # the steps that wrote this store, not its inputs
    holdings: list[Holding] = field(default_factory=list)
    roots: list[str] = field(default_factory=list)  # BIOMERO's storage roots, where we can check nothing
    for_batch: bool = False  # it has a BIOMERO report of its own, which can be read
    images: int = 0
    pixels: str = NOT_COMPARED
    labels: list[tuple[str, str, int]] = field(default_factory=list)
    plate: Plate | None = None
    capped: int = 0  # the further thumbnails that it would get without a cap
    thumbnails: dict[str, Thumbnail] = field(default_factory=dict)  # by well, or "." for any other store

    @property
    def step(self) -> str:
        titles = list(dict.fromkeys(step.title for step in self.makers))
        if len(titles) > 2:
            return f"{titles[-1]} (+{len(titles) - 1} earlier)"
        return " + ".join(titles) or NO_STEP

    @property
    def is_shallow(self) -> bool:
        return self.outcome.result == "normalized"


@contextmanager
def _noting_failure(facts: StoreFacts) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # even a fault of ours in one store must not cost the report on the others
        facts.problems.append(describe(error))


def _steps_at(path: str) -> list[Json]:
    with suppress(ZarrtrailError, OSError):
        return history.steps_in(open_hierarchy(path).attributes("."), Path(path))
    return []


def _makers(facts: StoreFacts, store: Hierarchy) -> list[StepFacts]:
    """A copy carries its source's history, and a moved store's steps name the place that it had."""
    steps = [step for step in facts.history if not step.is_check]
    homes = {str(store.root), *([store.sidecar.plan.store] if store.sidecar else [])}
    if own := [step for step in steps if not homes.isdisjoint(step.outputs)]:
        return own
    if not steps or any(steps[-1].raw in _steps_at(path) for path in {*facts.outcome.inputs} - homes):
        return []
    written = {path for path in steps[-1].outputs if posixpath.basename(path) == store.root.name}
    if steps[-1].outputs:
        return [step for step in steps if not written.isdisjoint(step.outputs)]
    return steps[-1:]


def _pixels(images: list[Node], outcome: Outcome) -> str:
    found = {outcome.nodes.get(image.path) for image in images}
    return next((status for status in ("changed", "new", "unchanged") if status in found), NOT_COMPARED)


class _Reader:
    def __init__(self, stores: int, workers: Workers) -> None:
        self._stores, self._workers = stores, workers
        self._steps: dict[str, StepFacts] = {}  # results share most of their history

    def read(self, outcome: Outcome, pictures: int) -> StoreFacts:
        facts = StoreFacts(real(outcome.path), outcome)
        with _noting_failure(facts):
            if is_node(facts.root):
                self._read_store(facts, pictures)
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

    def _read_store(self, facts: StoreFacts, pictures: int) -> None:
        store = open_hierarchy(facts.root)
        with _noting_failure(facts):
            steps = history.steps_in(store.attributes("."), store.root)
            facts.history = [self._steps.setdefault(json.dumps(step), StepFacts(step)) for step in steps]
            facts.makers = _makers(facts, store)
        if is_shallow(store.root):
            self._check_sources(facts, store)
            if not store.sidecar:
                return  # only its source can say what a store that BIOMERO made shallow holds
        nodes = discover(store)
        images = [node for node in nodes if node.role == "image"]
        facts.images, facts.pixels = len(images), _pixels(images, facts.outcome)
        facts.labels = label_counts(nodes, facts.outcome.nodes)
        facts.plate = read_plate(store, nodes, facts.outcome.nodes)
        self._draw(facts, store, nodes, pictures)

    @staticmethod
    def _check_sources(facts: StoreFacts, store: Hierarchy) -> None:
        facts.holdings = holdings(store)
        facts.roots = sorted(
            {h.source.partition(":")[0] for h in facts.holdings if not posixpath.isabs(h.source)}
        )
        if LOCAL_ROOT in facts.roots:
            facts.problems.append(f"it has lost {names.SHALLOW}, which an exact restore needs")
        elif facts.roots:
            facts.notes.append("Its source lies in BIOMERO's storage, and was not checked for this report.")
        elif found := verify(facts.root, threads=1).stores[0].problems:
            more = f" (and {len(found) - 1} more; zarrtrail verify lists them)" if len(found) > 1 else ""
            facts.problems.append(found[0] + more)

    def _draw(self, facts: StoreFacts, store: Hierarchy, nodes: list[Node], pictures: int) -> None:
        labels: dict[str | None, list[Node]] = defaultdict(list)
        subjects: dict[str, Node] = {}
        for node in nodes:
            if node.role == "label":
                labels[node.image].append(node)
            else:
                subjects.setdefault(well_of(node) if facts.plate else ".", node)
        chosen = thumbnails.spread(list(subjects), pictures)
        facts.capped = len(subjects) - len(chosen)
        edge = thumbnails.edge_for(len(chosen) * self._stores)
        locator = ShallowStore(store, Identifier(self._workers)).locator
        for key in chosen:
            image = subjects[key]
            try:
                facts.thumbnails[key] = thumbnails.draw(store, locator, image, labels[image.path], edge)
            except SourceError:
                facts.notes.append("No thumbnail: the source cannot be reached.")
            except UnsupportedError as error:
                facts.notes.append(f"No thumbnail: {error}.")


def gather(outcomes: Sequence[Outcome], workers: Workers) -> list[StoreFacts]:
    """The outcomes' paths are absolute."""
    reader, count = _Reader(len(outcomes), workers), len(outcomes)
    pictured = set(thumbnails.spread(range(count), thumbnails.MOST_THUMBNAILS))
    share = thumbnails.MOST_THUMBNAILS // max(1, len(pictured))
    found = []
    with progress.task("Reading for the report", count, "stores") as task:
        for index, outcome in enumerate(outcomes):
            found.append(reader.read(outcome, share if index in pictured else 0))
            task.done += 1
    return found
