"""`run`: snapshot, command, record and normalize in one call."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from zarrtrail.biomero.partner import as_uuid, check_contract
from zarrtrail.files.paths import StrPath, as_paths, real, real_up_to_last_name
from zarrtrail.forms import unprotected
from zarrtrail.forms.options import check_mode
from zarrtrail.forms.outcomes import link_outcome, standing_outcome
from zarrtrail.forms.private import make_private
from zarrtrail.forms.summary import pins_of, summarize
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import InputError
from zarrtrail.models.outcome import Contract, Mode, Outcome, RunResult, Summary, default_mode
from zarrtrail.models.provenance import Step
from zarrtrail.ngff.finder import enclosing_store, find_stores
from zarrtrail.provenance.describing import data_reference, make_step
from zarrtrail.steps.command import CommandEngine, project_of_one_job, reading, refuse_overlap, writing
from zarrtrail.steps.course import carry_out
from zarrtrail.steps.examining import is_image_store
from zarrtrail.steps.job import Job, Output
from zarrtrail.steps.private_inputs import PrivateInput
from zarrtrail.steps.process import Supervisor
from zarrtrail.steps.project import Recording
from zarrtrail.steps.scopes import stores_in
from zarrtrail.steps.symlinks import replace_links
from zarrtrail.steps.visit import Visit

logger = logging.getLogger(__name__)


class _CommandFailedError(Exception):
    """The command has ended with a status other than 0."""


def _with_their_stores(inputs: list[str]) -> list[str]:
    """Each input once, and after a folder the stores that it holds."""
    found: dict[Path, str] = {}
    for given in inputs:
        for path in (given, *map(str, stores_in(Path(given)))):
            found.setdefault(real(path), path)
    return list(found.values())


def _outermost(inputs: list[str]) -> list[Path]:
    """Each path once, and none that is staged with its folder. Sorted, so that two runs lock in one order."""
    paths = {Path(os.path.abspath(path)): Path(path) for path in inputs}
    return sorted(given for path, given in paths.items() if paths.keys().isdisjoint(path.parents))


def _job(step: Step, inputs: list[str], outputs: list[Path], threads: int | None) -> Job:
    stores = [Path(path) for path in inputs if is_image_store(Path(path))]
    files = [data_reference(path) for path in inputs if Path(path) not in stores]
    described = step.model_copy(update={"inputs": (*files, *step.inputs)})
    written = list(dict.fromkeys(use for output in outputs for use in writing(output)))
    read = [reading(store) for store in stores]
    return Job(
        rule=step.name or step.software.name,
        key=uuid4().hex,
        title="the command",
        uses=[*read, *written],
        stores={use.scope.root for use in written},
        outputs=[_output(path) for path in outputs],
        describe=lambda: described,
        threads=threads,
    )


def _output(path: Path) -> Output:
    is_inside_a_store = enclosing_store(real(path)) not in (None, real(path))
    place = real_up_to_last_name(path)
    return Output(place, place, may_hold_stores=not is_inside_a_store)


def _summary(visit: Visit, outputs: list[Path]) -> Summary:
    """The outcome of each store that the command has written, and of each output that is none."""
    outcomes: list[Outcome] = []
    with visit.keeper.problems.guarded(visit.subject):
        for output in outputs:
            around = enclosing_store(real(output))
            for store in [around] if around and not output.is_symlink() else find_stores(output) or [output]:
                place = real_up_to_last_name(store)
                if place in visit.outcomes:
                    outcomes.append(visit.outcomes[place])
                elif store.is_symlink():
                    outcomes.append(link_outcome(store))
                elif place in visit.changed or place == real_up_to_last_name(output) or around:
                    outcomes.append(standing_outcome(store))
        outcomes = list({outcome.path: outcome for outcome in outcomes}.values())
        return summarize(outcomes, real("."), visit.keeper.problems, pins=pins_of(outcomes))
    return summarize([], real("."), visit.keeper.problems, pins=())


def run(
    command: Sequence[StrPath],
    inputs: StrPath | Iterable[StrPath],
    outputs: StrPath | Iterable[StrPath],
    *,
    software: str | None = None,
    software_version: str | None = None,
    name: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    params_file: StrPath | None = None,
    category: str | None = None,
    description: str | None = None,
    environment: StrPath | None = None,
    extra: Mapping[str, Any] | None = None,
    mode: Mode | None = None,
    contract: Contract | None = None,
    image: str | None = None,
    task_id: UUID | str | None = None,
    stable: StrPath | Iterable[StrPath] = (),
    volatile: StrPath | Iterable[StrPath] = (),
    pool: StrPath | None = None,
    embed_iscc: bool = False,
    threads: int | None = None,
) -> RunResult:
    """Run a step. If it succeeds, record it in its outputs and normalize them against its inputs.

    The `mode` is `full` by default, and `shallow` if `contract`, `image` or `task_id` is given.
    """
    if isinstance(command, str) or not command:
        raise InputError("give the command as a list of words; on the command line, after --")
    words = [os.fspath(word) for word in command]
    given = [os.fspath(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    if "" in given:
        raise InputError("an input's path is empty")
    results = as_paths(outputs)
    mode = mode or default_mode(contract, image, task_id)
    check_mode(mode)
    check_contract(contract)
    recording = Recording(uuid4(), embed_iscc, contract, image, as_uuid(task_id))
    engine = CommandEngine(mode, results, pool, as_paths(stable), as_paths(volatile))
    for result in map(real, results):
        engine.keeping(result).refuse_stable_result(result)
    step = make_step(
        software or Path(words[0]).name,
        software_version or "unknown",
        environment,
        {**(extra or {}), "zarrtrail:command": words},
        name=name,
        parameters=parameters,
        params_file=params_file,
        category=category,
        description=description,
    )
    return _run_job(words, given, step, engine, recording, threads)


def _run_job(
    words: list[str],
    given: list[str],
    step: Step,
    engine: CommandEngine,
    recording: Recording,
    threads: int | None,
) -> RunResult:
    results = list(engine.outputs)
    supervisor = Supervisor()
    with (
        supervisor.watching() as signal_handlers,
        suppress(_CommandFailedError),
        project_of_one_job(engine, recording) as project,
        ExitStack() as private_copies,
    ):
        staged = [PrivateInput(path, private_copies) for path in _outermost(given)]
        for item in staged:
            item.take_links()
        inputs = _with_their_stores(given)
        refuse_overlap(list(map(Path, inputs)), results)
        job = _job(step, inputs, results, threads)
        engine.note_earlier_forms(job.stores)

        @contextmanager
        def stage(visit: Visit) -> Iterator[None]:
            engine.modified_inputs = lambda: visit.changed - set(job.stores)
            with signal_handlers, private_copies:
                for store in job.stores:
                    if unprotected.is_pinned(store, engine.keeping(store).pool):
                        make_private(store, visit.keeper.workers)
                for item in staged:
                    words[:] = item.restore(words, results, Identifier(visit.keeper.workers))
                yield
                copies = [copy for item in staged for copy in item.copies]
                for path in results:
                    with visit.keeper.problems.guarded(real(path)):
                        replace_links(path, copies)
            _require_success(supervisor, results)

        visit = carry_out(job, project, lambda: supervisor.execute(words), stage)
        _normalize_untouched(visit, results)
        return RunResult(0, _summary(visit, results))
    return RunResult(supervisor.status)


def _require_success(supervisor: Supervisor, outputs: list[Path]) -> None:
    if supervisor.status:
        raise _CommandFailedError
    for path in outputs:
        if not path.exists():
            raise InputError(f"the command succeeded, but did not write the output {path}")


def _normalize_untouched(visit: Visit, outputs: list[Path]) -> None:
    """Normalize the outputs that the command left as they were, as after a killed run. They get no step."""
    keeper = visit.keeper
    made = {use.scope.root for use in visit.job.uses if use.makes}
    for store in (
        made.intersection(map(real_up_to_last_name, outputs)) - visit.outcomes.keys() - visit.changed
    ):
        logger.warning("the command left %s as it was, so no step is recorded in it", store)
        with keeper.problems.guarded(store):
            normalizer = keeper.normalizer([item.snapshot for item in visit.inputs])
            visit.outcomes[store] = keeper.normalize(store, normalizer, keeper.request(store)).outcome
