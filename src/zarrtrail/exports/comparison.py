"""The jobs of each rule side by side: what differs between them is about one well."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from zarrtrail.exports.partial_values import ValueJudge, leaves
from zarrtrail.exports.paths import Relocation
from zarrtrail.exports.runs import StepRun, plates_of
from zarrtrail.exports.wells import Side, Wells
from zarrtrail.models.provenance import CONFIG, FORMAT, LEFT_OUT
from zarrtrail.provenance import history
from zarrtrail.provenance.steps import text

Fact = tuple[str, ...]  # a key of a step, perhaps a key in that, and what stands there

TIMES = ("started", "ended", history.RECORDED)
ABOUT_THE_CODE = (
    "name",
    "software",
    "modules",
    "category",
    "category_terms",
    "environment",
    "status",
    "snakemake:rule",
    "snakemake:snakefile",
    "snakemake:version",
    history.EARLIER,
    history.PACKAGES,
    history.REPLACES,
    "zarrtrail:slurm_job_id",
    "zarrtrail:workflow",
    FORMAT,
    LEFT_OUT,
)
SETTINGS = ("parameters", "snakemake:wildcards", CONFIG)
REFERENCES = ("inputs", "outputs")


def _facts(run: StepRun) -> Iterator[tuple[Fact, Any]]:
    """What may differ between the jobs of a rule, each with the value that would give it away."""
    for key, value in run.step.raw.items():
        if key in SETTINGS and isinstance(value, dict):
            yield from (((key, name, text(item)), item) for name, item in value.items())
        elif key not in (*ABOUT_THE_CODE, *TIMES, *REFERENCES, *history.PER_NODE):
            yield (key, text(value)), None
    for found in (*run.inputs, *run.outputs):
        yield (found.place,), None if found.node else found.location


class JobComparison:
    """What is known of all runs, by which the values of each are judged."""

    def __init__(self, runs: list[StepRun], wells: Wells, relocation: Relocation) -> None:
        self.wells = wells
        self.plates = plates_of(runs, wells)
        self.values = ValueJudge(wells, relocation.text)
        # By rule and fact, how many jobs of each side have it.
        self._jobs_with: dict[tuple[object, Fact], Counter[Side]] = defaultdict(Counter)
        self._sides: dict[object, set[Side]] = defaultdict(set)
        for run in runs:
            self._sides[run.step.kind].add(run.side)
            for fact in dict(_facts(run)):
                self._jobs_with[run.step.kind, fact][run.side] += 1
        self.values.set_values_of_others(self._values_of_others(runs))

    def _values_of_others(self, runs: list[StepRun]) -> set[str]:
        """What only the jobs of other wells were given, and what a table lists for other wells alone."""
        given: dict[Side, set[str]] = defaultdict(set)
        differing: set[str] = set()
        listed: dict[Side, set[str]] = defaultdict(set)
        for run in runs:
            has_kept_job = Side.KEPT in self._sides[run.step.kind]
            for fact, value in _facts(run):
                if isinstance(value, dict | list):
                    for side, leaf in self.values.by_well(value):
                        listed[side].add(leaf)
                elif value not in self.plates:
                    given[run.side].update(leaves(value))
                    if has_kept_job and self._jobs_with[run.step.kind, fact].keys() == {Side.OTHER}:
                        differing.update(leaves(value))
        of_kept = given[Side.KEPT] | listed[Side.KEPT]
        return differing | ((given[Side.OTHER] | listed[Side.OTHER]) - of_kept)

    def is_own(self, run: StepRun, fact: Fact) -> bool:
        """Whether a job of the exported wells differs in this from the jobs of other wells."""
        has_other_job = Side.OTHER in self._sides[run.step.kind]
        is_only_here = self._jobs_with[run.step.kind, fact].keys() == {Side.KEPT}
        return run.side == Side.KEPT and has_other_job and is_only_here

    def is_in_doubt(self, run: StepRun, fact: Fact) -> bool:
        """Whether this may be particular to a job whose well is unknown."""
        is_common = run.is_one_of_several and self._jobs_with[run.step.kind, fact].total() == len(run.jobs)
        return not (run.side or is_common)
