"""zarrtrail's part in the main process of a run: it briefs the jobs, and sees which were not tracked."""

import logging
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from zarrtrail.files.paths import is_in_any
from zarrtrail.files.workers import Workers
from zarrtrail.models.errors import InputError, ZarrtrailError, describe
from zarrtrail.models.outcome import Problem
from zarrtrail.provenance.secrets import mask_text
from zarrtrail.snakemake.before_dag import restore_for_planning, stores_to_restore
from zarrtrail.snakemake.briefings import CLOSING_JOB, Dag, as_texts
from zarrtrail.snakemake.facts import JobFacts, WorkflowFacts
from zarrtrail.snakemake.keeping_code import keep_workflow
from zarrtrail.snakemake.places import Places
from zarrtrail.snakemake.private.hooks import Hooks
from zarrtrail.snakemake.private.jobs import facts_of
from zarrtrail.snakemake.private.rules import is_cached
from zarrtrail.snakemake.private.versions import SnakemakeJob, unrecognised
from zarrtrail.snakemake.upgrading import protect_dependents, survey_once, warn_of_unprotected
from zarrtrail.snakemake.workspace import Workspace
from zarrtrail.steps.briefing import Briefing, Closing
from zarrtrail.steps.job_notes import RULE, FailedJob
from zarrtrail.steps.keeper import Keeper
from zarrtrail.steps.problems import Problems
from zarrtrail.steps.runs import Run

logger = logging.getLogger(__name__)

_NOTED_INPUTS = 8  # of a failed job, to place it in the lineage
_LATE = "it comes after the include, so it is not tracked. Move the include to the end of the Snakefile"
_CACHED = "its output came from Snakemake's cache, so it is not tracked. Run it without --cache to track it"
_UNSHARED = (
    "the jobs share no file system for {}, so this report shows only what lies on its own node. Results "
    "elsewhere, the steps of plain files and the problems of other jobs may be missing from it. Each store "
    "holds its history; run `zarrtrail report` where the results are"
)
_BYPASSED = (
    "it ran untracked, because this Snakemake or executor does not call zarrtrail around its jobs. "
    "Install a supported Snakemake, or wire the rules of zarrtrail.MODULE explicitly"
)


def _problems(rules: Iterable[str], message: str) -> list[Problem]:
    return [Problem(path=RULE + rule, message=message) for rule in sorted(set(rules))]


