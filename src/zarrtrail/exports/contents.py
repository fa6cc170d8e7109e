"""What an export holds: a store's data, its history without this machine's paths, and an RO-Crate."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from zarrtrail.exports.crate import CRATE, crate_metadata
from zarrtrail.exports.paths import Relocation, project_folders
from zarrtrail.models.errors import DataError
from zarrtrail.provenance import history
from zarrtrail.provenance.claims import listed_identities
from zarrtrail.provenance.reading import node_steps, with_ancestors
from zarrtrail.provenance.steps import RecordedStep
from zarrtrail.store import names
from zarrtrail.store.documents import Json
from zarrtrail.view.subset import Subset

logger = logging.getLogger(__name__)

_STAYING_BEHIND = (
    ".zarrtrail",
    ".biomero-",
    ".snakemake",
    ".nextflow",
    ".command.",
    ".exitcode",
    ".DS_Store",
)
_EARLIER_CRATE = "ro-crate-metadata.earlier.json"


def _with_identities(subset: Subset, node: str, step: Json) -> Json:
    """The step with the identities of the exported nodes in it, as the file that lists them stays behind."""
    written = history.written_node(step)
    if "path" not in written or (listed := listed_identities(subset.store, written)) is None:
        return step
    kept = {
        path: code for path, code in listed.items() if path == "." or subset.includes(names.join(node, path))
    }
    return step | {"outputs": [written | {history.IDENTITIES: kept}, *step["outputs"][1:]]}


def _histories(subset: Subset) -> dict[str, list[Json]]:
    found = {}
    for node in with_ancestors(
        folder for folder, name in map(names.split, subset.paths) if name in names.METADATA
    ):
        with suppress(DataError):  # what is not a history is copied as it is
            found[node] = [_with_identities(subset, node, step) for step in node_steps(subset.store, node)]
    return {node: steps for node, steps in found.items() if steps}


def prepare(subset: Subset, name: str, license: str | None, authors: Sequence[str]) -> None:
    """Turn a store's files into those of its export."""
    for path in list(subset.paths):
        if any(part.startswith(_STAYING_BEHIND) for part in path.split("/")):
            del subset.paths[path]
    root, histories = subset.store.root, _histories(subset)
    runs = [RecordedStep(step) for step in history.merged(histories.values())]
    known = (found.location for run in runs for key in ("inputs", "outputs") for found in run.references(key))
    relocation = Relocation(project_folders(root, runs), known)

    def publish(node: str, attributes: Json) -> Json:
        return history.with_steps(attributes, list(map(relocation.step, histories[node])), root / node)

    for node in histories:
        subset.edit(node, publish)
    if CRATE in subset.paths:
        logger.warning("%s has an RO-Crate of its own, which is exported as %s", root, _EARLIER_CRATE)
        subset.add(_EARLIER_CRATE, b"".join(subset.blocks(CRATE)))
    published = [RecordedStep(relocation.step(run.raw)) for run in runs]
    subset.add(CRATE, crate_metadata(name, published, license, authors))
    subset.consolidate()
