"""`run`: snapshot, command, record and normalize in one call."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal
from uuid import UUID, uuid4

from zarrtrail.biomero.partner import Biomero, check_contract
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import InputError, RefusedError, ZarrtrailError, describe
from zarrtrail.models.outcome import Problem, RunResult, Summary
from zarrtrail.models.provenance import Step
from zarrtrail.provenance import history
from zarrtrail.provenance.describing import make_step
from zarrtrail.provenance.writing import Recording, StepInput
from zarrtrail.shallow.inputs import Inputs
from zarrtrail.shallow.links import unshare
from zarrtrail.shallow.normalize import Normalizer
from zarrtrail.shallow.options import Options, source_policy
from zarrtrail.shallow.outcomes import pins_of, summarize
from zarrtrail.shallow.restore import restore_in_place
from zarrtrail.step.finishing import finish_output
from zarrtrail.step.inputs import read_inputs
from zarrtrail.step.process import Supervisor
from zarrtrail.step.staging import StagedInput
from zarrtrail.store import names
from zarrtrail.store.arguments import as_paths, as_uuid
from zarrtrail.store.files import StrPath, real
from zarrtrail.store.finder import find_stores, is_node, is_shallow
from zarrtrail.store.tree import Tree
from zarrtrail.store.workers import Workers

logger = logging.getLogger(__name__)

Fingerprints = dict[Path, str]


def _stores_in(paths: Iterable[Path]) -> list[Path]:
    return [store for path in paths if path.is_dir() for store in find_stores(path) if is_node(store)]


def _with_their_stores(inputs: list[str]) -> list[str]:
    """Each input once, and after a folder the stores that it holds."""
    found: dict[Path, str] = {}
    for given in inputs:
        for path in (given, *map(str, _stores_in([Path(given)]))):
            found.setdefault(real(path), path)
    return list(found.values())


def _outermost(inputs: list[str]) -> Iterable[Path]:
    """Each path once, and none that is filled with its folder."""
    paths = {Path(os.path.abspath(path)): Path(path) for path in inputs}
    return (given for path, given in paths.items() if paths.keys().isdisjoint(path.parents))


def _fingerprints(stores: Iterable[Path]) -> Fingerprints:
    return {root: Tree(root).fingerprint() for root in map(real, stores)}


def _check_places(given: list[str], stores: list[StepInput], outputs: list[Path]) -> None:
    pixels = {Path(path) for item in stores for path in (item.snapshot.path, *item.snapshot.sources)}
    for read in sorted({*pixels, *map(real, given)}):
        for output in outputs:
            if real(output).is_relative_to(read) or (read in pixels and real(output) in read.parents):
                raise RefusedError(
                    f"the output {output} overlaps {read}, which the step reads, and inputs are never "
                    "changed. Have the command copy its input to a new path"
                )


def _prepare_outputs(outputs: list[Path]) -> Fingerprints:
    """Make what an earlier run left safe to write over."""
    existing = [store for store in _stores_in(outputs) if not store.is_symlink()]
    for store in existing:
        if store in outputs and (is_shallow(store) or (store / names.WORK).exists()):
            try:
                restore_in_place(real(store), Workers())
            except ZarrtrailError as error:
                logger.warning("%s. The command must replace %s whole.", describe(error), store)
        unshare(store, Workers())
    return _fingerprints(existing)


def _finish(
    step: Step,
    stores: list[StepInput],
    outputs: list[Path],
    before: Fingerprints,
    options: Options,
    partner: Callable[[Inputs], Biomero],
    workers: Workers,
) -> Summary:
    if missing := next((path for path in outputs if not path.exists()), None):
        raise InputError(f"the command succeeded, but did not write the output {missing}")
    untouched = {root for root, now in _fingerprints(before).items() if now == before[root]}
    modified = {Path(item.snapshot.path) for item in stores} - untouched
    options = replace(options, policy=replace(options.policy, is_modified=modified.__contains__))
    identifier = Identifier(workers)
    recording = Recording(step, stores, identifier, compare=all(item.snapshot.nodes for item in stores))
    inputs = Inputs([item.snapshot for item in stores], uuid4())
    normalizer = Normalizer(inputs, options, identifier, partner=partner(inputs))
    outcomes = []
    for store in dict.fromkeys(store for path in outputs for store in find_stores(path) or [path]):
        if real(store) not in untouched or store.is_symlink():
            outcomes.append(finish_output(store, recording, normalizer).outcome)
        elif store in outputs:
            logger.warning("the command left %s as it was, so no step is recorded in it", store)
            outcomes.append(finish_output(store, None, normalizer).outcome)
    problems = [
        Problem(path=str(path), message="the command modified this input") for path in sorted(modified)
    ]
    return summarize(outcomes, real("."), problems, pins=pins_of(outcomes))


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
    check_contract(contract)
    options = Options(embed_iscc=embed_iscc, policy=source_policy(volatile, pool))
    partner = partial(Biomero, contract=contract, image=image, task_id=as_uuid(task_id))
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
    given = [os.fspath(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    if "" in given:
        raise InputError("an input's path is empty")
    results, workers, supervisor = as_paths(outputs), Workers(threads), Supervisor()
    with supervisor.watching(), ExitStack() as cleanup:
        # Sorted, so that two runs take their locks in one order.
        staged = [StagedInput(path, cleanup) for path in sorted(_outermost(given))]
        step, stores = read_inputs(step, _with_their_stores(given), Identifier(workers))
        _check_places(given, stores, results)
        before = _fingerprints(Path(item.snapshot.path) for item in stores)
        for item in staged:
            words = item.fill(words, results, Identifier(workers))
        before |= _prepare_outputs(results)
        started = history.now()
        supervisor.execute(words)
        step = step.model_copy(update={"started": started, "ended": max(started, history.now())})
    if supervisor.status:
        return RunResult(supervisor.status)
    return RunResult(0, _finish(step, stores, results, before, options, partner, workers))
