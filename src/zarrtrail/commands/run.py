"""`run`: snapshot, command, record and normalize in one call."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from zarrtrail.biomero.partner import as_uuid, check_contract
from zarrtrail.files.paths import StrPath, as_list, as_paths, real, real_up_to_last_name
from zarrtrail.forms.options import check_mode
from zarrtrail.forms.outcomes import link_outcome, standing_outcome
from zarrtrail.forms.summary import pins_of, summarize
from zarrtrail.models.errors import InputError
from zarrtrail.models.outcome import Contract, Mode, Outcome, RunResult, Summary, default_mode
from zarrtrail.models.provenance import COMMAND, UNKNOWN_VERSION, Software
from zarrtrail.ngff.finder import enclosing_store, find_stores
from zarrtrail.provenance.describing import make_step
from zarrtrail.provenance.software.commands import invocations_of
from zarrtrail.provenance.software.tools import Tools
from zarrtrail.steps.command import CommandEngine
from zarrtrail.steps.process import Supervisor
from zarrtrail.steps.project import Recording
from zarrtrail.steps.single import SingleJob, as_inputs, software_of
from zarrtrail.steps.visit import Visit


class _CommandFailedError(Exception):
    """The command has ended with a status other than 0."""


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

    An output that is also an input is changed in place. The `mode` is `full` by default, and `shallow` if
    `contract`, `image` or `task_id` is given.
    """
    if isinstance(command, str) or not command:
        raise InputError("give the command as a list of words; on the command line, after --")
    words = [os.fspath(word) for word in command]
    given = as_inputs(inputs)
    results = as_paths(outputs)
    mode = mode or default_mode(contract, image, task_id)
    check_mode(mode)
    check_contract(contract)
    recording = Recording(uuid4(), embed_iscc, contract, image, as_uuid(task_id))
    engine = CommandEngine(mode, results, pool, as_list(stable), as_paths(volatile))
    tools = Tools(real("."), list(invocations_of(words)))
    program = Software(name=Path(words[0]).name or "command", version=UNKNOWN_VERSION)
    step = make_step(
        software_of(tools, software, software_version, program),
        environment,
        {**(extra or {}), COMMAND: words},
        name=name,
        parameters=parameters,
        params_file=params_file,
        category=category,
        description=description,
    )
    return _supervised(SingleJob("the command", step, tools, given, engine, recording, threads), words)


def _supervised(job: SingleJob, words: list[str]) -> RunResult:
    supervisor = Supervisor()

    def succeeded() -> None:
        if supervisor.status:
            raise _CommandFailedError

    with supervisor.watching() as signal_handlers, suppress(_CommandFailedError):
        program, *arguments = words
        with job.carrying_out(arguments, signal_handlers, succeeded) as visit:
            supervisor.execute([program, *arguments])
        return RunResult(0, _summary(visit, list(job.engine.outputs)))
    return RunResult(supervisor.status)
