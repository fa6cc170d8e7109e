"""`run`: snapshot, command, record and normalize in one call."""

import logging
import os
import shlex
import signal
import subprocess
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from uuid import UUID, uuid4

from zarrtrail.domain import history
from zarrtrail.domain.identity.identifier import Identifier
from zarrtrail.domain.inputs import Inputs
from zarrtrail.operations.arguments import as_paths
from zarrtrail.operations.finishing import finish_output
from zarrtrail.operations.normalize import make_options
from zarrtrail.operations.normalizer import Normalizer
from zarrtrail.operations.record import make_step, read_inputs
from zarrtrail.operations.recording import Recording, StepInput
from zarrtrail.operations.staging import filled_copy, in_place_of_link, put_back
from zarrtrail.operations.summary import summarize
from zarrtrail.records.errors import InputError, RefusedError
from zarrtrail.records.outcome import Problem, Summary
from zarrtrail.store.files import StrPath, real
from zarrtrail.store.finder import find_stores, is_shallow
from zarrtrail.store.tree import Tree
from zarrtrail.store.workers import Workers

logger = logging.getLogger(__name__)

_FORWARDED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_ENDING = _FORWARDED[:4]


@dataclass(frozen=True)
class RunResult:
    """`status` is the command's, as a shell reports it. A failed command has no summary."""

    status: int
    summary: Summary | None = None


def _execute(command: Sequence[str]) -> int:
    received: list[int] = []
    children: list[subprocess.Popen[bytes]] = []

    def forward(number: int, _frame: object) -> None:
        received.append(number)
        for child in children:
            child.send_signal(number)

    with ExitStack() as handlers:
        for number in _FORWARDED if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) != signal.SIG_IGN:
                handlers.callback(signal.signal, number, signal.signal(number, forward))
        try:
            children.append(subprocess.Popen(command))
        except OSError as error:
            logger.error("cannot run %s: %s", command[0], error.strerror)
            return 127 if isinstance(error, FileNotFoundError) else 126
        for early in list(received):
            children[0].send_signal(early)
        status = children[0].wait()
    # A command that was told to stop may exit 0 with its work half done.
    status = status or -next((number for number in received if number in _ENDING), 0)
    return 128 - status if status < 0 else status


def _fill(path: Path, command: list[str], identifier: Identifier, cleanup: ExitStack) -> list[str]:
    """Let the command see a shallow input whole. Returns the command to run."""
    if path.is_symlink():
        cleanup.enter_context(in_place_of_link(path, identifier))
        return command
    mentions = [index for index, word in enumerate(command) if index and word and Path(word) == path]
    if not mentions:
        raise RefusedError(
            f"the input {path} is shallow. Pass it to the command as an argument of its own, stage it as a "
            f"symbolic link, or run: zarrtrail restore {shlex.quote(str(path))}"
        )
    copy = cleanup.enter_context(
        filled_copy(path, Path(f".zarrtrail-input-{uuid4().hex}").absolute(), identifier)
    )
    return [str(copy) if index in mentions else word for index, word in enumerate(command)]


def _check_outputs(outputs: list[Path], stores: list[StepInput]) -> None:
    for output in outputs:
        for item in stores:
            if (
                real(output).is_relative_to(item.snapshot.path)
                or real(output) in Path(item.snapshot.path).parents
            ):
                raise RefusedError(
                    f"the output {output} overlaps the input {item.snapshot.path}, and inputs are never "
                    "changed. Have the command copy it first"
                )


def run(
    command: Sequence[StrPath],
    inputs: StrPath | Iterable[StrPath],
    outputs: StrPath | Iterable[StrPath],
    *,
    software: str | None = None,
    software_version: str | None = None,
    name: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    category: str | None = None,
    description: str | None = None,
    environment: StrPath | None = None,
    extra: Mapping[str, Any] | None = None,
    contract: Literal[1, 2] | None = None,
    image: str | None = None,
    task_id: UUID | str | None = None,
    volatile: StrPath | Iterable[StrPath] = (),
    pool: StrPath | None = None,
    embed_iscc: bool = False,
    threads: int | None = None,
) -> RunResult:
    """Run a step. If it succeeds, record it in its outputs and normalize them against its inputs."""
    if isinstance(command, str) or not command:
        raise InputError("give the command as a list of words; on the command line, after --")
    words = [os.fspath(word) for word in command]
    options = make_options(
        contract=contract, image=image, task_id=task_id, volatile=volatile, pool=pool, embed_iscc=embed_iscc
    )
    step = make_step(
        software or Path(words[0]).name,
        software_version or "unknown",
        environment,
        {**(extra or {}), "zarrtrail:command": words},
        name=name,
        parameters=parameters,
        category=category,
        description=description,
    )
    given, results = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs), as_paths(outputs)
    workers = Workers(threads)
    for path in map(Path, given):
        if path.name:
            put_back(path)
    step, stores = read_inputs(step, given, Identifier(workers))
    _check_outputs(results, stores)
    before = {item.snapshot.path: Tree(Path(item.snapshot.path)).fingerprint() for item in stores}
    with ExitStack() as cleanup:
        for path in dict.fromkeys(path for path in map(Path, given) if is_shallow(path)):
            words = _fill(path, words, Identifier(workers), cleanup)
        started = history.now()
        if status := _execute(words):
            return RunResult(status)
        step = step.model_copy(update={"started": started, "ended": max(started, history.now())})
    if missing := next((path for path in results if not path.exists()), None):
        raise InputError(f"the command succeeded, but did not write the output {missing}")
    problems = [
        Problem(path=path, message="the command modified this input")
        for path, fingerprint in before.items()
        if Tree(Path(path)).fingerprint() != fingerprint
    ]
    identifier = Identifier(workers)
    recording = Recording(step, stores, identifier, compare=all(item.snapshot.nodes for item in stores))
    normalizer = Normalizer(Inputs([item.snapshot for item in stores], uuid4()), options, identifier)
    found = [store for path in results for store in find_stores(path) or [path]]
    outcomes = [finish_output(store, recording, normalizer).outcome for store in found]
    return RunResult(0, summarize(outcomes, real("."), problems))
