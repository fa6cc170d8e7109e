"""Calls back into zarrtrail at the moments that Snakemake has no public hook for. It patches private API."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from zarrtrail.snakemake.internals import (
    Job,
    Rule,
    Workflow,
    handler_facts,
    has_action,
    recognising,
    unrecognised,
)


class Listener(Protocol):
    """What `Hooks` calls. All but `parsed` are called in the main process of a real run alone."""

    def parsed(self) -> Rule | None:
        """Returns our last rule, if the workflow has it."""

    def planning(self) -> None:
        """Before Snakemake builds its DAG."""

    def scheduled(self, jobs: list[Job], waiting: list[Job], undecided: bool) -> None:
        """Before the first job, and whenever the DAG has changed. If `undecided`, it may change again."""

    def starting(self, jobs: list[Job]) -> None: ...

    def ended(self, success: bool) -> None: ...


class Hooks:
    @recognising()
    def __init__(self, workflow: Workflow, listener: Listener) -> None:
        self._workflow = workflow
        self._listener = listener
        self._running: dict[int, Job] = {}
        self._last: Rule | None = None
        self._is_parsed = False
        self.handlers = handler_facts([])
        # The original, so that of several includes (in a module and its user) the last one alone counts.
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
                _share_outputs(workflow.persistence, self._last)
                self._run_last(workflow.dag, self._last)

        def check_then_start(log: Any) -> None:
            if "register_running" not in vars(workflow.dag):
                unrecognised("it built its DAG without calling zarrtrail, so no job would be tracked")
            onstart(log)

        workflow._prepare_dag, workflow._onstart = prepare_dag, check_then_start

    def _is_executing(self) -> bool:
        """Whether this is the main process of a run or a dry run, and not of a listing or a cleanup."""
        return bool(self._workflow._executor_plugin is not None and self._workflow.is_main_process)

    def _parsed(self) -> None:
        def then_ended(handler: Callable[[Any], None], success: bool) -> Callable[[Any], None]:
            def handle(log: Any) -> None:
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
        workflow, postprocess, register_running = self._workflow, dag.postprocess, dag.register_running
        changed = True

        async def note_change(*args: Any, **kwargs: Any) -> None:
            nonlocal changed
            changed = True
            await postprocess(*args, **kwargs)

        def start(jobs: Iterable[Job]) -> None:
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

        dag.postprocess, dag.register_running = note_change, start

    def _tell_of_dag(self, dag: Any) -> None:
        started, needed = set(self._running.values()), list(dag.needrun_jobs())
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
            _follow_other_jobs(dag, last, is_wanted=is_wanted)

    def around_jobs(
        self, rule: Rule, track: Callable[[Job, dict[str, Any], Callable[[], None]], None]
    ) -> None:
        """`track` gets the job, the arguments of its action by name, and the action."""
        action = rule.run_func
        names = action.__code__.co_varnames[: action.__code__.co_argcount]

        @functools.wraps(action)
        def tracked(*values: Any) -> None:
            arguments = dict(zip(names, values, strict=False))
            if arguments["jobid"] not in self._running:
                unrecognised("it started a job without calling zarrtrail")
            track(self._running[arguments["jobid"]], arguments, lambda: action(*values))

        rule.run_func = tracked

    def finished(self) -> list[Job]:
        """The jobs that have succeeded in this run, if they would have left a trace in `.snakemake`."""
        workflow = self._workflow
        shared = "PERSISTENCE" in {usage.name for usage in workflow.storage_settings.shared_fs_usage}
        if self.submits_at_once() or not (shared or workflow.local_exec):
            return []
        return [job for job in self._running.values() if workflow.dag.finished(job)]

    def unfinished(self) -> list[Job]:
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


def _share_outputs(persistence: Any, last: Rule) -> None:
    """Exempt our reports from Snakemake's locks and marks, so that a second run can start."""
    locked, incomplete = persistence.all_outputfiles, persistence.incomplete
    shared = set(map(str, last.output))

    async def is_incomplete(job: Job) -> Any:
        return [] if job.rule is last else await incomplete(job)

    persistence.incomplete = is_incomplete
    persistence.all_outputfiles = lambda: (file for file in locked() if file not in shared)


def _follow_other_jobs(dag: Any, last: Rule, *, is_wanted: bool) -> None:
    """Unless it `is_wanted` for itself, the last rule's job is needed only if another job is."""
    update_needrun, is_ready, finish = dag.update_needrun, dag._ready, dag.finish
    set_until_jobs = dag.set_until_jobs

    def ours() -> list[Job]:
        return [job for job in dag.targetjobs if job.rule is last]

    def downstream_of_ours() -> set[Job]:
        """A rule of the user's may have our report as its input."""
        return set(dag.bfs(dag.depending, *ours()))

    def decide() -> None:
        after = downstream_of_ours()
        has_work = any(has_action(job.rule) and job not in after for job in (*dag._needrun, *dag._finished))
        for job in (job for job in ours() if not dag.finished(job)):
            if has_work:
                dag.reason(job).forced = dag.reason(job).forced or job not in dag._needrun
                dag._needrun.add(job)
                dag._n_until_ready[job] = 0
            elif not is_wanted and after == {job}:
                dag._needrun.discard(job)
        dag._len = len(dag._finished | dag._needrun)

    async def update_with_ours(*args: Any, **kwargs: Any) -> None:
        await update_needrun(*args, **kwargs)
        decide()

    def keep_ours_a_target() -> None:
        kept = ours()
        set_until_jobs()
        dag.targetjobs.update(kept)

    def is_ready_after_others(job: Job) -> bool:
        if job.rule is not last:
            return bool(is_ready(job))
        after = downstream_of_ours()
        return all(other in after for other in dag.needrun_jobs())

    async def finish_then_look(*args: Any, **kwargs: Any) -> bool:
        has_new_jobs = await finish(*args, **kwargs)
        is_ours_ready = dag.update_ready(
            [job for job in ours() if dag.needrun(job) and not dag.finished(job)]
        )
        return bool(has_new_jobs or is_ours_ready)

    dag.update_needrun, dag._ready, dag.finish = update_with_ours, is_ready_after_others, finish_then_look
    dag.set_until_jobs = keep_ours_a_target
