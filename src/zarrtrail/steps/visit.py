"""What zarrtrail knows about one run of a job, from before its step until after it."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path

from zarrtrail.files.volumes import FileInfo
from zarrtrail.models.errors import RefusedError
from zarrtrail.models.outcome import Outcome
from zarrtrail.models.provenance import COMMAND, CONFIG, Step
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.tree import Tree
from zarrtrail.provenance.earlier import Earlier, Writes
from zarrtrail.provenance.step_input import StepInput
from zarrtrail.provenance.upstream import Upstream
from zarrtrail.provenance.writing import StepWriter
from zarrtrail.steps.deferring import Deferred
from zarrtrail.steps.earlier_files import EarlierFiles
from zarrtrail.steps.examining import read_hierarchy, state_of
from zarrtrail.steps.job import Job, Use
from zarrtrail.steps.job_notes import RULE
from zarrtrail.steps.keeper import Keeper
from zarrtrail.steps.plain_files import read_plain_inputs, states_of_results
from zarrtrail.steps.project import Project
from zarrtrail.steps.remote_inputs import read_remote_inputs, with_etag
from zarrtrail.steps.roster import Presence
from zarrtrail.steps.scopes import Scope
from zarrtrail.steps.symlinks import is_free_of_links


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
    earlier: Earlier | None = None  # for a scope that may get the step
    item: StepInput | None = None  # the scope as one of the step's inputs

    @cached_property
    def _changed_files(self) -> Tree | None:
        """The store's files after the step. The listing of an unchanged scope is not kept, to save memory."""
        tree = Tree(self.use.scope.root)
        if self.earlier and self.earlier.has_leftovers:
            return tree
        state = state_of(self.use.scope, tree, without_flags=not self.counts_empty_files)
        return tree if state != self.state else None

    def has_changed(self) -> bool:
        """Whether the job has changed the scope, in this attempt or in one that failed."""
        return self._changed_files is not None

    @cached_property
    def reusable_listing(self) -> Tree | None:
        """The listing of a changed scope after the step, if it holds no symbolic link.

        The store that a link leads into may be restored next, and the listing would then be out of date.
        """
        tree = self._changed_files
        return tree if tree and is_free_of_links(tree, self.use.scope.node) else None

    @cached_property
    def writes(self) -> Writes | None:
        """What has become of the scope's images, labels and tables. Ask only after the step."""
        if not self.earlier:
            return None
        return self.earlier.compared_with(read_hierarchy(self.use.scope.root, self.reusable_listing))


@dataclass
class Visit:
    """One run of a job. Each stage of its course adds what it finds out."""

    job: Job
    keeper: Keeper
    in_use: set[Path] = field(default_factory=set)  # the pipeline's stores that the job holds in use
    presences: list[Presence] = field(default_factory=list)
    implied: list[StepInput] = field(default_factory=list)  # the inputs that are not identified beforehand
    watches: list[Watch] = field(default_factory=list)
    deferred: dict[StepInput, Deferred] = field(default_factory=dict)  # identified while the step runs
    step: Step | None = None
    results_read: dict[Path, FileInfo] = field(default_factory=dict)  # the plain ones, before the step
    etags: dict[str, str] = field(default_factory=dict)  # by the URI of each store that the engine fetched
    outputs_before: list[EarlierFiles] = field(default_factory=list)
    times: dict[str, datetime] = field(default_factory=dict)
    outcomes: dict[Path, Outcome] = field(default_factory=dict)  # of the stores that it made
    changed: set[Path] = field(default_factory=set)  # the stores that were there before, and differ now
    edited: set[Path] = field(default_factory=set)  # those of them in which it wrote pixels or tables
    is_in_a_history: bool = False  # of a store

    @property
    def project(self) -> Project:
        return self.keeper.project

    @property
    def subject(self) -> str:
        """What a problem is filed under if it concerns no one store."""
        return RULE + self.job.rule

    @cached_property
    def upstream(self) -> Upstream:
        return Upstream(self.project.logbook)

    @property
    def inputs(self) -> list[StepInput]:
        return self.upstream.stores

    def describe_step(self) -> None:
        """Put the job into the form of a step, with the checksums of its code and its plain inputs."""
        if not self.job.describe:
            return
        with self.keeper.problems.guarded(self.subject):
            step = self.job.describe()
            code = {reference.uri for reference in step.inputs}
            remote = read_remote_inputs(self.job, self.project, self.keeper.workers)
            self.inputs.extend(remote.stores)
            self.etags = remote.etags
            files = read_plain_inputs(self.job, self.project, self.upstream)
            data = [
                with_etag(file, remote.etags.get(str(file.uri))) for file in files if file.uri not in code
            ]
            self.step = step.model_copy(update={"inputs": (*data, *remote.others, *step.inputs)})
            logbook = self.project.logbook
            self.outputs_before = [
                EarlierFiles(output, output.logbook or logbook) for output in self.job.outputs
            ]
            self.results_read = states_of_results(self.job, self.upstream)

    def attempts_in(self, scope: Scope) -> str:
        """A key that is equal for the attempts of this job in one scope, while its step stays the same."""
        step = self.step.to_dict() if self.step else {}
        settings = [step.get(key) for key in ("name", "parameters", "snakemake:wildcards", COMMAND, CONFIG)]
        return json.dumps([self.project.logbook.relative(scope.path), settings], sort_keys=True)

    @cached_property
    def writer(self) -> StepWriter:
        if not self.step:
            raise RefusedError("the step could not be described, so it is not recorded")
        step = self.step.model_copy(update=self.times)
        return StepWriter(
            step, self.upstream, self.keeper.workers, embed_iscc=self.project.recording.embed_iscc
        )
