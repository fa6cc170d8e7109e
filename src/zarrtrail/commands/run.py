"""`run`: snapshot, command, record and normalize in one call."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from zarrtrail.forms.links import unshare
from zarrtrail.forms.normalize import Normalizer
from zarrtrail.forms.options import Request, source_policy
from zarrtrail.forms.outcomes import pins_of, standing_outcome, summarize
from zarrtrail.forms.restore import keeping_engine_times, restore_in_place
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import InputError, RefusedError, ZarrtrailError, describe
from zarrtrail.models.outcome import Contract, Mode, Outcome, RunResult, default_mode
from zarrtrail.models.shallow import Plan
from zarrtrail.provenance.describing import make_step
from zarrtrail.provenance.inputs import StepInput
from zarrtrail.steps.inputs import read_inputs
from zarrtrail.steps.life import Life
from zarrtrail.steps.links import linked_stores, replace_links
from zarrtrail.steps.process import Supervisor
from zarrtrail.steps.scopes import Scope, stores_in
from zarrtrail.steps.staging import StagedInput
from zarrtrail.store.arguments import as_paths
from zarrtrail.store.files import StrPath, real
from zarrtrail.store.finder import enclosing_store, find_stores, is_shallow
from zarrtrail.store.hierarchy import read_sidecar

logger = logging.getLogger(__name__)


def _with_their_stores(inputs: list[str]) -> list[str]:
    """Each input once, and after a folder the stores that it holds."""
    found: dict[Path, str] = {}
    for given in inputs:
        for path in (given, *map(str, stores_in(Path(given)))):
            found.setdefault(real(path), path)
    return list(found.values())


def _outermost(inputs: list[str]) -> Iterable[Path]:
    """Each path once, and none that is staged with its folder."""
    paths = {Path(os.path.abspath(path)): Path(path) for path in inputs}
    return (given for path, given in paths.items() if paths.keys().isdisjoint(path.parents))


def _check_places(given: list[str], stores: list[StepInput], outputs: list[Path]) -> None:
    pixels = {Path(path) for item in stores for path in (item.snapshot.path, *item.snapshot.sources)}
    for read in sorted({*pixels, *map(real, given)}):
        for output in outputs:
            if real(output).is_relative_to(read) or (read in pixels and real(output) in read.parents):
                raise RefusedError(
                    f"the output {output} overlaps {read}, which the step reads, and inputs are never "
                    "changed. Have the command copy its input to a new path"
                )


def _prepare_outputs(outputs: list[Path], life: Life) -> dict[Path, tuple[Plan, Mode | None]]:
    """Make each store in or around an output safe to write to. Returns the plans of those it restored."""
    plans, paths = {}, [path for path in outputs if not path.is_symlink()]
    inside = {real(store) for path in paths for store in stores_in(path) if not store.is_symlink()}
    around = {root for path in outputs if (root := enclosing_store(real(path)))}
    for store in sorted(inside | around):
        try:
            if sidecar := read_sidecar(store):
                plans[store] = sidecar.plan, standing_outcome(store).mode
            with keeping_engine_times(store, sidecar.plan if sidecar else None):
                restore_in_place(store, life.workers)
        except ZarrtrailError as error:
            plans.pop(store, None)
            logger.warning(
                "%s. If the command writes to %s, it must replace all of it.", describe(error), store
            )
        unshare(store, life.workers)
        life.watch(Scope(store))
    return {store: held for store, held in plans.items() if store not in map(real, paths)}


def _finish(
    life: Life, outputs: list[Path], linkers: dict[Path, Path], normalizer: Normalizer
) -> Iterator[Outcome]:
    """`linkers` has each store that an output links into, with that output."""
    for path in outputs:
        life.add_output(path)
    for store in filter(is_shallow, linkers):
        life.complain(linkers[store], f"it links into {store}, which is shallow; restore that store")
    for store in dict.fromkeys(store for path in outputs for store in find_stores(path) or [path]):
        written = store.is_symlink() or life.has_changed(Scope(real(store)))
        if not written and store in outputs:
            logger.warning("the command left %s as it was, so no step is recorded in it", store)
        if written or store in outputs:
            linker = linkers.get(real(store))
            request = Request(keep_full=f"a symbolic link in {linker} leads into it" if linker else None)
            yield life.finish(store, normalizer, request, record=written)[0].outcome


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
    volatile: StrPath | Iterable[StrPath] = (),
    pool: StrPath | None = None,
    embed_iscc: bool = False,
    threads: int | None = None,
) -> RunResult:
    """Run a step. If it succeeds, record it in its outputs and normalize them against its inputs."""
    if isinstance(command, str) or not command:
        raise InputError("give the command as a list of words; on the command line, after --")
    words, modified = [os.fspath(word) for word in command], set[Path]()
    mode = mode or default_mode(contract, image, task_id)
    life = Life(threads, mode=mode, embed_iscc=embed_iscc, contract=contract, image=image, task_id=task_id)
    policy = replace(source_policy(volatile, pool), is_modified=modified.__contains__)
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
    given = [os.fspath(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    if "" in given:
        raise InputError("an input's path is empty")
    results, supervisor = as_paths(outputs), Supervisor()
    with supervisor.watching(), ExitStack() as cleanup:
        # Sorted, so that two runs take their locks in one order.
        staged = [StagedInput(path, cleanup) for path in sorted(_outermost(given))]
        life.step, life.inputs = read_inputs(step, _with_their_stores(given), Identifier(life.workers))
        _check_places(given, life.inputs, results)
        for item in life.inputs:
            life.watch(Scope(Path(item.snapshot.path)), item.store)
        for stage in staged:
            words = stage.restore(words, results, Identifier(life.workers))
        restored = _prepare_outputs(results, life)
        life.run(lambda: supervisor.execute(words))
        for path in results if any(stage.copies for stage in staged) else ():
            with life.guarded(real(path)):
                replace_links(path, [copy for stage in staged for copy in stage.copies])
    if supervisor.status:
        return RunResult(supervisor.status)
    if missing := next((path for path in results if not path.exists()), None):
        raise InputError(f"the command succeeded, but did not write the output {missing}")
    outcomes: list[Outcome] = []
    with life.guarded(real(results[0] if results else ".")):
        read = [item.snapshot for item in life.inputs]
        modified.update(root for store in read if life.has_changed(Scope(root := Path(store.path))))
        for path in sorted(modified):
            life.complain(path, "the command modified this input")
        linkers = {store: holder for path in results for store, holder in linked_stores(path.absolute())}
        untouched = [store for store in restored.keys() - linkers if not life.has_changed(Scope(store))]
        outcomes.extend(_finish(life, results, linkers, life.normalizer(read, uuid4(), policy)))
        for store, (plan, was) in ((store, restored[store]) for store in untouched):
            normalizer = partial(life.normalizer, workflow=plan.workflow_id, policy=policy)
            life.drop_held(store, plan, Request(mode=was), normalizer)
    with life.guarded(real(".")):
        return RunResult(0, summarize(outcomes, real("."), life.problems, pins=pins_of(outcomes)))
    return RunResult(0, summarize([], real("."), life.problems, pins=()))
