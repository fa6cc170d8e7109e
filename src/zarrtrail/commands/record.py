"""`record`: append a step that has already run to a store's history."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from zarrtrail.files import journal
from zarrtrail.files.addresses import is_sealed, sealed_kind
from zarrtrail.files.paths import StrPath, on_disk, real
from zarrtrail.files.workers import Workers
from zarrtrail.forms.snapshots import snapshot_store, without_identity
from zarrtrail.forms.sources import SourceError
from zarrtrail.identities.identifier import Identifier
from zarrtrail.identities.matching import Candidates, compare
from zarrtrail.identities.microscope import microscope_extra
from zarrtrail.models.errors import DataError, InputError, UnsupportedError
from zarrtrail.models.provenance import DataReference, Step
from zarrtrail.ngff.finder import is_node
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.provenance.describing import data_reference, make_step
from zarrtrail.provenance.observed import Observed, Target
from zarrtrail.provenance.plain_files import is_image_store
from zarrtrail.provenance.step_input import StepInput, read_input
from zarrtrail.provenance.upstream import Upstream
from zarrtrail.provenance.writing import StepWriter, root_and_scope
from zarrtrail.steps.command import logbook_beside
from zarrtrail.steps.examining import identify, tallies_after
from zarrtrail.steps.single import as_inputs

logger = logging.getLogger(__name__)


def record(
    store: StrPath,
    software: str,
    software_version: str,
    *,
    name: str | None = None,
    inputs: StrPath | Iterable[StrPath] = (),
    parameters: Mapping[str, Any] | None = None,
    category: str | None = None,
    description: str | None = None,
    environment: StrPath | None = None,
    started: datetime | str | None = None,
    ended: datetime | str | None = None,
    extra: Mapping[str, Any] | None = None,
    threads: int | None = None,
    params_file: StrPath | None = None,
) -> list[str]:
    """Append a step to a store, or to a group or array in one. Returns the nodes that got it.

    With `inputs`, the store inherits their history, and each image or label that differs from them gets the
    step too. `extra` holds any further keys of the step, such as `category_terms`. `params_file` is a YAML
    or JSON file of parameters, which `parameters` override.
    """
    path = on_disk(store)
    if not path.exists():
        raise InputError(f"{store} does not exist")
    if is_sealed(path):
        raise InputError(f"{store} is {sealed_kind(path)}, which is never modified")
    if not is_node(path):
        raise InputError(f"{store} is not a Zarr group or array")
    step = make_step(
        {"name": software, "version": software_version},
        environment,
        extra,
        params_file=params_file,
        name=name,
        parameters=parameters,
        category=category,
        description=description,
        started=started,
        ended=ended,
    )
    root, scope = root_and_scope(path)
    identifier = Identifier(Workers(threads))
    upstream = Upstream(logbook_beside(root))
    files = _read_inputs(as_inputs(inputs), upstream, identifier)
    step = step.model_copy(update={"inputs": (*files, *step.inputs)})
    # What a store held before it was modified in place is no longer known.
    stores = upstream.stores = [
        _unidentified(item) if root.samefile(item.root) else item for item in upstream.stores
    ]
    attributed = all(item.snapshot.nodes for item in stores) if stores else _was_converted(step)
    observed = replace(_observe(root, scope, stores, identifier), attributed=attributed)
    writer = StepWriter(step, upstream, identifier.workers)
    written = writer.write(Target(root), [observed])
    writer.complete_logbook()
    if not written:
        logger.info("%s has this step already; give its --started time to record another run", store)
    return written


def _read_inputs(inputs: list[str], upstream: Upstream, identifier: Identifier) -> list[DataReference]:
    """Give `upstream` the stores among the inputs. Returns the references to the others."""
    others = []
    for given in inputs:
        path = Path(given)
        if not is_image_store(path):
            others.append(data_reference(given))
            if path.is_file():
                upstream.add_file(real(path), others[-1])
            continue
        try:
            snapshot = snapshot_store(path, identifier)
        except UnsupportedError as error:
            snapshot = without_identity(path, str(error))
        upstream.stores.append(read_input(StepInput(snapshot)))
    return others


def _observe(root: Path, scope: str, inputs: list[StepInput], identifier: Identifier) -> Observed:
    snapshots = [item.snapshot for item in inputs]
    identifier.learn(node for snapshot in snapshots for node in snapshot.nodes)
    with journal.changing(root):  # which undoes an interrupted change
        store = open_hierarchy(root)
        try:
            nodes, identified = identify(store, scope, identifier)
        except (DataError, SourceError) as error:
            logger.warning("%s. The step is recorded without what it changed.", error)
            return Observed(scope)
        tallies = tallies_after(store, scope, nodes, identifier)
    return Observed(scope, compare(identified, root.name, Candidates(snapshots)).findings, tallies)


def _unidentified(item: StepInput) -> StepInput:
    return replace(item, snapshot=item.snapshot.model_copy(update={"nodes": ()}))


def _was_converted(step: Step) -> bool:
    """Whether the step read a microscope file, so that every node is its work."""
    return any(microscope_extra(reference.uri or "") for reference in step.inputs)
