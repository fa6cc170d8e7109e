"""`record`."""

import logging
import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from zarrtrail.domain import references
from zarrtrail.domain.identity.identifier import Identifier
from zarrtrail.domain.identity.microscope import microscope_extra
from zarrtrail.domain.jsonable import jsonable
from zarrtrail.operations.recording import Recording, StepInput, read_input
from zarrtrail.operations.snapshot import snapshot_store, without_identity
from zarrtrail.records.errors import DataError, InputError, UnsupportedError
from zarrtrail.records.provenance import DataReference, Step
from zarrtrail.store.files import StrPath
from zarrtrail.store.finder import is_node, is_zipped
from zarrtrail.store.ngff import may_hold_images
from zarrtrail.store.workers import Workers

logger = logging.getLogger(__name__)


def data_reference(given: StrPath, name: str | None = None) -> DataReference:
    """For anything but a store: a URI, a file with its checksum, or a folder."""
    text = os.fspath(given)
    return (
        references.uri_reference(text, name)
        if references.is_uri(text)
        else references.file_reference(Path(text), name)
    )


def make_step(
    software: str,
    software_version: str,
    environment: StrPath | None,
    extra: Mapping[str, Any] | None,
    **fields: Any,
) -> Step:
    """`extra` holds further keys of the step, in the convention's form; the other arguments win."""
    value = jsonable(dict(extra or {}))
    named = value.get("software", {})
    value["software"] = (named if isinstance(named, dict) else {}) | {
        "name": software,
        "version": software_version,
    }
    value |= {key: jsonable(given) for key, given in fields.items() if given}
    if environment:
        text = os.fspath(environment)
        found = os.path.exists(text) or references.is_uri(text)
        value["environment"] = (data_reference(text) if found else DataReference(id=text)).to_dict()
    try:
        return Step.from_dict(value)
    except DataError as error:
        raise InputError(f"the step is {error}") from None


def read_inputs(
    step: Step, inputs: StrPath | Iterable[StrPath], identifier: Identifier
) -> tuple[Step, list[StepInput]]:
    """The step with the inputs that are not stores, and the snapshots of those that are."""
    stores, others = [], []
    for given in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        if not (is_node(path := Path(given)) and may_hold_images(path)):
            others.append(data_reference(given))
            continue
        try:
            stores.append(read_input(snapshot_store(path, identifier)))
        except UnsupportedError as error:
            stores.append(read_input(without_identity(path, str(error))))
    return step.model_copy(update={"inputs": (*others, *step.inputs)}), stores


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
) -> list[str]:
    """Append a step to a store, or to a group or array in one. Returns the nodes that got it.

    With `inputs`, the store inherits their history, and each image or label that differs from them gets the
    step too. `extra` holds any further keys of the step, such as `category_terms`.
    """
    path = Path(store)
    if not path.exists():
        raise InputError(f"{store} does not exist")
    if not is_node(path):
        kind = "a zipped store, which is never modified" if is_zipped(path) else "not a Zarr group or array"
        raise InputError(f"{store} is {kind}")
    step = make_step(
        software,
        software_version,
        environment,
        extra,
        name=name,
        parameters=parameters,
        category=category,
        description=description,
        started=started,
        ended=ended,
    )
    identifier = Identifier(Workers(threads))
    complete, stores = read_inputs(step, inputs, identifier)
    # What a store held before it was modified in place is no longer known.
    stores = [_unidentified(item) if path.samefile(item.snapshot.path) else item for item in stores]
    comparable = all(item.snapshot.nodes for item in stores) if stores else _was_converted(complete)
    written = Recording(complete, stores, identifier, compare=comparable).append_to(path)
    if not written:
        logger.info("%s has this step already; give its --started time to record another run", store)
    return written


def _unidentified(item: StepInput) -> StepInput:
    return StepInput(item.snapshot.model_copy(update={"nodes": ()}), item.histories)


def _was_converted(step: Step) -> bool:
    """Whether the step read a microscope file, so that every node is its work."""
    return any(microscope_extra(reference.uri or "") for reference in step.inputs)
