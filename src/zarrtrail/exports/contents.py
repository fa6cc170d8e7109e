"""What the export of a store holds: its data, and its histories without this machine's paths."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress

from zarrtrail.exports.anonymous import telling_names
from zarrtrail.exports.partial_history import partial_histories
from zarrtrail.exports.publisher import Publisher, input_names, without_whole_config
from zarrtrail.files import names
from zarrtrail.files.documents import Json, as_text
from zarrtrail.models.errors import DataError
from zarrtrail.provenance import history
from zarrtrail.provenance.declaration import with_steps, without_steps
from zarrtrail.provenance.history import Histories
from zarrtrail.provenance.reading import node_steps, with_ancestors
from zarrtrail.provenance.references import lies_in
from zarrtrail.provenance.statements import listed_identities, listed_tallies
from zarrtrail.provenance.tallies import Tally, rewriting_step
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
_LISTED = 40


def _with_identities(subset: Subset, node: str, step: Json) -> Json:
    """The step with the exported nodes' identities and tallies, as the file that lists them stays behind."""
    written = history.written_node(step)
    if "path" not in written:
        return step
    lists = {
        history.IDENTITIES: listed_identities(subset.store, written),
        history.CHUNKS: listed_tallies(subset.store, written) or None,
    }
    exported = {
        key: {
            path: value
            for path, value in listed.items()
            if path == "." or subset.includes(names.join(node, path))
        }
        for key, listed in lists.items()
        if listed is not None
    }
    return step | {"outputs": [written | exported, *step["outputs"][1:]]}


def stored_histories(subset: Subset, tallies: Mapping[str, Tally]) -> Histories:
    """The history of each node that has one. `tallies` are of the nodes that are encoded anew."""
    found = {}
    for node in with_ancestors(
        folder for folder, name in map(names.split, subset.paths) if name in names.METADATA
    ):
        with suppress(DataError):  # what is not a history is copied as it is
            found[node] = [_with_identities(subset, node, step) for step in node_steps(subset.store, node)]
    if tallies and "." in found:
        found["."].append(rewriting_step(tallies))
    return {node: steps for node, steps in found.items() if steps}


def warn_of_names_elsewhere(subset: Subset, steps: Sequence[Json]) -> None:
    """Name the documents in which the store's own writer has put the name of an input."""
    pattern = telling_names(input_names(steps))
    if not pattern:
        return
    documents = (
        path
        for path in subset.paths
        if names.split(path)[1] in names.METADATA or path.endswith((".xml", ".json"))
    )
    holding = [path for path in documents if pattern.search(as_text(b"".join(subset.blocks(path))))]
    if holding:
        logger.warning("the store's own metadata still names an input, in: %s", some(holding))


def some(items: Sequence[str]) -> str:
    more = f" and {len(items) - _LISTED:,} more" if items[_LISTED:] else ""
    return ", ".join(items[:_LISTED]) + more


def publish(subset: Subset, stored: Histories, publisher: Publisher) -> list[Json]:
    """Turn a store's files into those of its export. Returns the steps that travel, as they are stored."""
    for path in list(subset.paths):
        if any(part.startswith(_STAYING_BEHIND) for part in path.split("/")):
            del subset.paths[path]
    histories = {node: list(map(without_whole_config, steps)) for node, steps in stored.items()}
    histories = partial_histories(subset, histories, publisher.relocation)

    def with_published_steps(node: str, attributes: Json) -> Json:
        steps = list(map(publisher.step, histories[node]))
        return with_steps(attributes, steps, subset.store.root / node) if steps else without_steps(attributes)

    for node in histories:
        subset.edit(node, with_published_steps)
    return history.merged(steps for node, steps in histories.items() if lies_in(node, subset.root))


def tell_of_input_names(steps: Sequence[Json]) -> None:
    named = input_names(steps)
    if named:
        logger.info("the history names these inputs, which --anonymous leaves out: %s", some(named))
