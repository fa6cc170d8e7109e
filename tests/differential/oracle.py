"""What each history must say, worked out from the steps' own logs and without any code of zarrtrail's."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from differential import steps


@dataclass(eq=False)
class Run:
    job: str
    value: int
    given: list[str]
    behind: set = field(default_factory=set)  # runs, each with its well or None, and the runs on the way
    replaces: list = field(default_factory=list)

    @property
    def told(self):
        rule, _, wildcards = self.job.partition(" ")
        return rule, frozenset(re.findall(r"\w=(\w+)", wildcards)), self.value


@dataclass
class Result:
    is_plate: bool = False
    runs: list = field(default_factory=list)  # those that wrote it, each with its well or None
    labels: dict = field(default_factory=dict)  # the run that made each, by its well and name

    def past(self, well=None):
        found = set()
        for run, own_well in self.runs:
            found.add((run, own_well, frozenset([run])))
            found |= {(earlier, own_well or theirs, way | {run}) for earlier, theirs, way in run.behind}
        found = {entry for entry in found if well is None or entry[1] in (None, well)}
        replaced = {earlier for run, _, _ in found for earlier in run.replaces}
        return {entry for entry in found if replaced.isdisjoint(entry[2])}

    def told(self):
        return {run.told for run, _, _ in self.past()}


def _store_and_well(path):
    store, ending, inside = path.partition(".zarr")
    well = re.match(r"/A/(\d)", inside)
    return store + ending, well and well[1]


class Oracle:
    def __init__(self, project):
        self._project, self._lines = project, 0
        self.results = {}

    def add_raw_data(self, path, shape):
        self.results[path] = Result(shape == "plate")

    def read_log(self):
        lines = (self._project / "oracle.log").read_text().splitlines()
        for line in lines[self._lines :]:
            self._replay(**json.loads(line))
        self._lines = len(lines)

    def _given(self, paths):
        """Each result among some paths, with the one well that is named of it, if any."""
        found = {}
        for path in paths:
            name, well = _store_and_well(
                f"{path}/image.zarr" if f"{path}/image.zarr" in self.results else path
            )
            if name in self.results:
                found[name] = found.get(name) or well
        return found

    def _replay(self, job, action, value, wrote, given):
        target, well = _store_and_well(wrote)
        sources = self._given(given)
        first = next(iter(sources), None)
        sources.pop(target, None)
        if action == "extract" and self.results[first].is_plate:
            sources[first] = steps.WELLS[-1]
        run = Run(job, value, list(sources))
        is_plate = (
            action not in (*steps.IN_PLACE, "extract", "measure", "summarize")
            and self.results[first].is_plate
        )
        for name, their_well in sources.items():
            keeps_wells = is_plate and name == first
            run.behind |= {
                (r, w if keeps_wells else None, way) for r, w, way in self.results[name].past(their_well)
            }

        earlier_past = self.results[target].past(well) if action in steps.IN_PLACE else ()
        if action in steps.IN_PLACE:
            self._change(self.results[target], run, well, is_label=action == "add_label")
        else:
            self._make(target, run, action, self.results[first], is_plate)
        rule, wildcards, _ = run.told
        # Some jobs also write a table.
        for table in self._project.glob(f"results/{rule}/*.csv"):
            if set(table.stem.split("_")) == wildcards:
                before = {(r, None, way) for r, _, way in (*run.behind, *earlier_past)}
                own = Run(job, value, run.given, before)
                self.results[str(table.relative_to(self._project))] = Result(runs=[(own, None)])

    def _change(self, store, run, well, *, is_label):
        if is_label:
            run.replaces = [earlier for earlier, _ in store.runs if earlier.job == run.job]
            store.runs = [(earlier, w) for earlier, w in store.runs if earlier not in run.replaces]
            for each in [well] if well or not store.is_plate else steps.WELLS:
                store.labels[each, run.told[0]] = run
        store.runs.append((run, well))

    def _make(self, target, run, action, source, is_plate):
        made = self.results[target] = Result(is_plate, [(run, None)])
        if action == "extract":
            last = steps.WELLS[-1] if source.is_plate else None
            made.labels = {(None, name): r for (well, name), r in source.labels.items() if well == last}
        elif action not in ("convert", "measure", "summarize", "merge"):
            made.labels = dict(source.labels)
        if action in ("segment", "extract", "hard_link"):
            made.labels |= {(well, run.told[0]): run for well in (steps.WELLS if is_plate else [None])}

    @staticmethod
    def label_path(store, well, name):
        return Path(store, f"A/{well}/0" if well else ".", "labels", name)
