"""The course of one job, from before its step until after it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from zarrtrail.provenance import history
from zarrtrail.steps import entering, leaving
from zarrtrail.steps.job import Job
from zarrtrail.steps.keeper import Keeper
from zarrtrail.steps.problems import Problems
from zarrtrail.steps.project import Project
from zarrtrail.steps.visit import Visit
from zarrtrail.store.workers import Workers

# What a front end sets up around the step itself, once the job's stores are in use.
Stage = Callable[[Visit], AbstractContextManager[object]]


def carry_out(job: Job, project: Project, step: Callable[[], None], stage: Stage = nullcontext) -> Visit:
    """Run a job's step on ordinary stores, record it, and let the stores rest.

    It raises if the job cannot start safely, or if the step fails. Nothing that fails later raises: the
    results stay, full, and the visit's keeper has the problem.
    """
    problems = Problems(f" in {job.title}")
    visit = Visit(job, Keeper(project, Workers(job.threads, job.memory), problems))
    freed = []
    with ExitStack() as leases, ExitStack() as marks:
        entering.announce(visit, marks)
        marks.callback(leaving.write_waiting_steps, visit)
        entering.open_stores(visit, leases)
        entering.watch_scopes(visit)
        if job.uses or visit.in_use:  # else its input files are hashed only if a store appears
            visit.describe_step()

        try:
            with stage(visit), _timed(visit):
                step()
        finally:
            leaving.end_step(visit)

        with problems.guarded(visit.subject), leases, marks:
            freed = project.run.dismiss(job)
            leaving.record_work(visit, freed, leases)
    leaving.let_stores_rest(visit, freed)
    return visit


@contextmanager
def _timed(visit: Visit) -> Iterator[None]:
    visit.keeper.identifier.learn(node for item in visit.inputs for node in item.snapshot.nodes)
    started = history.now()
    yield
    visit.times = {"started": started, "ended": max(started, history.now())}
