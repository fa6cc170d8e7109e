"""Reading format 2, which release 0.2.0 wrote."""

from contextlib import suppress
from pathlib import Path

from zarrtrail.files import names
from zarrtrail.files.documents import Json, read_model
from zarrtrail.files.file_tree import FileTree
from zarrtrail.files.own_entry import read_own_entry
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.models.provenance import CONFIG, CONFIG_FILE, FORMAT, STEP_FORMAT
from zarrtrail.models.shallow import LinkedMarker, ShallowSidecar


def upgraded_sidecar(sidecar: ShallowSidecar, root: Path) -> ShallowSidecar:
    """A sidecar in today's format, which says of each source whether it is stable.

    In format 2, only the store's outcome tells that: it has a mode, and lists no unprotected source.
    """
    if sidecar.schema_version > 2:
        return sidecar
    plan = sidecar.plan
    outcome = read_own_entry(FileTree(root)).outcome or {}
    if outcome.get("mode") and not outcome.get("unprotected"):
        not_pinned = (array for array in plan.arrays.values() if not array.is_pinned)
        stable = {array.path: array.model_copy(update={"stable": True}) for array in not_pinned}
        plan = plan.with_arrays(stable, {})
    return sidecar.model_copy(update={"schema_version": 3, "plan": plan})


def may_link_to_raw_data(root: Path) -> bool:
    """Whether a store was linked in format 2, whose hard links need not lead into a pool."""
    with suppress(ZarrtrailError, OSError):
        return read_model(LinkedMarker, root / names.LINKED).schema_version == 1
    return False


def keys_with_whole_config(step: Json) -> set[str]:
    """The keys in which a step of format 2 holds the whole config, whether or not its code read any."""
    version = step.get(FORMAT)
    if isinstance(version, int) and version >= STEP_FORMAT:
        return set()
    return step.keys() & {CONFIG, CONFIG_FILE}
