"""The run as a whole: what each step did and where, and the space that its results take."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from zarrtrail.provenance.effects import OTHER_LABELS
from zarrtrail.provenance.steps import RecordedStep
from zarrtrail.reports.canvas import label_name
from zarrtrail.reports.effects import CHANGES, OTHER_PIXELS, Jobs, fold, notable
from zarrtrail.reports.facts import StoreFacts

_MOST_BARS = 24
_VERBS = {"new": "made", "converted": "made", "rewritten": "made", "removed": "removed"}


def _made_a_lone_mask(step: RecordedStep) -> bool:
    """Whether a step wrote a new store with no image. Its mask is new, also if it was made from another."""
    return bool(step.effects and not step.effects.images and not step.works_in_place)


def _every_label(names: Collection[str], step: RecordedStep, facts: StoreFacts) -> list[str]:
    """The labels of a step. Its entry names only the first few, and the labels themselves know the rest."""
    if OTHER_LABELS not in names:
        return list(names)
    labels = (part for part in facts.parts if part.node.role == "label")
    own = [
        label_name(part.node, facts.root) for part in labels if any(maker is step for maker, _ in part.steps)
    ]
    return [*(name for name in names if name != OTHER_LABELS), *(own or [OTHER_LABELS])]


@dataclass(eq=False)
class Work:
    """What all jobs of one step did."""

    jobs: Jobs
    images: Counter[str] = field(default_factory=Counter)  # by effect
    labels: dict[str, dict[str, None]] = field(default_factory=dict)  # names, by "made", "changed", "removed"
    files: list[str] = field(default_factory=list)
    # By effect: a store's number and an image that show it. The store that was written may be gone.
    places: dict[str, list[tuple[int, str]]] = field(default_factory=dict)
    unknown: int = 0  # jobs that wrote a store, and do not say what they did to it

    @property
    def effects(self) -> list[str]:
        return notable(self.images) if self.images else []

    @property
    def changed_pixels(self) -> bool:
        return any(effect in self.images for effect in OTHER_PIXELS)

    def add(self, step: RecordedStep, number: int, facts: StoreFacts) -> None:
        """Count one job of the step. `facts` are of a store that has it in its history."""
        paths: dict[str, list[str]] = defaultdict(list)
        if step.effects:
            self.images.update(step.effects.images)
            paths |= step.effects.paths
            for effect, names in step.effects.labels.items():
                if effect != "unchanged":
                    verb = "made" if _made_a_lone_mask(step) else _VERBS.get(effect, "changed")
                    self.labels.setdefault(verb, {}).update(dict.fromkeys(_every_label(names, step, facts)))
        elif facts.makers == [step] and facts.compared:  # the step lists no effects
            self.images.update(facts.compared.values())
            for path, status in facts.compared.items():
                paths[status].append(path)
        else:
            self.unknown += 1
        for effect in paths.keys() & CHANGES:
            self.places.setdefault(effect, []).extend((number, path) for path in paths[effect])


def work_done(
    stores: Sequence[StoreFacts], order: Sequence[int], loose: Sequence[RecordedStep]
) -> list[Work]:
    """Each step of the histories, so also those whose stores are deleted. `order` has parents first."""
    held: dict[str, tuple[RecordedStep, int]] = {}
    for number in order:
        for step in stores[number].runs:
            held.setdefault(step.execution, (step, number))
    held |= {step.execution: (step, number) for number in order for step in stores[number].makers}
    holder = dict(held.values())
    found = []
    for jobs in fold([*holder, *(step for step in loose if step.execution not in held)]):
        work = Work(jobs)
        found.append(work)
        for step in jobs.runs:
            if step in holder:
                work.add(step, holder[step], stores[holder[step]])
        written = (output for step in jobs.runs for output in step.references("outputs"))
        work.files = list({posixpath.basename(o.place): None for o in written if not o.has_pixels})
    return found


class Bar(NamedTuple):
    """The bytes of the stores that one step wrote."""

    step: str
    stores: int
    before: int
    kept: int

    @property
    def saved(self) -> int:
        return max(0, self.before - self.kept)


def bars(stores: Sequence[StoreFacts]) -> list[Bar]:
    """One bar for each step, in the order of the stores. Past a readable number, the rest share one."""
    by_step = defaultdict(list)
    for facts in stores:
        by_step[facts.step].append(facts.outcome)
    groups = list(by_step.items())
    if len(groups) > _MOST_BARS:
        rest = groups[_MOST_BARS - 1 :]
        groups[_MOST_BARS - 1 :] = [(f"{len(rest):,} more steps", [o for _, group in rest for o in group])]
    return [
        Bar(
            step,
            len(group),
            sum(o.bytes_before for o in group),
            sum(o.bytes_after - o.bytes_linked for o in group),
        )
        for step, group in groups
    ]
