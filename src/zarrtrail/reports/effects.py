"""What steps did to images and labels, in the report's words."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from zarrtrail.provenance.steps import RecordedStep, Rows

# By the histories' names for them, and from the one that matters most.
WORDS = {
    "changed-values": "pixel values changed",
    "changed": "changed",  # a comparison by `normalize`, which does not say in what
    "new": "new pixels",
    "changed-geometry": "geometry changed",
    "removed": "images removed",
    "rewritten": "written again",
    "converted": "converted losslessly",
    "unchanged": "unchanged",
    "unknown": "not compared",
}
OTHER_PIXELS = ("changed-values", "changed", "new")
CHANGES = (*OTHER_PIXELS, "changed-geometry", "removed")


def notable(effects: Iterable[str]) -> list[str]:
    """The effects in order. "Unchanged" stands only where nothing else happened."""
    found = set(effects)
    happened = [effect for effect in WORDS if effect in found - {"unchanged", "unknown"}]
    if happened:
        return happened
    return ["unchanged" if found == {"unchanged"} else "unknown"]


def _common(lists: list[Rows]) -> Rows:
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for rows in lists:
        for name, value in rows:
            values[name][value] = None
    return [(name, _varying(list(found))) for name, found in values.items()]


def _varying(values: list[str]) -> str:
    return values[0] if len(values) == 1 else f"({len(values):,} values, such as {min(values)})"


@dataclass(eq=False)
class Jobs:
    """Runs of one step that the page shows as one, such as a rule's jobs for each well."""

    runs: list[RecordedStep] = field(default_factory=list)

    @property
    def differ_in_parameters(self) -> bool:
        return any(run.parameters != self.runs[0].parameters for run in self.runs[1:])

    @cached_property
    def rows(self) -> tuple[Rows, Rows, Rows]:
        """Details, parameters and inputs."""
        if len(self.runs) == 1:
            return self.runs[0].details, self.runs[0].parameters, self.runs[0].read
        return _common([r.details for r in self.runs]), _common([r.parameters for r in self.runs]), []


def fold(steps: Iterable[RecordedStep], apart: Collection[str] = ()) -> list[Jobs]:
    """The jobs of each rule together, in the order of their first runs, but for the executions in `apart`."""
    found: dict[Hashable, Jobs] = defaultdict(Jobs)
    for step in steps:
        found[step if apart and step.execution in apart else step.kind].runs.append(step)
    return list(found.values())
