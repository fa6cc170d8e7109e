"""Our part after a step has succeeded. Whatever goes wrong here, the step's output stays."""

import logging
from contextlib import suppress
from pathlib import Path

from zarrtrail.provenance.writing import Recording
from zarrtrail.shallow.normalize import Normalizer
from zarrtrail.shallow.options import Normalized, Request
from zarrtrail.shallow.outcomes import failed_outcome, full_outcome, pass_through
from zarrtrail.shallow.restore import restore_in_place
from zarrtrail.shallow.screening import screen
from zarrtrail.store import names
from zarrtrail.store.documents import serialize
from zarrtrail.store.files import keeping_times, real, write_atomic
from zarrtrail.store.finder import enclosing_store

logger = logging.getLogger(__name__)


def finish_output(
    path: Path, recording: Recording | None, normalizer: Normalizer, request: Request | None = None
) -> Normalized:
    """Record the step in one output, and normalize it. Never raises."""
    root, request = real(path), request or Request()
    location = request.location or root
    try:
        is_ours = not (path.is_symlink() or pass_through(path) or normalizer.inputs.overlapping(root))
        if not is_ours and (untouched := screen(path, normalizer.inputs)):
            return Normalized(untouched)
        if recording:
            recording.append_to(root, location)
        finished = normalizer.normalize(root, request)
    except Exception as error:  # even a fault of ours must not cost the step's output
        logger.debug("bookkeeping for %s failed", path, exc_info=True)
        with suppress(Exception):
            restore_in_place(root, normalizer.identifier.workers)
        finished = Normalized(failed_outcome(root, error))
    if not finished.outcome.failed:
        return finished
    outcome = finished.outcome.model_copy(
        update={"path": str(location), "reason": f"zarrtrail failed: {finished.outcome.reason}"}
    )
    with suppress(OSError):  # so that a later report shows the failure too
        write_atomic(root / names.OUTCOME, serialize(outcome.to_dict()))
    return Normalized(outcome)


def finish_in_place(path: Path, recording: Recording, reason: str) -> None:
    """Record the step in a store that it modified, and say why that store is full."""
    with keeping_times([path]):
        recording.append_to(path)
        if enclosing_store(path) == path:
            write_atomic(path / names.OUTCOME, serialize(full_outcome(path, reason).to_dict()))
