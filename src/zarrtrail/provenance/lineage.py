"""Which store or file was made from which, from the histories alone."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from zarrtrail.provenance import history
from zarrtrail.provenance.steps import RecordedStep


@dataclass(eq=False)
class Dataset:
    """A store or a file, which need not exist any more."""

    location: str
    steps: list[RecordedStep] = field(default_factory=list)  # those that wrote it, without our checks
    parents: list["Dataset"] = field(default_factory=list)
    depth: int = 0


def _former_names(location: str, steps: Sequence[RecordedStep]) -> list[str]:
    """Where a store lay when steps wrote it. An inherited step gives no `path`, so it does not count."""
    written = [step for step in steps if step.outputs and "path" in history.written_node(step.raw)]
    if not written or any(location == step.outputs[0] for step in written):
        return []
    # A store that one of the steps has read is an ancestor, even if its step came with a `path`.
    read = {found for step in steps for found in step.inputs if found not in step.outputs}
    return [step.outputs[0] for step in written if step.outputs[0] not in read]


class Lineage:
    """The given stores, the files that `loose` steps wrote, and all that they were made from.

    `datasets` lists parents before their children. A store that was moved is found under its old name too.
    """

    def __init__(
        self, histories: Mapping[str, Sequence[RecordedStep]], loose: Iterable[RecordedStep] = ()
    ) -> None:
        self._at = {location: Dataset(location) for location in histories}
        runs = {step.execution: step for step in loose}
        results = [location for step in runs.values() for location in step.outputs]
        for location, steps in histories.items():
            made = [step for step in steps if not step.is_check]
            for step in made:
                runs.setdefault(step.execution, step)
            # An untracked copy has the history of a store that is still there, and was not moved.
            for name in _former_names(location, made):
                self._at.setdefault(name, self._at[location])
            if made and not made[-1].outputs:  # another tool's step, which names no output
                self._at[location].steps.append(made[-1])
        self._writers: dict[str, list[RecordedStep]] = {}
        for step in runs.values():
            for location in dict.fromkeys(self._at[n].location if n in self._at else n for n in step.outputs):
                self._writers.setdefault(location, []).append(step)
        self._unexplored = list(dict.fromkeys(self._at.values()))
        for location in results:
            self._dataset(location)
        while self._unexplored:
            self._explore(self._unexplored.pop())
        self.datasets = {dataset.location: dataset for dataset in _in_order(self._at.values())}
        for dataset in self.datasets.values():
            dataset.depth = max((parent.depth + 1 for parent in dataset.parents), default=0)

    def find(self, location: str) -> Dataset | None:
        return self._at.get(location)

    def _dataset(self, location: str) -> Dataset:
        if location not in self._at:
            self._at[location] = Dataset(location)
            self._unexplored.append(self._at[location])
        return self._at[location]

    def _explore(self, dataset: Dataset) -> None:
        dataset.steps[:0] = self._writers.get(dataset.location, [])
        read = (found for step in dataset.steps for found in step.references("inputs"))
        names = (found.location for found in read if found.has_pixels or found.location in self._writers)
        dataset.parents = [
            parent for parent in dict.fromkeys(map(self._dataset, names)) if parent is not dataset
        ]


def _in_order(datasets: Iterable[Dataset]) -> list[Dataset]:
    while True:
        try:
            return list(TopologicalSorter({dataset: dataset.parents for dataset in datasets}).static_order())
        except CycleError as error:  # a path was written twice
            parent, child = error.args[1][:2]
            child.parents.remove(parent)
