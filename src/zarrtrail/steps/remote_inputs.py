"""The inputs of a job that lie on a web server or in a bucket."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files import names
from zarrtrail.files.addresses import etag_of, given, volume_of
from zarrtrail.files.paths import as_path
from zarrtrail.files.workers import Workers
from zarrtrail.identities.identifier import Identifier
from zarrtrail.identities.matching import Finding
from zarrtrail.models.errors import DataError, ZarrtrailError, describe
from zarrtrail.models.outcome import DROPPING_MODES
from zarrtrail.models.provenance import DataReference
from zarrtrail.models.snapshot import NodeSnapshot, StoreSnapshot
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.ngff.nodes import root_and_node
from zarrtrail.provenance import history
from zarrtrail.provenance.references import uri_reference
from zarrtrail.provenance.step_input import StepInput, read_input
from zarrtrail.steps.examining import snapshot_scope
from zarrtrail.steps.job import Job, RemoteInput
from zarrtrail.steps.project import Project
from zarrtrail.steps.scopes import Scope

logger = logging.getLogger(__name__)

_DOCUMENTS = (names.V3, ".zattrs", ".zgroup")  # the attributes come first, as a step changes those


class RemoteInputs(NamedTuple):
    """What the servers say of a job's remote inputs."""

    stores: list[StepInput]
    others: list[DataReference]  # the files, and whatever could not be reached
    etags: dict[str, str]  # by the URI of each input of which the engine has made a local copy


def _etag(file: Path) -> str | None:
    with suppress(FileNotFoundError):
        return etag_of(file)
    return None


def _root_document(url: Path) -> Path | None:
    """The document that makes a URL a store, if it is one."""
    with suppress(FileNotFoundError, DataError):  # it may be a zip of anything else
        root, node = root_and_node(url)
        present = filter(volume_of(root).has_file, (str(root / node / name) for name in _DOCUMENTS))
        return next(map(as_path, present), None)
    return None


def etag_of_store(url: Path) -> str | None:
    return _etag(_root_document(url) or url)


def _needs_pixels(job: Job, project: Project) -> bool:
    wishes = (project.engine.wish(output.final, job.rule) for output in job.outputs)
    return any(wish.mode in DROPPING_MODES for wish in wishes)


def _as_input(url: Path, etag: str | None, job: Job, project: Project, workers: Workers) -> StepInput:
    root, node = root_and_node(url)
    store = open_hierarchy(root)
    snapshot = StoreSnapshot(path=str(root), name=root.name)
    needs_pixels = _needs_pixels(job, project)
    if needs_pixels:
        identifier = Identifier(workers)
        known = project.cache.identities(Scope(root, node))
        identifier.remember(known.nodes if known else ())
        snapshot = snapshot_scope(store, node, identifier)
        project.cache.set_identities(Scope(root, node), snapshot)
    return read_input(StepInput(snapshot, store, top=node, etag=etag, has_pixels_read=needs_pixels))


def with_etag(reference: DataReference, etag: str | None) -> DataReference:
    return reference.model_copy(update={history.ETAG: etag}) if etag else reference


def _look_at(remote: RemoteInput, found: RemoteInputs, job: Job, project: Project, workers: Workers) -> None:
    url = given(remote.typed)
    document = _root_document(url)
    etag = _etag(document or url)
    if remote.has_local_copy:
        if etag:
            found.etags[str(uri_reference(remote.typed).uri).rstrip("/")] = etag
    elif document:
        found.stores.append(_as_input(url, etag, job, project, workers))
    elif remote.is_declared:
        found.others.append(with_etag(uri_reference(remote.typed), etag))


def read_remote_inputs(job: Job, project: Project, workers: Workers) -> RemoteInputs:
    """Ask for the ETag of each, and read the history of each store. One that fails has its URL alone."""
    found = RemoteInputs([], [], {})
    for remote in job.remote:
        try:
            _look_at(remote, found, job, project, workers)
        except (ZarrtrailError, OSError) as error:
            logger.warning("%s. It is recorded by its address alone.", describe(error))
            if not remote.has_local_copy:
                found.others.append(uri_reference(remote.typed))
    return found


def possible_copies(inputs: Sequence[StepInput], findings: Sequence[Finding]) -> Iterator[str]:
    """The nodes of a result that may be copies from a remote store whose pixels were not fetched.

    Only a label is surely new, if the remote store has its image's place and not its own.
    """
    unread = [item for item in inputs if not item.has_pixels_read]

    def has(item: StepInput, node: str) -> bool:
        return bool(
            item.store and item.store.is_node(item.top if node == "." else names.join(item.top, node))
        )

    def is_surely_a_new_label(node: NodeSnapshot) -> bool:
        image = node.image
        return image is not None and all(has(item, image) and not has(item, node.path) for item in unread)

    if unread:
        new = (finding.node for finding in findings if finding.status == "new")
        yield from (node.path for node in new if not is_surely_a_new_label(node))
