"""One job of a user's rule, put into the terms that `steps` works with."""

import logging
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

from zarrtrail.files.paths import real_up_to_last_name
from zarrtrail.models.errors import RefusedError, ZarrtrailError
from zarrtrail.models.provenance import Step
from zarrtrail.ngff.finder import is_shallow, is_store
from zarrtrail.snakemake.describing import step_of
from zarrtrail.snakemake.facts import Execution, JobFacts, JobFile
from zarrtrail.snakemake.places import Places
from zarrtrail.snakemake.scoping import Scoping, remote_of
from zarrtrail.snakemake.shadow import refresh_shadow
from zarrtrail.snakemake.workspace import Workspace
from zarrtrail.steps.briefing import Briefing
from zarrtrail.steps.course import carrying_out
from zarrtrail.steps.job import Job, Output
from zarrtrail.steps.project import Project
from zarrtrail.steps.visit import Visit

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Call:
    """One call of a rule's action."""

    facts: JobFacts
    action: Callable[[], None]
    execution: Callable[[], Execution] | None  # None if the job is not to be recorded
    threads: int
    memory: int | None
    shadow_depth: str | None
    folder: Path  # the one that the action runs in, which is its shadow folder if it has one
    will_repeat: bool


class _Repeating(BaseException):
    """Leaves a job's course after its step, because `benchmark: repeat()` will run that again."""


def run_tracked(call: Call, workspace: Workspace, stop: Callable[[Exception], NoReturn]) -> None:
    """Run a job. `stop` gets the error if the job cannot start safely."""
    has_started = False

    @contextmanager
    def stage(visit: Visit) -> Iterator[None]:
        nonlocal has_started
        if call.shadow_depth:
            inputs = [file.path for file in call.facts.inputs]
            refresh_shadow(
                call.folder, call.shadow_depth, workspace.workdir.path, inputs, _opened_stores(visit)
            )
        has_started = True
        yield
        if call.will_repeat:
            raise _Repeating

    try:
        job, project = _as_job(call, workspace)
        with suppress(_Repeating):
            with carrying_out(job, project, stage) as visit:
                call.action()
            _leave_notes(visit, call.facts)
    except (ZarrtrailError, OSError) as error:
        if has_started:
            raise
        stop(error)


def _opened_stores(visit: Visit) -> list[Path]:
    """The job's stores that were shallow or linked at some time in this run."""
    project = visit.project
    in_folders = (store for folder in visit.job.folders for store in project.engine.stores_in(folder))
    return [store for store in {*visit.in_use, *in_folders} if project.run.has_mark("opened", store)]


def _as_job(call: Call, workspace: Workspace) -> tuple[Job, Project]:
    run = workspace.runs.of(call.facts)
    briefing = run.briefing(call.facts)
    own = Places([call.facts], workspace.settings, workspace.workdir.path)
    made = [*briefing.made, *map(str, own.made)]
    edited = [*briefing.edited, *map(str, own.edited)]
    project = workspace.project(run, made, edited)
    return _job(call, briefing, own, workspace, project), project


def _job(call: Call, briefing: Briefing, own: Places, workspace: Workspace, project: Project) -> Job:
    facts, engine = call.facts, project.engine
    settings = workspace.settings.step(facts.rule)
    briefed = set(map(Path, briefing.places))
    behind = _behind_empty_inputs(briefing, workspace)
    # No mark keeps these in use, so the job holds each of their stores itself.
    unbriefed = (behind if briefing.is_complete else behind | own.named(facts)) - briefed
    awaited = {store for place in behind for store in engine.stores_in(place) if store.is_dir()}

    scoping = Scoping(facts, briefing, workspace, project, {*own.roots, *map(Path, briefing.roots)})
    uses = scoping.find_uses(awaited)
    _refuse_foreign_shallow_inputs(scoping, project)
    existing = {place for place in briefed if place.is_dir() and not scoping.is_own(place)}
    folders = {place for place in existing if not is_store(place)}
    stores = {use.scope.root for use in uses} | (existing - folders)
    stores.update(store for place in unbriefed for store in engine.stores_in(place))
    # A job that names no store to read may read those that the makers of its flags have written.
    globbed = scoping.unnamed_among(own.matched_by_globs(facts))
    reads_unnamed = not (globbed or scoping.remote) and all(map(scoping.is_made_here, uses))

    def describe(execution: Callable[[], Execution]) -> Step:
        return step_of(facts, execution(), settings, project)

    return Job(
        rule=facts.rule,
        key=facts.key,
        title=f"rule {facts.rule}",
        uses=uses,
        stores=stores,
        folders=folders,
        files=scoping.files,
        remote=scoping.remote,
        globbed_stores=globbed,
        awaited_stores=scoping.unnamed_among(awaited) if reads_unnamed else (),
        outputs=[_output(call, file, file in scoping.folders, workspace) for file in facts.outputs],
        logs=[real_up_to_last_name(workspace.workdir.path / log) for log in facts.logs],
        describe=partial(describe, call.execution) if call.execution else None,
        reads_only=settings.reads_only,
        how_to_declare=". If the rule is meant to modify it, name it in the setting "
        f"zarrtrail.steps.{facts.rule}.in_place",
        threads=max(1, call.threads),
        memory=call.memory,
    )


def _behind_empty_inputs(briefing: Briefing, workspace: Workspace) -> set[Path]:
    """The places of the jobs that made this one's empty inputs, which only signal work done there."""
    found: set[Path] = set()
    for spelled, places in briefing.places_of_makers.items():
        with suppress(OSError):
            if workspace.workdir.resolve(spelled).stat().st_size == 0:
                found.update(map(Path, places))
    return found


def _refuse_foreign_shallow_inputs(scoping: Scoping, project: Project) -> None:
    for store, spelled in scoping.spellings.items():
        if is_shallow(store) and project.is_foreign(store):
            quoted = shlex.quote(str(store))
            full = shlex.quote(store.with_suffix(".full.zarr").name)
            raise RefusedError(
                f"the input {spelled} is shallow, and is not this workflow's to change. "
                f"Run `zarrtrail restore {quoted}`, or add `-o {full}` and use that copy"
            )


def _output(call: Call, file: JobFile, may_hold_stores: bool, workspace: Workspace) -> Output:
    written = real_up_to_last_name(call.folder / file.path)
    return Output(
        written,
        final=real_up_to_last_name(workspace.workdir.path / file.path),
        may_hold_stores=may_hold_stores,
        is_temporary=file.temporary,
        is_updated=file.update,
        is_flag=file.path in call.facts.touched,
        stays_private=file.stays_private,
        uri_of=partial(remote_of, file, written),
    )


def _leave_notes(visit: Visit, facts: JobFacts) -> None:
    """Keep the job's problems for the report."""
    project, problems = visit.project, visit.keeper.problems
    with problems.guarded(visit.subject):
        project.ledger.set_job(facts, [file.path for file in facts.outputs], problems)
    for problem in problems:
        if project.run.is_news(problem):
            logger.warning("%s: %s", project.workdir.shown(problem.path), problem.message)
