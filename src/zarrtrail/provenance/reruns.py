"""What a step has done to a scope that was there before, and which of its earlier runs that replaces."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from zarrtrail.files.documents import Json
from zarrtrail.identities.matching import Finding
from zarrtrail.ngff.parts import is_annotation, is_table
from zarrtrail.provenance import history
from zarrtrail.provenance.earlier import Fate, Writes
from zarrtrail.provenance.step_input import StepInput
from zarrtrail.provenance.steps import RecordedStep

_MAKING = ("new", "converted")


def _effects_on(part: str, entry: RecordedStep) -> set[str]:
    """What a step did to the part that holds its entry. An image also holds the steps on its labels."""
    if is_table(part):
        return {"new"}
    if not entry.effects:
        return set()
    own = entry.effects.labels if is_annotation(part) or not entry.effects.images else entry.effects.images
    return own.keys() - {"unchanged"}


def _wrote_only_annotations(run: RecordedStep) -> bool:
    if not (run.effects and run.works_in_place) or run.effects.images.keys() - {"unchanged"}:
        return False
    wrote_tables = any(found.name == "table" for found in run.references("outputs"))
    return wrote_tables or bool(run.effects.labels.keys() - {"unchanged", "removed"})


class Rerun:
    """One run of a step in a scope, beside the earlier runs of the same job. There may be none.

    `makes_store` says that the job is the store's maker, and does not just work in it. `inputs` are the
    other stores that it reads.
    """

    def __init__(self, step: Json, writes: Writes, inputs: Sequence[StepInput], *, makes_store: bool) -> None:
        self._job = RecordedStep(step).job
        self._writes = writes
        self._earlier = writes.earlier
        self._makes_store = makes_store
        self._inputs = inputs

    @cached_property
    def _runs_of_inputs(self) -> set[str]:
        """The runs that wrote the inputs. A failed attempt may have left copies of their steps here."""
        steps = (step for item in self._inputs for node in {".", item.top} for step in item.steps(node))
        return {history.run_of(step) for step in steps if history.is_own(step)}

    def _earlier_runs(self, node: str) -> list[RecordedStep]:
        ours = (step for step in self._earlier.steps(node) if history.RECORDED in step)
        own = (
            step for step in ours if history.is_own(step) and history.run_of(step) not in self._runs_of_inputs
        )
        # A maker starts the store over, so it may leave nothing of other jobs' work either.
        return [step for step in map(RecordedStep, own) if self._makes_store or step.job == self._job]

    def _made_it_before(self, part: str) -> bool:
        runs = self._earlier_runs(part)
        if is_table(part):
            first = next(filter(history.is_own, self._earlier.steps(part)), None)
            return any(run.raw is first for run in runs)
        return any(not _effects_on(part, run).isdisjoint(_MAKING) for run in runs)

    def is_made_anew(self, part: str) -> bool:
        """Whether nothing that was at a path before has gone into what is there now."""
        fate = self._writes.fates.get(part)
        if not fate:
            return part == self._earlier.top and not (self._earlier.had_top or self._writes.is_in_place)
        return fate is Fate.NEW or (
            fate is Fate.REWRITTEN and (self._makes_store or self._made_it_before(part))
        )

    def lost_steps(self, part: str) -> set[str]:
        """The runs that a label or table no longer comes from."""
        if not is_annotation(part):
            return set()
        if self.is_made_anew(part):
            return set(map(history.run_of, self._earlier.steps(part)))
        if self._writes.fates.get(part) is Fate.REWRITTEN:
            return {history.run_of(run.raw) for run in self._earlier_runs(part)}
        return set()

    def _as_its_maker(self, finding: Finding) -> Finding:
        """Correct a finding that compares a node with the inputs alone."""
        fate = self._writes.fates.get(finding.node.path)
        if finding.is_equal:
            return finding
        if finding.node.path in self._writes.moved:
            return Finding(finding.node, "changed", keeps_values=True)
        if fate is Fate.UNTOUCHED:
            return Finding(
                finding.node, "inherited" if finding.node.identity.role == "label" else "unchanged"
            )
        return replace(finding, status="changed") if fate is Fate.EDITED else finding

    def _as_its_editor(self, finding: Finding) -> Finding:
        """Correct a finding that compares a node with itself as it was."""
        path = finding.node.path
        is_label = finding.node.identity.role == "label"
        if self.is_made_anew(path):
            return Finding(finding.node, "new")
        if not finding.is_equal:
            return finding
        if self._earlier.is_leftover(path) and not is_label:
            return Finding(finding.node, "changed")
        # An image that is saved again with the same pixels stays the work of the steps that made it.
        is_rewritten = self._writes.fates.get(path) is Fate.REWRITTEN
        if is_rewritten and (is_label or not self._earlier.steps(path)):
            return replace(finding, status="changed")
        return finding

    def judge(self, findings: Sequence[Finding]) -> list[Finding]:
        """Correct what the identities say by what the files show."""
        return list(map(self._as_its_maker if self._makes_store else self._as_its_editor, findings))

    @cached_property
    def _remains(self) -> dict[str, bool]:
        """For each earlier run that wrote a part, whether some of its work is left."""
        remains: dict[str, bool] = defaultdict(bool)
        for part, fate in self._writes.fates.items():
            is_gone = fate is Fate.REMOVED or self.is_made_anew(part)
            is_gone |= fate is Fate.REWRITTEN and is_annotation(part)
            for run in self._earlier_runs(part):
                if _effects_on(part, run):
                    remains[run.raw[history.RECORDED]] |= not is_gone
        return remains

    def replaced_runs(self, tops: Sequence[str]) -> list[str]:
        """When the earlier runs were recorded of which nothing is left. `tops` are all the job's scopes."""
        found = []
        for run in (*self._earlier_runs("."), *self._earlier_runs(self._earlier.top)):
            time = run.raw[history.RECORDED]
            was_here = set(run.scopes or ["."]) <= set(tops) and self._earlier.top in (run.scopes or ["."])
            # The engine deletes an output before its job runs again.
            was_deleted = was_here and bool(run.scopes) and not self._earlier.had_top
            is_remade = self._makes_store and not self._writes.is_in_place
            # If no part holds its step, its labels were deleted, as by hand or by a failed attempt.
            is_gone = was_deleted or is_remade or _wrote_only_annotations(run)
            something_remains = self._remains.get(time, not is_gone)
            if (was_here or self._makes_store) and not something_remains:
                found.append(time)
        return list(dict.fromkeys(found))

    def remains_of(self, time: str) -> bool:
        return self._remains.get(time, False)