class Conductor:
    """Starts, briefs and ends one run. `tracked` are the names of the rules above the include."""

    def __init__(
        self, workspace: Workspace, hooks: Hooks, tracked: Collection[str], *, keeps_local_copies: bool
    ) -> None:
        self._workspace = workspace
        self._hooks = hooks
        self._tracked = tracked
        self._keeps_local_copies = keeps_local_copies
        self._run: Run | None = None
        self._jobs: dict[SnakemakeJob, JobFacts] = {}
        self._places = Places([], workspace.settings, workspace.workdir.path)
        self._briefed: dict[str, tuple[JobFacts, Briefing]] = {}
        self._reported: list[Problem] = []
        self._will_report = False

    def _keeper(self) -> Keeper:
        """A keeper for the main process. The first call starts the run."""
        self._run = self._run or self._workspace.runs.start()
        project = self._workspace.project(
            self._run, as_texts(self._places.made), as_texts(self._places.edited)
        )
        return Keeper(project, Workers(1), Problems())

    def before_planning(self) -> None:
        problems = Problems()
        with problems.guarded(self._workspace.ledger.home):
            warn_of_unprotected(self._workspace)
            stores = stores_to_restore(self._workspace)
            if stores:
                keeper = self._keeper()
                restore_for_planning(keeper, stores)
                problems += keeper.problems
        for problem in problems:
            logger.warning("%s: %s", self._workspace.workdir.shown(problem.path), problem.message)

    def announce(
        self, jobs: list[SnakemakeJob], waiting: list[SnakemakeJob], *, undecided: bool, will_report: bool
    ) -> None:
        """Brief the waiting jobs. Raises if the settings are wrong, or if no job can start safely."""
        workspace = self._workspace
        self._will_report = will_report
        self._jobs = {job: self._jobs.get(job) or facts_of(job, early=True) for job in jobs}
        every_job = list(self._jobs.values())
        readers = [self._jobs[job] for job in waiting if job in self._jobs]
        self._places = Places(every_job, workspace.settings, workspace.workdir.path)
        self._refuse_writes_to_stable_places()
        try:
            keeper = self._keeper()
            run = keeper.project.run
            run.set_undecided(True)
            for problem in _problems({job.rule for job in readers}.difference(self._tracked), _LATE):
                run.is_news(problem)  # it is in the log already
            workspace.leave_signpost()
            survey_once(workspace, keeper, self._places.made | self._places.edited)
            dag = Dag(every_job, readers, self._places)
            saves_space = workspace.settings.saves_space
            if saves_space:
                for place, demands in dag.demands(workspace.patterns.rules, self._hooks.handlers).items():
                    run.set_demands(place, demands)
            self._brief(
                run, {job.key: (job, briefing) for job, briefing in dag.briefings(saves_space=saves_space)}
            )
            run.set_undecided(undecided)
        except InputError:
            raise
        except (ZarrtrailError, OSError) as error:
            logger.warning(
                "cannot note which jobs use which stores, so stores stay full for longer: %s", describe(error)
            )
            return
        self._protect_what_rests_on_raw_data(keeper, readers)

    def keep_workflow(self, workflow: WorkflowFacts) -> None:
        workspace = self._workspace
        problems = Problems()
        with problems.guarded(workspace.logbook.folder):
            keep_workflow(
                workflow, workspace.workdir.path, workspace.logbook, workspace.patterns.is_an_output
            )
        for problem in problems:
            logger.warning("the workflow's files could not be kept for an export: %s", problem.message)

    def _refuse_writes_to_stable_places(self) -> None:
        settings, places = self._workspace.settings, self._places
        for stable in self._workspace.keeping.stable:
            for path in places.outputs.values():
                if path.is_relative_to(stable) and self._workspace.keeping.is_called_stable(path):
                    raise InputError(settings.not_stable(stable, f"the output {path}"))
            for path in places.declared:
                if path.is_relative_to(stable) or stable.is_relative_to(path):
                    raise InputError(settings.not_stable(stable, f"{path}, which a rule modifies in place"))

    def _protect_what_rests_on_raw_data(self, keeper: Keeper, waiting: list[JobFacts]) -> None:
        places = self._places
        declared = (
            places.place_of(places.resolve(path)) for job in waiting for path in places.modified_by(job)
        )
        raw = {place for place in declared if place and not is_in_any(place, places.made)}
        raw = {place for place in raw if not self._workspace.made_earlier(place)}
        if raw and keeper.project.run.mark("protected", *sorted(raw)):
            protect_dependents(self._workspace, keeper, raw)

    def _brief(self, run: Run, waiting: dict[str, tuple[JobFacts, Briefing]]) -> None:
        """Bring the briefings up to date. A checkpoint may change what a job names, or leave it out."""
        running = {self._jobs[job].key for job in self._hooks.unfinished() if job in self._jobs}
        for key, (job, briefing) in self._briefed.items():
            if key not in running and (key not in waiting or waiting[key][1] != briefing):
                run.dismiss(job)
        for key, (job, briefing) in waiting.items():
            if key not in self._briefed or briefing != self._briefed[key][1]:
                run.brief(job, briefing)
        self._briefed = waiting

    def _finished(self) -> list[tuple[SnakemakeJob, JobFacts]]:
        return [(job, self._jobs[job]) for job in self._hooks.finished() if job in self._jobs]

    def _untracked(self, run: Run) -> list[Problem]:
        """A problem for each rule whose jobs finished untracked. A tracked job removes its briefing."""
        left = run.unfinished()
        named = self._places.named
        late = (
            facts.rule for _, facts in self._finished() if facts.rule not in self._tracked and named(facts)
        )
        missed = [(is_cached(job.rule), facts) for job, facts in self._finished() if facts.key in left]
        return [
            *_problems(late, _LATE),
            *_problems((facts.rule for is_cached, facts in missed if is_cached and named(facts)), _CACHED),
            *_problems((facts.rule for is_cached, facts in missed if not is_cached), _BYPASSED),
        ]

    def _closing(self, problems: list[Problem]) -> Closing:
        workspace, places = self._workspace, self._places
        uploaded = (file.remote for job in self._jobs.values() for file in job.outputs if file.remote)
        without_store = (
            facts.rule
            for _, facts in self._finished()
            if not any(places.place_of(places.outputs[file.path]) for file in facts.outputs)
        )
        return Closing(
            made=as_texts([*places.made, *map(workspace.workdir.resolve, uploaded)]),
            edited=as_texts(places.edited),
            targets=as_texts(map(workspace.workdir.resolve, self._hooks.targets())),
            jobs=tuple(job.key for job in self._jobs.values()),
            deleted_afterwards=as_texts([] if self._keeps_local_copies else [workspace.copies]),
            rules_without_stores=tuple(sorted(set(without_store))),
            problems=tuple(problems),
        )

    def brief_closing_job(self) -> None:
        if self._run:
            self._reported = self._untracked(self._run)
            for _, facts in self._finished():
                self._run.dismiss(facts)
            self._run.dismiss(CLOSING_JOB)
            self._run.brief(CLOSING_JOB, Briefing())
            self._run.set_closing(self._closing(self._reported))

    def _note_failures(self, jobs: list[JobFacts]) -> None:
        """Note the failures for all reports until the jobs run again. A killed job can note nothing."""
        problems = Problems()
        for job in jobs:
            failure = FailedJob(
                rule=job.rule,
                sample=mask_text(", ".join(f"{name}={value}" for name, value in job.wildcards.items())),
                logs=tuple(log for log in job.logs if os.path.exists(log)) or self._hooks.log_files,
                inputs=tuple(file.path for file in job.inputs[:_NOTED_INPUTS]),
                outputs=tuple(file.path for file in job.outputs),
            )
            with problems.guarded(job.rule):
                self._workspace.ledger.set_failed(job, failure)
        for problem in problems:
            logger.warning("rule %s: %s", problem.path, problem.message)

    def end(self, success: bool) -> None:
        from zarrtrail.snakemake.closing import report_failure  # slow to import, and seldom needed here

        untracked = [*self._reported, *self._untracked(self._run)] if self._run else []
        for problem in (problem for problem in untracked if problem not in self._reported):
            logger.warning("%s: %s", problem.path, problem.message)
        failed = [self._jobs[job] for job in self._hooks.unfinished() if job in self._jobs]
        self._note_failures(failed)
        if self._run and failed and self._will_report:
            closing = self._closing(untracked)
            is_login_node = not self._hooks.jobs_are_local()
            report_failure(self._workspace, self._keeper(), closing, is_login_node=is_login_node)
        self._workspace.runs.end(jobs_are_left=self._hooks.submits_at_once())
        if (
            success
            and self._hooks.jobs_are_local()
            and any(found.message == _BYPASSED for found in untracked)
        ):
            unrecognised(
                "it ran jobs without calling zarrtrail. Their outputs are intact, but have no history"
            )


def close(
    workspace: Workspace, files: dict[str, Path], log: Path, workers: Workers, unshared: Sequence[str]
) -> None:
    """Do the work of the closing job, in whichever process that runs.

    `unshared` says which of the workflow's files the jobs do not see at the same paths.
    """
    from zarrtrail.snakemake.closing import close_run

    run = workspace.runs.of(CLOSING_JOB, is_closing=True)
    closing = run.closing() or Closing()
    run.dismiss(CLOSING_JOB)
    project = workspace.project(run, closing.made, closing.edited)
    keeper = Keeper(project, workers, Problems(f" in rule {CLOSING_JOB.rule}"))
    if unshared:
        keeper.problems.add(RULE + CLOSING_JOB.rule, _UNSHARED.format(" or ".join(unshared)))
    close_run(workspace, keeper, closing, files, log)
