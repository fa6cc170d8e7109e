"""Identifying a scope that a job reads."""

import logging
from contextlib import AbstractContextManager

from zarrtrail.files.workers import Workers
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.steps.examining import snapshot_scope
from zarrtrail.steps.job import Job
from zarrtrail.steps.project import Project
from zarrtrail.steps.scopes import Scope

logger = logging.getLogger(__name__)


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

    def snapshot(self) -> StoreSnapshot:
        """The scope's snapshot. If it cannot be identified, the snapshot says why."""
        try:
            return self._identify()
        except (ZarrtrailError, OSError) as error:
            logger.warning("%s. What %s makes from it stays full.", describe(error), self._job.title)
            root = self._scope.root
            return StoreSnapshot(path=str(root), name=root.name, problem=describe(error))

    def _recall(self) -> StoreSnapshot | None:
        """Take over what other jobs have found in the scope."""
        known = self._project.cache.identities(self._scope)
        self._identifier.remember(known.nodes if known else ())
        return known

    def _identify(self) -> StoreSnapshot:
        known = self._recall()
        snapshot = self._read()
        if snapshot != known:
            self._project.cache.set_identities(self._scope, snapshot)
        return snapshot

    def _read(self) -> StoreSnapshot:
        return snapshot_scope(self._store, self._scope.node, self._identifier)
