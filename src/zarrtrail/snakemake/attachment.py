"""What `include: zarrtrail.RULES` does to a workflow. Heavy imports wait until a job runs."""

import logging
import os
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from zarrtrail._paths import ASSETS
from zarrtrail.models.errors import InputError, ZarrtrailError, describe
from zarrtrail.models.outcome import Problem
from zarrtrail.snakemake import internals
from zarrtrail.snakemake.announcing import Dag, as_texts
from zarrtrail.snakemake.facts import Code, JobFacts
from zarrtrail.snakemake.internals import Job, Rule
from zarrtrail.snakemake.outputs import Patterns, RuleOutputs, home_of
from zarrtrail.snakemake.settings import Settings
from zarrtrail.steps.jobs import RULE
from zarrtrail.steps.ledger import Briefing, Ledger, Run
from zarrtrail.store import progress

if TYPE_CHECKING:
    from zarrtrail.snakemake.project import Workspace

logger = logging.getLogger(__name__)

_RULES = ASSETS / "rules"
_LAST_JOB = JobFacts("zarrtrail_report", {}, {}, (), {}, ())
_LATE = "it comes after the include, so it is not tracked. Move the include to the end of the Snakefile"
_CACHED = "its output came from Snakemake's cache, so it is not tracked. Run it without --cache to track it"
_FAILED = "a job failed or was stopped, so results are missing. Snakemake's log says why"
_BYPASSED = (
    "it ran untracked, because this Snakemake or executor does not call zarrtrail around its jobs. "
    "Install a supported Snakemake, or wire the rules of zarrtrail.MODULE explicitly"
)


def _is_users(rule: Rule) -> bool:
    return internals.has_action(rule) and Path(str(rule.snakefile)).parent != _RULES


def _problems(rules: Iterable[str], message: str) -> list[Problem]:
    return [Problem(path=RULE + rule, message=message) for rule in sorted(set(rules))]


