"""Identifying a scope that a job reads: before its step, or for large raw data, while the step runs."""

import logging
import math
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

from zarrtrail.files.gentle import BUFFER, GentleWorkers, can_work_gently, working_gently
from zarrtrail.files.limits import MIB
from zarrtrail.files.workers import Workers
from zarrtrail.identities.identifier import Identifier
from zarrtrail.identities.walk import slab_size
from zarrtrail.models.errors import DataError, ZarrtrailError, describe
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.ngff.array import StoredArray, list_array
from zarrtrail.ngff.chunks import ChunkReader
from zarrtrail.ngff.codecs import load_decoders
from zarrtrail.ngff.discovery import unlisted_labels
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.layout import Shape
from zarrtrail.ngff.tree import Tree
from zarrtrail.steps.examining import nodes_in, snapshot_scope
from zarrtrail.steps.job import Job
from zarrtrail.steps.project import Project
from zarrtrail.steps.scopes import Scope

logger = logging.getLogger(__name__)

# In stored bytes. Less than this is hashed in a moment, and its identity is then safe from the step.
_WORTH_PUTTING_OFF = 16 * MIB
# A small buffer decodes a large slab in several passes, and each reads its chunks again.
_MOST_PASSES = 8


def one_job_hashing(project: Project, scope: Scope) -> AbstractContextManager[bool]:
    """The claim by which the jobs that read one scope wait for the first of them to hash it."""
    return project.workdir.lease("hashing", scope.path, alone=True)


class Identifying:
    """The making of one scope's snapshot. It describes the files as `store` has listed them."""

    def __init__(self, job: Job, project: Project, workers: Workers, store: Hierarchy, scope: Scope) -> None:
        self._job = job
        self._project = project
        self._workers = workers
        self._store = store
        self._scope = scope
        self._identifier = Identifier(workers, project.known_codes)
        self._put_off: dict[str, StoredArray] = {}  # the arrays that are read during or after the step
        self._snapshot: StoreSnapshot | None = None

    def put_off(self) -> bool:
        """Prepare to hash during the step, by reading all metadata now. Returns False if that is no gain."""
        store = self._store
        if store.sidecar or store.tree.volume.kind:
            return False
        self._recall()
        unknown = {}
        try:
            nodes = nodes_in(store, self._scope.node)
            for node in (*nodes, *unlisted_labels(store, nodes)):
                array = list_array(store.tree, node.arrays[0])
                if not self._identifier.has_remembered(array):
                    unknown[node.arrays[0]] = array
                    if not _fits_the_buffer(array, node.axes.walk):
                        return False
        except (ZarrtrailError, OSError):  # `snapshot` says why
            return False
        is_large = sum(array.size for array in unknown.values()) >= _WORTH_PUTTING_OFF
        if is_large and can_work_gently(self._job.memory):
            load_decoders()  # two threads that import the same package at once may each get half of it
            self._put_off = unknown
        return bool(self._put_off)

    def work_gently(self, stop: threading.Event) -> None:
        """Hash until that is done or is stopped, unless another job is doing the same."""
        largest_chunk = max(map(_chunk_bytes, self._put_off.values()))
        threads = min(self._workers.threads, BUFFER // (2 * largest_chunk))
        lease = self._project.workdir.lease("hashing-gently", self._scope.path, alone=True, wait=False)
        with suppress(ZarrtrailError, OSError), lease as is_first:
            if is_first:
                self._identifier.workers = GentleWorkers(threads, self._job.memory, stop)
                self._snapshot = self._identify()

    def finish(self) -> StoreSnapshot:
        """The snapshot of a scope that was put off, once the step has ended."""
        if self._snapshot:
            return self._snapshot
        self._identifier.workers = self._workers
        with one_job_hashing(self._project, self._scope):
            return self.snapshot()

    def snapshot(self) -> StoreSnapshot:
        """The scope's snapshot. If it cannot be identified, the snapshot says why."""
        try:
            return self._identify()
        except (ZarrtrailError, OSError) as error:
            logger.warning("%s. What %s makes from it stays full.", describe(error), self._job.title)
            root = self._scope.root
            return StoreSnapshot(path=str(root), name=root.name, problem=describe(error))

    def _recall(self) -> StoreSnapshot | None:
        known = self._project.cache.identities(self._scope)
        self._identifier.remember(known.nodes if known else ())
        return known

    def _identify(self) -> StoreSnapshot:
        known = self._recall()
        try:
            snapshot = snapshot_scope(self._store, self._scope.node, self._identifier)
        except (ZarrtrailError, OSError):
            self._refuse_if_changed()  # that is the better explanation
            raise
        self._refuse_if_changed()
        if snapshot != known:
            self._project.cache.set_identities(self._scope, snapshot)
        return snapshot

    def _refuse_if_changed(self) -> None:
        """What was read since the step began counts only if its files are still those from before."""
        tree = Tree(self._scope.root)
        for path, before in self._put_off.items():
            if not (self._identifier.has_remembered(before) or _is_unchanged(tree, path, before)):
                raise DataError(
                    f"{before.folder} was changed while {self._job.title} ran, before it had been identified"
                )


def _chunk_bytes(array: StoredArray) -> int:
    return math.prod(array.layout.chunk_shape) * array.layout.dtype.itemsize


def _fits_the_buffer(array: StoredArray, walk: Shape) -> bool:
    is_small = 2 * _chunk_bytes(array) <= BUFFER and slab_size(array.layout, walk) <= _MOST_PASSES * BUFFER
    return is_small and not ChunkReader(array).needs_zarr_python


def _is_unchanged(tree: Tree, path: str, before: StoredArray) -> bool:
    with suppress(ZarrtrailError, OSError):
        return list_array(tree, path).same_files(before)
    return False


def hashing_beside_the_step(scopes: Sequence[Identifying]) -> AbstractContextManager[None]:
    """Hash the scopes that were put off, for as long as this block lasts."""

    def work(stop: threading.Event) -> None:
        for identifying in scopes:
            identifying.work_gently(stop)

    return working_gently(work) if scopes else nullcontext()
