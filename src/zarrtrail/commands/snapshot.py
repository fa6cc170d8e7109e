"""`snapshot`: the identities of a step's inputs, in a file."""

import logging
import os
from collections.abc import Iterable
from uuid import uuid4

from zarrtrail.files import progress
from zarrtrail.files.addresses import given
from zarrtrail.files.documents import write_model
from zarrtrail.files.paths import StrPath, as_list, on_disk, real
from zarrtrail.files.urls import is_remote
from zarrtrail.files.workers import Workers
from zarrtrail.forms.snapshots import snapshot_store, without_identity
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import InputError, RefusedError, UnsupportedError
from zarrtrail.models.snapshot import Snapshot

logger = logging.getLogger(__name__)


def snapshot(stores: StrPath | Iterable[StrPath], output: StrPath, *, threads: int | None = None) -> Snapshot:
    """Write the identities of a step's inputs to `output`, before the step runs."""
    paths = {real(path): path for path in map(given, as_list(stores))}
    target = real(on_disk(output))
    inside = next((folder for folder in target.parents if folder in paths), None)
    if inside:
        raise RefusedError(f"{output} lies inside the input {inside}, and inputs are never changed")
    if target.is_dir():
        raise InputError(f"{output} is a folder; name the snapshot file to write")
    identifier = Identifier(Workers(threads))
    found = []
    with progress.task("Snapshot", len(paths), "stores") as task:
        for path in paths.values():
            try:
                found.append(snapshot_store(path, identifier))
            except UnsupportedError as error:
                found.append(without_identity(path, str(error)))
            task.done += 1
    located = {path for store in found for path in (store.path, *store.sources)}
    relative = {path: os.path.relpath(path, target.parent) for path in sorted(located) if not is_remote(path)}
    taken = Snapshot(workflow_id=uuid4(), stores=tuple(found), relative=relative)
    write_model(target, taken)
    return taken