class Attachment:
    """zarrtrail in one Snakemake process: the main one, or that of a job."""

    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        internals.check_version(workflow)
        internals.forward_warnings()
        self._workflow, self._tracked = workflow, {rule.name for rule in workflow.rules}
        try:
            self.settings = Settings.read(config.get("zarrtrail"), self._tracked)
        except InputError as error:
            internals.stop(str(error))
        self._ledger = Ledger(Path.cwd(), ".snakemake/zarrtrail")
        self._home = home_of(self.settings.results, self._patterns())
        self._snakefiles: dict[str, Code] = {}
        self._last: Rule | None = None
        # In the main process, once a job starts:
        self._run: Run | None = None
        self._jobs: dict[Job, JobFacts] = {}
        self._briefed: dict[str, tuple[JobFacts, Briefing]] = {}
        self._reported: list[Problem] = []
        self._dag, self._will_report = Dag([], self.settings, self._ledger.workdir), False
        self._hooks = internals.Hooks(workflow, self)

    def _patterns(self) -> Patterns:
        return {
            rule.name: internals.output_patterns(rule) for rule in self._workflow.rules if _is_users(rule)
        }

    def output(self, name: str) -> str:
        """A path in zarrtrail's own folder, spelled for a rule."""
        return os.path.normpath(os.path.join(self._home, name)).replace("{", "{{").replace("}", "}}")

    @cached_property
    def _workspace(self) -> "Workspace":
        from zarrtrail.snakemake.project import Workspace

        outputs = RuleOutputs(self._patterns(), self._ledger.workdir, self.settings.results)
        return Workspace(
            self.settings, self._ledger, self._home, outputs, internals.local_copies(self._workflow)[0]
        )

    def parsed(self) -> Rule | None:
        rules = list(filter(_is_users, self._workflow.rules))
        for rule in rules:
            self._hooks.around_jobs(rule, self._run_job)
        # Now, because a Snakefile may be edited while its jobs run.
        for location in set(map(internals.snakefile_of, rules)):
            self._snakefiles[location] = internals.read_snakefile(self._workflow, location)
        late = [rule.name for rule in rules if rule.name not in self._tracked]
        if late and internals.is_main_process(self._workflow):
            logger.warning(
                "rules after `include: zarrtrail.RULES` are not tracked: %s. "
                "Move the include to the end of the Snakefile.",
                ", ".join(late),
            )
        # In a workflow that is used as a module, our rule may have another name, or be left out.
        for rule in self._workflow.rules:
            self._last = rule if Path(str(rule.snakefile)) == _RULES / "zarrtrail.smk" else self._last
        return self._last

    def scheduled(self, jobs: list[Job], waiting: list[Job], undecided: bool) -> None:
        from zarrtrail.steps.survey import register_dependents, survey

        users = (job for job in jobs if _is_users(job.rule))
        self._jobs = {job: self._jobs.get(job) or internals.facts(job, early=True) for job in users}
        self._will_report = any(job.rule is self._last for job in jobs)
        readers = [self._jobs[job] for job in waiting if job in self._jobs]
        try:
            self._dag = dag = Dag(list(self._jobs.values()), self.settings, self._ledger.workdir)
            self._run = run = self._run or self._ledger.start_run()
            run.set_undecided(True)
            for problem in _problems({job.rule for job in readers} - self._tracked, _LATE):
                run.is_news(problem)  # it is in the log already
            space = self._workspace
            survey(space.notes, chain([space.results], dag.produced, space.outputs.existing()))
            if any(map(dag.modifies_foreign_store, readers)) and run.mark("searched"):
                # Anyone may have made a store that refers to raw data.
                register_dependents(space.notes, self._ledger.workdir)
            self._brief(run, {job.key: (job, briefing) for job, briefing in dag.briefings(readers)})
            run.set_undecided(undecided)
        except InputError as error:
            internals.stop(str(error))
        except (ZarrtrailError, OSError) as error:
            logger.warning(
                "cannot note which jobs read which stores, so stores stay full for longer: %s",
                describe(error),
            )

    def _brief(self, run: Run, waiting: dict[str, tuple[JobFacts, Briefing]]) -> None:
        """A checkpoint may change what a job reads, or leave the job out."""
        running = {self._jobs[job].key for job in self._hooks.unfinished() if job in self._jobs}
        for key, earlier in self._briefed.items():
            if key not in running and (key not in waiting or waiting[key][1] != earlier[1]):
                run.remove_reader(*earlier)
        for key, (job, briefing) in waiting.items():
            if key not in self._briefed or briefing != self._briefed[key][1]:
                run.brief(job, briefing)
        self._briefed = waiting

    def _untracked(self) -> list[Problem]:
        """A job that was tracked has removed its briefing."""
        left = self._run.unfinished() if self._run else set()
        ran = [(job, self._jobs[job]) for job in self._hooks.finished() if job in self._jobs]
        missed = [(job.rule, facts) for job, facts in ran if facts.key in left]
        return [
            *_problems((f.rule for _, f in ran if f.rule not in self._tracked and self._dag.named(f)), _LATE),
            *_problems(
                (f.rule for rule, f in missed if internals.is_cached(rule) and self._dag.named(f)), _CACHED
            ),
            *_problems((f.rule for rule, f in missed if not internals.is_cached(rule)), _BYPASSED),
        ]

    def _brief_last_job(self, run: Run, problems: list[Problem]) -> None:
        copies, are_kept = internals.local_copies(self._workflow)
        ran, left = [self._jobs[job] for job in self._hooks.finished() if job in self._jobs], run.unfinished()
        for job in (job for job in ran if job.key in left):
            run.remove_reader(job, run.briefing(job))
        uploaded = (file.remote for job in self._jobs.values() for file in job.outputs if file.remote)
        briefing = Briefing(
            produced=as_texts([*self._dag.produced, *map(self._ledger.resolve, uploaded)]),
            jobs=tuple(job.key for job in self._jobs.values()),
            doomed=as_texts([] if are_kept else [self._ledger.resolve(copies)]),
            unnamed=tuple(sorted({job.rule for job in ran if not self._dag.has_store_output(job)})),
            problems=tuple(problems),
        )
        run.brief(_LAST_JOB, briefing)

    def starting(self, jobs: list[Job]) -> None:
        if self._run and any(job.rule is self._last for job in jobs):
            self._reported = self._untracked()
            self._brief_last_job(self._run, self._reported)

    def ended(self, success: bool) -> None:
        from zarrtrail.snakemake.closing import report_failure
        from zarrtrail.snakemake.project import Project

        untracked = self._untracked() if self._run else []
        for problem in (problem for problem in untracked if problem not in self._reported):
            logger.warning("%s: %s", problem.path, problem.message)
        failed = [job.rule.name for job in self._hooks.unfinished() if job in self._jobs]
        if self._run and failed and self._will_report:
            self._brief_last_job(self._run, [*untracked, *_problems(failed, _FAILED)])
            report_failure(Project(self._workspace, _LAST_JOB, 1))
        self._ledger.end_run()
        if success and self._hooks.jobs_are_local() and any(p.message == _BYPASSED for p in untracked):
            internals.unrecognised(
                "it ran jobs without calling zarrtrail. Their outputs are intact, but have no history"
            )

    def _run_job(self, job: Job, arguments: dict[str, Any], action: Callable[[], None]) -> None:
        from zarrtrail.snakemake.job import TrackedJob
        from zarrtrail.snakemake.project import Project

        name, snakefile = job.rule.name, self._snakefiles[internals.snakefile_of(job.rule)]
        facts = internals.facts(job)
        with progress.as_lines(lambda line: internals.inform(f"rule {name}: {line}")), ExitStack() as held:
            try:
                project = Project(self._workspace, facts, arguments["threads"])
                execution = partial(internals.execution, job, arguments, snakefile)
                tracked = TrackedJob(project, execution, held, recorded=name in self._tracked)
            except (ZarrtrailError, OSError) as error:
                internals.stop(describe(error))
            if internals.will_repeat(job, arguments):
                action()
            else:
                tracked.run(action)

    def finish(self, targets: Iterable[str], output: Any, log: str, threads: int) -> None:
        """The action of the last rule."""
        from zarrtrail.snakemake.closing import close_run
        from zarrtrail.snakemake.project import Project

        project = Project(self._workspace, _LAST_JOB, threads)
        project.run.remove_job(_LAST_JOB)
        files = {name: Path(path) for name, path in output.items()}
        with progress.as_lines(internals.inform):
            close_run(project, list(map(self._ledger.resolve, targets)), files, Path(log))
