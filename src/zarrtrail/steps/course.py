"""The course of one job, from before its step until after it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from zarrtrail.files.workers import Workers
from zarrtrail.provenance import history
from zarrtrail.steps import entering, leaving
from zarrtrail.steps.deferring import hashing_beside_the_step
from zarrtrail.steps.job import Job
from zarrtrail.steps.keeper import Keeper
from zarrtrail.steps.plain_files import note_logs
from zarrtrail.steps.problems import Problems
from zarrtrail.steps.project import Project
from zarrtrail.steps.visit import Visit

# What a front end sets up around the step itself, once the job's stores are in use.
Stage = Callable[[Visit], AbstractContextManager[object]]


@contextmanager
def carrying_out(job: Job, project: Project, stage: Stage = nullcontext) -> Iterator[Visit]:
    """Have the step inside this block run on ordinary stores, record it, and let the stores rest.

    It raises if the job cannot start safely, or if the step fails. Nothing that fails later raises: the
    results stay, full, and the visit's keeper has the problem.
    """
    problems = Problems(f" in {job.title}")
    visit = Visit(job, Keeper(project, Workers(job.threads, job.memory), problems))
    done_for_rule = []
    with ExitStack() as leases, ExitStack() as marks:
        # 1. Tell other jobs where this one works, so that none edits the same documents meanwhile.
        entering.announce(visit, marks)
        marks.callback(leaving.write_waiting_steps, visit)

        # 2. Make each store that it names full, private and writable. The leases keep them so.
        entering.open_stores(visit, leases)

        # 3. Note its code, and the files, identities and histories of its inputs.
        visit.describe_step()
        entering.watch_scopes(visit)
        with problems.guarded(visit.subject):
            note_logs(project.logbook, job)

        # 4. Run the user's step. Large raw data is identified meanwhile, as far as that gets.
        try:
            with stage(visit), hashing_beside_the_step(list(visit.deferred.values())), _timed(visit):
                yield visit
        except BaseException:
            leaving.note_failed_attempt(visit)
            raise
        finally:
            leaving.end_step(visit)

        # 5. Write the step into what it made or changed, and plan the form of each new store.
        # Leaving this block removes the job's marks and writes the waiting steps, and then ends the leases.
        with problems.guarded(visit.subject), leases, marks:
            entering.finish_identifying(visit)
            done_for_rule = project.run.dismiss(job)
            leaving.record_work(visit, done_for_rule, leases)

    # 6. Link or drop the unchanged arrays of each store that no job needs any more.
    leaving.let_stores_rest(visit, done_for_rule)


@contextmanager
def _timed(visit: Visit) -> Iterator[None]:
    started = history.now()
    yield
    visit.times = {"started": started, "ended": max(started, history.now())}
