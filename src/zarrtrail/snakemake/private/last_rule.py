"""Patches that make zarrtrail's own rule run after all other jobs."""

from typing import Any

from zarrtrail.snakemake.private.versions import Rule, SnakemakeJob, has_action


def share_outputs(persistence: Any, last: Rule) -> None:
    """Exempt our reports from Snakemake's locks and marks, so that a second run can start."""
    locked, incomplete = persistence.all_outputfiles, persistence.incomplete
    shared = set(map(str, last.output))

    async def is_incomplete(job: SnakemakeJob) -> Any:
        return [] if job.rule is last else await incomplete(job)

    persistence.incomplete = is_incomplete
    persistence.all_outputfiles = lambda: (file for file in locked() if file not in shared)


def follow_other_jobs(dag: Any, last: Rule, *, is_wanted: bool) -> None:
    """Make our rule wait for all other jobs. Unless it `is_wanted`, it runs only if one of them does."""
    update_needrun = dag.update_needrun
    is_ready = dag._ready
    finish = dag.finish
    set_until_jobs = dag.set_until_jobs

    def ours() -> list[SnakemakeJob]:
        return [job for job in dag.targetjobs if job.rule is last]

    def downstream_of_ours() -> set[SnakemakeJob]:
        """Our job, and the user's jobs that have our report as an input."""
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

    def is_ready_after_others(job: SnakemakeJob) -> bool:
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

    dag.update_needrun = update_with_ours
    dag._ready = is_ready_after_others
    dag.finish = finish_then_look
    dag.set_until_jobs = keep_ours_a_target
