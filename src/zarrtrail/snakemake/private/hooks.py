"""Calls back into zarrtrail at the moments that Snakemake has no public hook for. It patches private API."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from zarrtrail.snakemake.facts import texts_in
from zarrtrail.snakemake.private.jobs import handler_facts
from zarrtrail.snakemake.private.last_rule import follow_other_jobs, share_outputs
from zarrtrail.snakemake.private.versions import (
    Rule,
    SnakemakeJob,
    Workflow,
    recognising,
    unrecognised,
)


class Listener(Protocol):
    """What `Hooks` calls. All but `parsed` are called in the main process of a real run alone."""

    def parsed(self) -> Rule | None:
        """When all rules are known. Returns zarrtrail's own rule, if the workflow has it."""

    def planning(self) -> None:
        """Before Snakemake builds its DAG."""

    def scheduled(self, jobs: list[SnakemakeJob], waiting: list[SnakemakeJob], undecided: bool) -> None:
        """Before the first job, and whenever the DAG has changed. If `undecided`, it may change again."""

    def starting(self, jobs: list[SnakemakeJob]) -> None:
        """Before these jobs are started or submitted."""

    def ended(self, success: bool) -> None:
        """After the last job, and after the workflow's own handler."""


class Hooks:
    """The patches of one workflow, and what they have seen of its jobs."""

    def __init__(self, workflow: Workflow, listener: Listener) -> None:
        self._workflow = workflow
        self.log_files: tuple[str, ...] = ()  # Snakemake's own, once the run has ended
        self._listener = listener
        self._running: dict[int, SnakemakeJob] = {}
        self._last: Rule | None = None
        self._is_parsed = False
        self.handlers = handler_facts([])  # `onsuccess` and `onerror`, once the workflow is parsed

    @recognising()
    def install(self) -> None:
        """Patch the workflow. The other patches follow when Snakemake builds its DAG."""
        workflow, listener = self._workflow, self._listener
        # A module and its user may both have the include. Wrapping the original lets the last one count.
        prepare = functools.partial(type(workflow)._prepare_dag, workflow)
        onstart = workflow._onstart

        @recognising()
        def prepare_dag(*args: Any, **kwargs: Any) -> None:
            if not self._is_parsed:
                self._is_parsed = True
                self._parsed()
            if self._is_executing() and not (workflow.dryrun or workflow.touch):
                listener.planning()
            prepare(*args, **kwargs)
            self._watch(workflow.dag)
            if self._last:
                share_outputs(workflow.persistence, self._last)
                self._run_last(workflow.dag, self._last)

        def check_then_start(log: Any) -> None:
            if "register_running" not in vars(workflow.dag):
                unrecognised("it built its DAG without calling zarrtrail, so no job would be tracked")
            onstart(log)

        workflow._prepare_dag = prepare_dag
        workflow._onstart = check_then_start

    def _is_executing(self) -> bool:
        """Whether this is the main process of a run or a dry run, and not of a listing or a cleanup."""
        return bool(self._workflow._executor_plugin is not None and self._workflow.is_main_process)

    def _parsed(self) -> None:
        def then_ended(handler: Callable[[Any], None], success: bool) -> Callable[[Any], None]:
            def handle(log: Any) -> None:
                self.log_files = tuple(texts_in(log))  # one path in Snakemake 8, and a list in 9
                handler(log)
                if self._running and self._workflow.is_main_process:
                    self._listener.ended(success)

            return handle

        workflow = self._workflow
        self.handlers = handler_facts([workflow._onsuccess, workflow._onerror])
        workflow._onsuccess = then_ended(workflow._onsuccess, True)
        workflow._onerror = then_ended(workflow._onerror, False)
        self._last = self._listener.parsed()
        if self._last:
            # Snakemake starts itself again for a `run:` block, which fails if its own path has a space. A
            # rule that names a command runs in a thread instead. The command is only shown.
            self._last.shellcmd = "# zarrtrail gives each store its form, and writes its reports"

    def _watch(self, dag: Any) -> None:
        workflow = self._workflow
        postprocess = dag.postprocess
        register_running = dag.register_running
        changed = True

        async def note_change(*args: Any, **kwargs: Any) -> None:
            nonlocal changed
            changed = True
            await postprocess(*args, **kwargs)

        def start(jobs: Iterable[SnakemakeJob]) -> None:
            nonlocal changed
            if not (workflow.dryrun or workflow.touch):
                single = [job for given in jobs for job in (given if given.is_group() else [given])]
                if changed and workflow.is_main_process:
                    changed = False
                    self._tell_of_dag(dag)
                if workflow.is_main_process:
                    self._listener.starting(single)
                self._running |= {dag.jobid(job): job for job in single}
            register_running(jobs)

        dag.postprocess = note_change
        dag.register_running = start

    def _tell_of_dag(self, dag: Any) -> None:
        started = set(self._running.values())
        needed = list(dag.needrun_jobs())
        waiting = [job for job in needed if job not in started]
        undecided = any(job.is_checkpoint or job.has_queue_input() for job in needed)
        self._listener.scheduled(list(dag.jobs), waiting, undecided)

    def _run_last(self, dag: Any, last: Rule) -> None:
        """Make our rule a target that runs after all other jobs, and whenever one of them does.

        It has no inputs, so no function of the user's is called for it, and their rules stay as they are.
        """
        workflow = self._workflow
        settings = workflow.dag_settings
        if not workflow.is_main_process or settings.target_jobs or self.submits_at_once():
            return
        only_a_part = settings.batch and not settings.batch.is_final
        is_default = not settings.targets or workflow.default_target in settings.targets
        is_wanted = (is_default and not only_a_part) or last in dag.targetrules
        is_wanted |= not set(map(str, last.output)).isdisjoint(map(str, dag.targetfiles))
        if is_wanted or (self._is_executing() and not workflow.touch):
            # It comes last, so that a missing file is blamed on the user's own target.
            others = (rule for rule in dag.targetrules if rule is not last)
            dag.targetrules = dict.fromkeys([*others, last]).keys()
            follow_other_jobs(dag, last, is_wanted=is_wanted)

    def around_jobs(
        self, rule: Rule, track: Callable[[SnakemakeJob, dict[str, Any], Callable[[], None]], None]
    ) -> None:
        """Have `track` run each job of a rule. It gets the job, its action's arguments, and the action."""
        action = rule.run_func
        names = action.__code__.co_varnames[: action.__code__.co_argcount]

        @functools.wraps(action)
        def tracked(*values: Any) -> None:
            arguments = dict(zip(names, values, strict=False))
            if arguments["jobid"] not in self._running:
                unrecognised("it started a job without calling zarrtrail")
            track(self._running[arguments["jobid"]], arguments, lambda: action(*values))

        rule.run_func = tracked

    def finished(self) -> list[SnakemakeJob]:
        """The jobs that have succeeded in this run, if they would have left a trace in `.snakemake`."""
        workflow = self._workflow
        shared = "PERSISTENCE" in {usage.name for usage in workflow.storage_settings.shared_fs_usage}
        if self.submits_at_once() or not (shared or workflow.local_exec):
            return []
        return [job for job in self._running.values() if workflow.dag.finished(job)]

    def unfinished(self) -> list[SnakemakeJob]:
        """The jobs that have started and not succeeded. At the end of a run, they have failed."""
        return [job for job in self._running.values() if not self._workflow.dag.finished(job)]

    def targets(self) -> list[str]:
        """The files that the run was asked for."""
        jobs = (job for job in self._workflow.dag.targetjobs if job.rule is not self._last)
        return [str(file) for job in jobs for file in (job.output or job.input)]

    def jobs_are_local(self) -> bool:
        return bool(self._workflow.local_exec)

    def submits_at_once(self) -> bool:
        """Whether Snakemake submits all jobs and ends, leaving their order to the cluster."""
        settings = self._workflow.remote_execution_settings
        return bool(settings and settings.immediate_submit)
