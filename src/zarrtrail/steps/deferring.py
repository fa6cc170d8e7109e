"""Identifying large raw data while the step runs, so that the step need not wait for it."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

from zarrtrail.files.as_listed import DiskAsListed
from zarrtrail.files.gentle import BUFFER, GentleWorkers, can_work_gently, working_gently
from zarrtrail.files.limits import MIB
from zarrtrail.files.workers import Workers
from zarrtrail.identities.walk import slab_size
from zarrtrail.models.errors import DataError, ZarrtrailError
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.ngff.array import StoredArray, list_array
from zarrtrail.ngff.chunks import ChunkReader
from zarrtrail.ngff.codecs import load_decoders
from zarrtrail.ngff.discovery import unlisted_labels
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.layout import Shape
from zarrtrail.steps.examining import nodes_in
from zarrtrail.steps.identifying import Identifying, one_job_hashing
from zarrtrail.steps.job import Job
from zarrtrail.steps.project import Project
from zarrtrail.steps.scopes import Scope

# In stored bytes. Less than this is hashed in a moment, and its identity is then safe from the step.
_WORTH_DEFERRING = 16 * MIB
# A small buffer decodes a large slab in several passes, and each may read its chunks again.
_MOST_PASSES = 8


class Deferred(Identifying):
    """The snapshot of a scope whose listings and metadata are read before the step, and its chunks later.

    A chunk that the step has touched by then is refused, so the snapshot is the input's, or has no nodes.
    """

    def __init__(self, job: Job, project: Project, workers: Workers, store: Hierarchy, scope: Scope) -> None:
        super().__init__(job, project, workers, store, scope)
        self._disk = DiskAsListed({})
        self._threads = workers.threads
        self._finished: StoreSnapshot | None = None

    def prepare(self) -> bool:
        """Read all that must be read before the step. Returns False if the scope is better hashed now."""
        if self._store.sidecar or self._store.tree.volume.kind:
            return False
        try:
            unknown = self._unknown_arrays()
            if not (_is_worth_deferring(unknown) and can_work_gently(self._job.memory)):
                return False
            files = {
                f"{array.folder}/{key}": array.chunks[key] for array, _ in unknown for key in array.chunks
            }
            self._disk = DiskAsListed(files)
            with self._disk.ranges(min(files)):
                pass  # a mount on which an open file differs from its listing would have all refused
        except (ZarrtrailError, OSError):  # hashing it now gives the reason
            return False
        self._store.tree.volume = self._disk
        largest_chunk = max(array.layout.chunk_bytes for array, _ in unknown)
        self._threads = min(self._threads, BUFFER // (2 * largest_chunk))
        load_decoders()  # two threads that import the same package at once may each get half of it
        return True

    def _unknown_arrays(self) -> list[tuple[StoredArray, Shape]]:
        """The arrays that must be read, each with its walk."""
        self._recall()
        store = self._store
        nodes = nodes_in(store, self._scope.node)
        nodes += unlisted_labels(store, nodes)
        arrays = ((list_array(store.tree, node.arrays[0]), node.axes.walk) for node in nodes)
        return [(array, walk) for array, walk in arrays if not self._identifier.has_remembered(array, walk)]

    def work_gently(self, stop: threading.Event) -> None:
        """Hash until that is done or is stopped, unless another job is doing the same."""
        lease = self._project.workdir.lease("hashing-gently", self._scope.path, alone=True, wait=False)
        with suppress(ZarrtrailError, OSError), lease as is_first:
            if is_first:
                self._identifier.workers = GentleWorkers(self._threads, self._job.memory, stop)
                self._finished = self._identify()

    def finish(self) -> StoreSnapshot:
        """The scope's snapshot, once the step has ended."""
        if self._finished:
            return self._finished
        self._identifier.workers = self._workers
        with one_job_hashing(self._project, self._scope):
            return self.snapshot()

    def _read(self) -> StoreSnapshot:
        self._disk.refused.clear()
        try:
            return super()._read()
        finally:
            if self._disk.refused:
                said = f"was changed while {self._job.title} ran, before it had been identified"
                raise DataError(f"{self._disk.refused[0]} {said}")


def _fits_the_buffer(array: StoredArray, walk: Shape) -> bool:
    is_small = (
        2 * array.layout.chunk_bytes <= BUFFER and slab_size(array.layout, walk) <= _MOST_PASSES * BUFFER
    )
    return is_small and not ChunkReader(array).needs_zarr_python


def _is_worth_deferring(arrays: Sequence[tuple[StoredArray, Shape]]) -> bool:
    is_large = sum(array.size for array, _ in arrays) >= _WORTH_DEFERRING
    return is_large and all(_fits_the_buffer(array, walk) for array, walk in arrays)


def hashing_beside_the_step(scopes: Sequence[Deferred]) -> AbstractContextManager[None]:
    """Hash the deferred scopes for as long as this block lasts."""

    def work(stop: threading.Event) -> None:
        for scope in scopes:
            scope.work_gently(stop)

    return working_gently(work) if scopes else nullcontext()
