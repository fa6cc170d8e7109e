"""Normalizing stores against one set of inputs: screening and locking, then the attempt."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid5

from zarrtrail.biomero.projection import OWN_IMAGE, Helper
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.shallow import Plan
from zarrtrail.provenance.history import slurm_job_id
from zarrtrail.shallow.attempt import Attempt
from zarrtrail.shallow.inputs import Inputs
from zarrtrail.shallow.options import Context, Normalized, Options, Request
from zarrtrail.shallow.origins import Homes
from zarrtrail.shallow.screening import already_shallow, full_outcome, screen
from zarrtrail.store import journal
from zarrtrail.store.files import real
from zarrtrail.store.finder import is_shallow


class Normalizer:
    def __init__(
        self,
        inputs: Inputs,
        options: Options,
        identifier: Identifier,
        pending: Mapping[Path, Plan] | None = None,
    ) -> None:
        """`pending` holds the plans of inputs that are full now but will be made shallow."""
        self.inputs, self.identifier = inputs, identifier
        job = slurm_job_id()
        task = options.task_id or (uuid5(inputs.workflow_id, job) if job else None)
        helper = Helper(options.image or OWN_IMAGE, task, job)
        self._context = Context(inputs, options, identifier, Homes(pending, inputs.roots), helper)
        identifier.learn(node for store in inputs.stores for node in store.nodes)

    def normalize(self, path: Path, request: Request | None = None) -> Normalized:
        """Raises only for a shallow store. Any other that fails stays full, and its outcome says why."""
        root = real(path)
        try:
            if untouched := screen(path, self.inputs):
                return Normalized(untouched)
            with ExitStack() as locks:
                if self._context.options.dry_run:
                    journal.refuse_if_interrupted(root)
                else:
                    locks.enter_context(journal.changing(root))
                if is_shallow(root) and (standing := already_shallow(root, self._context)):
                    return Normalized(standing)
                return Attempt(self._context, root, request or Request(), locks).run()
        except (ZarrtrailError, OSError) as error:
            if is_shallow(root):
                raise
            return Normalized(full_outcome(root, describe(error), attention=True, failed=True))
