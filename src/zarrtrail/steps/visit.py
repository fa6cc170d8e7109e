"""What zarrtrail knows about one run of a job, from before its step until after it."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path

from zarrtrail.models.errors import RefusedError
from zarrtrail.models.outcome import Outcome
from zarrtrail.models.provenance import Step
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.provenance.step_input import StepInput
from zarrtrail.provenance.writing import StepWriter
from zarrtrail.steps.examining import state_of
from zarrtrail.steps.job import Job, Use
from zarrtrail.steps.job_notes import RULE
from zarrtrail.steps.keeper import Keeper
from zarrtrail.steps.project import Project
from zarrtrail.steps.roster import Presence


@dataclass(frozen=True)
class Watch:
    """A scope as a job found it."""

    use: Use
    presence: Presence
    store: Hierarchy  # with the listings and documents from before the step
    state: str
    counts_empty_files: bool = False  # in the pipeline's own stores, those are flags
    makes_store: bool = False  # whatever is there afterwards is the job's work
    was_blank: bool = False  # the store held no node
    is_listed: bool = True  # by this job, and not by an earlier one of its rule
    is_identified: bool = True

    def has_changed(self) -> bool:
        return state_of(self.use.scope, without_flags=not self.counts_empty_files) != self.state


@dataclass
class Visit:
    """One run of a job. Each stage of its course adds what it finds out."""

    job: Job
    keeper: Keeper
    in_use: set[Path] = field(default_factory=set)  # the pipeline's stores that the job holds in use
    presences: list[Presence] = field(default_factory=list)
    watches: list[Watch] = field(default_factory=list)
    inputs: list[StepInput] = field(default_factory=list)
    step: Step | None = None
    times: dict[str, datetime] = field(default_factory=dict)
    outcomes: dict[Path, Outcome] = field(default_factory=dict)  # of the stores that it made
    changed: set[Path] = field(default_factory=set)  # the stores that were there before, and differ now
    is_in_a_history: bool = False

    @property
    def project(self) -> Project:
        return self.keeper.project

    @property
    def subject(self) -> str:
        """What a problem is filed under if it concerns no one store."""
        return RULE + self.job.rule

    def describe_step(self) -> None:
        if self.job.describe and not self.step:
            with self.keeper.problems.guarded(self.subject):
                self.step = self.job.describe()

    @cached_property
    def writer(self) -> StepWriter:
        if not self.step:
            raise RefusedError("the step could not be described, so it is not recorded")
        step = self.step.model_copy(update=self.times)
        return StepWriter(
            step, self.inputs, self.keeper.workers, embed_iscc=self.project.recording.embed_iscc
        )
