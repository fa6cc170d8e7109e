"""The jobs of a history that a methods paragraph tells as one, because they differ only in their well."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from zarrtrail.provenance import history
from zarrtrail.provenance.steps import RecordedStep, Rows

PLACES = ("well", "well_id", "row", "col", "column", "field", "fov", "position")


class JobGroup(NamedTuple):
    runs: list[RecordedStep]
    parameters: Rows  # those that they share


def _says_which(step: RecordedStep, name: str, value: str) -> bool:
    """Whether a parameter only says which well or sample a job took."""
    parts = {part for scope in step.scopes for part in (scope, scope.replace("/", ""), *scope.split("/"))}
    wildcards = dict(step.wildcards).values()
    in_path = ("/" in value or "." in value.strip("0123456789.")) and any(
        part in value for part in (*parts, *wildcards)
    )
    return name.lower() in PLACES or value in parts or in_path or (name, value) in step.wildcards


def _places(jobs: Sequence[RecordedStep]) -> set[str]:
    """The parameters in which the jobs of one rule differ because each has its own well."""
    given = [dict(job.parameters) for job in jobs]
    varying = (name for name in given[0] if len({found.get(name) for found in given}) > 1)
    pairs = list(zip(jobs, given, strict=True))
    return {
        name for name in varying if all(_says_which(job, name, found.get(name, "")) for job, found in pairs)
    }


def group_jobs(steps: Sequence[RecordedStep]) -> list[JobGroup]:
    """The groups in the order of their first jobs. The same step on the same part again starts a new one."""
    kinds = defaultdict(list)
    for step in steps:
        kinds[step.kind].append(step)
    places = {kind: _places(jobs) for kind, jobs in kinds.items()}
    groups: dict[Hashable, JobGroup] = {}
    runs_of_job: dict[Hashable, dict[str, int]] = defaultdict(dict)
    for step in steps:
        shared = [(name, value) for name, value in step.parameters if name not in places[step.kind]]
        runs = runs_of_job[step.kind, *step.outputs[:1], *step.scopes, *step.wildcards, *step.parameters]
        repeat = runs.setdefault(history.run_of(step.raw), len(runs))
        groups.setdefault((step.kind, *shared, repeat), JobGroup([], shared)).runs.append(step)
    return list(groups.values())
