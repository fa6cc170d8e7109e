"""What an export holds: a store's data, its history without this machine's paths, and an RO-Crate."""

import logging
import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from zarrtrail.exports.anonymous import Anonymizer
from zarrtrail.exports.crate import CRATE, crate_metadata
from zarrtrail.exports.partial_history import partial_histories
from zarrtrail.exports.paths import Relocation, project_folders
from zarrtrail.exports.trimming import noting_left_out
from zarrtrail.files import names
from zarrtrail.files.documents import Json
from zarrtrail.models.errors import DataError
from zarrtrail.models.provenance import (
    CODE_ROLES,
)
from zarrtrail.older import format2
from zarrtrail.provenance import history
from zarrtrail.provenance.ancestry import standing
from zarrtrail.provenance.declaration import with_steps, without_steps
from zarrtrail.provenance.history import Histories
from zarrtrail.provenance.reading import node_steps, with_ancestors
from zarrtrail.provenance.references import lies_in
from zarrtrail.provenance.secret_values import secrets_in
from zarrtrail.provenance.secrets import mask_step
from zarrtrail.provenance.statements import listed_identities, listed_tallies
from zarrtrail.provenance.steps import RecordedStep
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
_SHORTEST_NAME = 4
_EARLIER_CRATE = "ro-crate-metadata.earlier.json"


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


def _histories(subset: Subset, tallies: Mapping[str, Tally]) -> Histories:
    found = {}
    for node in with_ancestors(
        folder for folder, name in map(names.split, subset.paths) if name in names.METADATA
    ):
        with suppress(DataError):  # what is not a history is copied as it is
            found[node] = [_with_identities(subset, node, step) for step in node_steps(subset.store, node)]
    if tallies and "." in found:
        found["."].append(rewriting_step(tallies))
    return {node: steps for node, steps in found.items() if steps}


def _without_whole_config(step: Json) -> Json:
    left_out = format2.keys_with_whole_config(step)
    if not left_out:
        return step
    return noting_left_out({key: value for key, value in step.items() if key not in left_out}, left_out)


def _input_names(steps: Sequence[Json]) -> list[str]:
    """The names of the stores and files that some steps read. Code does not count."""
    read = (found for step in map(RecordedStep, steps) for found in step.references("inputs"))
    data = (found for found in read if found.name not in CODE_ROLES)
    return list(dict.fromkeys(posixpath.basename(found.location) for found in data))


def _warn_of_names_elsewhere(subset: Subset, input_names: Sequence[str]) -> None:
    """Name the documents in which the store's own writer has put the name of an input."""
    stems = {name.partition(".")[0] for name in input_names}
    telling = [
        re.escape(stem)
        for stem in stems
        if len(stem) >= _SHORTEST_NAME and not re.fullmatch(r"[a-z_]+", stem)
    ]
    if not telling:
        return
    pattern = re.compile("|".join(telling).encode(errors="replace"))
    documents = (
        path for path in subset.paths if names.split(path)[1] in names.METADATA or path.endswith(".xml")
    )
    holding = [path for path in documents if pattern.search(b"".join(subset.blocks(path)))]
    if holding:
        logger.warning("the store's own metadata still names an input, in: %s", _some(holding))


def _some(items: Sequence[str]) -> str:
    more = f" and {len(items) - _LISTED:,} more" if items[_LISTED:] else ""
    return ", ".join(items[:_LISTED]) + more


def _relocation(root: Path, steps: list[Json]) -> Relocation:
    runs = [RecordedStep(step) for step in steps]
    known = (found.location for run in runs for key in ("inputs", "outputs") for found in run.references(key))
    return Relocation(project_folders(root, runs), known)


def prepare(
    subset: Subset,
    tallies: Mapping[str, Tally],
    name: str,
    license: str | None,
    authors: Sequence[str],
    *,
    anonymous: bool,
) -> None:
    """Turn a store's files into those of its export. `tallies` are of the nodes that are encoded anew."""
    for path in list(subset.paths):
        if any(part.startswith(_STAYING_BEHIND) for part in path.split("/")):
            del subset.paths[path]
    root = subset.store.root
    stored = _histories(subset, tallies)
    all_steps = history.merged(stored.values())
    relocation = _relocation(root, all_steps)
    # One step's config may say that a word in another step's command is a password.
    named_secrets = secrets_in(all_steps)
    histories = {node: list(map(_without_whole_config, steps)) for node, steps in stored.items()}
    histories = partial_histories(subset, histories, relocation)

    anonymizer = Anonymizer(subset.label_names)

    def published(step: Json) -> Json:
        """A step without secrets and paths. Secrets go first, as one with a slash looks like a path."""
        masked = mask_step(step, named_secrets)
        return anonymizer.step(masked) if anonymous else relocation.step(masked)

    def publish(node: str, attributes: Json) -> Json:
        steps = list(map(published, histories[node]))
        return with_steps(attributes, steps, root / node) if steps else without_steps(attributes)

    for node in histories:
        subset.edit(node, publish)
    crate = names.join(subset.root, CRATE)
    if anonymous:  # an earlier crate repeats the history
        subset.paths.pop(names.join(subset.root, _EARLIER_CRATE), None)
    elif crate in subset.paths:
        logger.warning("%s has an RO-Crate of its own, which is exported as %s", root, _EARLIER_CRATE)
        subset.add(names.join(subset.root, _EARLIER_CRATE), b"".join(subset.blocks(crate)))
    in_copy = (steps for node, steps in histories.items() if lies_in(node, subset.root))
    travelling = history.merged(in_copy)
    runs = [RecordedStep(published(step)) for step in standing(travelling)]
    subset.add(crate, crate_metadata(name, runs, license, authors))
    subset.consolidate()
    input_names = _input_names(travelling)
    if anonymous:
        _warn_of_names_elsewhere(subset, input_names)
    elif input_names:
        logger.info("the history names these inputs, which --anonymous leaves out: %s", _some(input_names))
