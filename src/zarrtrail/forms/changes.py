"""The files that carrying out a plan writes into a store and takes out of it. Nothing is written here."""

import json
import os
import secrets
import shlex
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from zarrtrail.files import limits, names
from zarrtrail.files.documents import as_text, parse, serialize, validate
from zarrtrail.files.names import join
from zarrtrail.files.own_entry import OwnEntry
from zarrtrail.forms.context import Context, ProvenPlan, Stopwatch
from zarrtrail.forms.options import Normalized
from zarrtrail.forms.outcomes import chunk_files, data_size, with_outcome
from zarrtrail.models.outcome import Outcome
from zarrtrail.models.shallow import ChunkDigests, Plan, PoolNote, ShallowSidecar
from zarrtrail.ngff.attributes import OWN_MARKER, hide_image, lists_images, marker_of_pixels
from zarrtrail.ngff.edit import Edits
from zarrtrail.ngff.finder import is_pool
from zarrtrail.ngff.tree import Tree
from zarrtrail.pool.space import chunk_files_in
from zarrtrail.provenance import history
from zarrtrail.provenance.declaration import with_steps
from zarrtrail.provenance.embedding import codes_of, embed_codes, produced_nodes


@dataclass
class Changes:
    """The files to write and the folders to remove, and the outcome that they give."""

    outcome: Outcome
    entry: OwnEntry
    files: dict[str, bytes] = field(default_factory=dict)  # sidecars first
    leaving: dict[str, list[str]] = field(default_factory=dict)  # each folder that goes -> the arrays in it
    strays: tuple[str, ...] = ()


def preview(plan: ProvenPlan, context: Context, watch: Stopwatch) -> Normalized:
    """What applying a plan would give, for a dry run."""
    pool = plan.request.keeping.pool
    given = {array.dropped.digest: array.dropped.size for array in plan.proven if array.kept_by == "own"}
    offers = plan.sharing.offers if plan.sharing else ()
    in_pool = [Path(pool, digest) for digest in offers if pool]
    linked = sum(file.size for pin in in_pool for file in chunk_files_in(pin))
    return Normalized(changes_for(plan, context, watch, linked).outcome, for_the_pool=given)


def changes_for(plan: ProvenPlan, context: Context, watch: Stopwatch, bytes_linked: int) -> Changes:
    tree = plan.store.tree
    edits = Edits(plan.store.tree)
    if context.options.embed_iscc:
        embed_codes(edits, codes_of(produced_nodes(tree, plan.examination.comparison.findings)))
    outcome = outcome_of(plan, bytes_linked)
    if not context.options.follows_a_step:
        outcome = outcome.model_copy(update={"inputs": ()})
    changes = Changes(outcome, with_outcome(tree, outcome))
    if not (plan.drops and plan.is_dropping):
        if edits.documents:
            edits.consolidate()
        partners = {} if plan.drops else plan.contribution.sidecars(outcome, watch.timings)
        changes.files = {name: serialize(value) for name, value in partners.items()} | edits.files()
        return changes

    if context.options.follows_a_step:
        _add_check(edits, plan, plan.drops, watch.started)
    sidecar = _take_out(plan, plan.drops, edits, changes)
    documents = edits.files()
    files = {names.SHALLOW: sidecar} | _companions(plan, outcome, context) | documents
    replaced = [*_metadata(tree, changes), *filter(tree.has_file, documents)]
    freed = sum(array.dropped.size for array in plan.proven) + sum(len(tree.read(path)) for path in replaced)
    size = outcome.bytes_before - freed + sum(map(len, files.values()))

    def reports(bytes_after: int) -> tuple[Outcome, dict[str, bytes]]:
        sized = outcome.model_copy(update={"bytes_after": bytes_after})
        partners = plan.contribution.sidecars(sized, watch.timings)
        return sized, {name: serialize(value) for name, value in partners.items()}

    # The size counts the sidecars that state it, so it is raised until it holds.
    stated = size
    while True:
        changes.outcome, partners_files = reports(stated)
        changes.entry = with_outcome(tree, changes.outcome)
        total = size + sum(map(len, (*partners_files.values(), *changes.entry.files().values())))
        if total == stated:
            break
        stated = total
    changes.files = partners_files | files
    return changes


def outcome_of(plan: ProvenPlan, bytes_linked: int) -> Outcome:
    tree, comparison = plan.store.tree, plan.examination.comparison
    size = data_size(tree)
    proven = plan.proven if plan.is_dropping else ()
    trusted = any(array.kept_by == "trusted" for array in proven)
    reason = plan.reason
    if trusted:
        reason += "; the source was not checked, but taken on trust (--trust-snapshot)"
    if plan.drops and not plan.is_dropping:
        reason += ", but later jobs had yet to read them"
    pool = str(plan.request.keeping.pool)
    sources = {pool if array.kept_by == "own" else array.dropped.source.store for array in proven}
    return Outcome(
        path=str(plan.location),
        result="normalized" if plan.is_dropping else "kept-full",
        decision="eligible" if plan.drops else "keep-full",
        reason=reason,
        bytes_before=size,
        bytes_after=size,
        attention=plan.attention,
        trusted=trusted,
        contract=plan.contribution.contract if plan.is_dropping else None,
        nodes={finding.node.path: finding.status for finding in comparison.findings},
        inputs=tuple(store.path for store in comparison.inputs),
        sources=tuple(sorted(sources)),
        slurm_job_id=history.slurm_job_id(),
        mode=plan.request.mode,
        chunk_files=chunk_files(tree) - sum(len(array.ours.chunks) for array in proven),
        bytes_linked=bytes_linked,
        could_save=plan.could_save,
        unchanged=plan.unchanged_sizes,
    )


def _add_check(edits: Edits, plan: ProvenPlan, drops: Plan, started: datetime) -> None:
    root = plan.store.root
    attributes = edits.attributes(".")
    images, labels = (sum(node.status == s for node in drops.nodes) for s in ("unchanged", "inherited"))
    total = sum(node.identity.role == "image" for node in drops.nodes)
    trusted = any(array.kept_by == "trusted" for array in plan.proven)
    pairs = zip(drops.nodes, plan.examination.nodes, strict=True)
    equal = ((ours, node) for ours, node in pairs if ours.status in ("unchanged", "inherited"))
    compared = not trusted and all(array.was_compared for array in plan.proven)
    levels = compared and all(len(ours.arrays) == len(node.arrays) for ours, node in equal)
    check = history.check_step(
        plan.location, started, images, labels, trusted=trusted, of_images=total, levels=levels
    )
    steps = history.steps_in(attributes, root)
    last = steps[-1] if steps and history.is_check(steps[-1]) else None
    if not (last and (plan.request.earlier or last.get("outputs") == check["outputs"])):
        edits.set_attributes(".", with_steps(attributes, [*steps, check], root))


def _metadata(tree: Tree, changes: Changes) -> list[str]:
    """The documents in the folders that go."""
    return [path for top in changes.leaving for node in tree.nodes(top) for path in tree.metadata_files(node)]


def _take_out(plan: ProvenPlan, drops: Plan, edits: Edits, changes: Changes) -> bytes:
    """Hide what readers would misread, and return the sidecar that says how to bring it all back."""
    tree = plan.store.tree
    dropped = [node for node in drops.nodes if node.arrays]
    for node in dropped:
        arrays = [array.path for array in node.arrays]
        changes.leaving |= {node.path: arrays} if node.image else {path: [path] for path in arrays}
    images = [node.image or node.path for node in dropped]
    is_partial = any(not node.arrays for node in drops.nodes if node.identity.role == "image")
    # A reader that can list a plate's fields skips or zeroes those that it cannot read.
    hides_lists = is_partial or not plan.contribution.contract
    above = {parent.as_posix() for path in images for parent in Path(path).parents} if hides_lists else set()
    hidden = {}
    for path in dict.fromkeys([*images, *(g for g in sorted(above) if lists_images(edits.attributes(g)))]):
        marker = OWN_MARKER if is_partial else plan.contribution.marker
        if path in drops.by_path and path != ".":
            marker = marker | marker_of_pixels(drops.by_path[path].identity.iscc)
        shown, taken = hide_image(edits.attributes(path), marker, listing=hides_lists)
        edits.set_attributes(path, shown)
        hidden[path] = json.dumps(taken)
    leaving = {path: tree.read(path) for path in sorted(_metadata(tree, changes))}
    for data, path in {data: path for path, data in leaving.items()}.items():
        parse(data, tree.locate(path))
    changes.strays = tuple(join(p.dropped.path, stray) for p in plan.proven for stray in p.ours.strays)
    sidecar = ShallowSidecar(
        plan=drops,
        contract=plan.contribution.contract,
        hidden=hidden,
        documents={path: as_text(data) for path, data in leaving.items()},
        strays=changes.strays,
        consolidated=edits.consolidate(leaving=leaving.keys()),
    )
    # Read it back as a restore will, while the arrays are still here.
    data = serialize(sidecar.to_dict())
    validate(ShallowSidecar, parse(data, names.SHALLOW), names.SHALLOW)
    return data


def _companions(plan: ProvenPlan, outcome: Outcome, context: Context) -> dict[str, bytes]:
    """The files beside the sidecar. A restore needs none of them."""
    files = {names.README: readme(outcome.sources)}
    on_pins = [array.dropped.source for array in plan.proven if array.kept_by == "pin"]
    note = pool_note(plan.location, {place.path: place.store for place in on_pins})
    if note:
        files[names.PINS] = note
    digests = {}
    for array in plan.proven:
        source, digest = array.theirs, array.dropped.source_digest
        if source and digest and source.size > limits.QUICK_TO_CHECK and len(source.chunks) > 1:
            digests[digest] = context.identifier.chunk_digests(source, digest)
    if digests:
        files[names.CHUNKS] = serialize(ChunkDigests(arrays=digests).to_dict())
    return files


def pool_note(location: Path, sources: dict[str, str]) -> bytes | None:
    """The note on a store's pins, if it has any. `sources` maps each source array to its store or pool."""
    pools = {store for store in set(sources.values()) if is_pool(Path(store))}
    if not pools:
        return None
    note = PoolNote(
        store=str(location),
        relative=tuple(os.path.relpath(location, pool) for pool in sorted(pools)),
        pins=tuple(sorted(path for path, store in sources.items() if store in pools)),
        token=secrets.token_hex(8),
    )
    return serialize(note.to_dict())


def readme(sources: tuple[str, ...]) -> bytes:
    """What a person who is handed a shallow store needs to know."""
    lines = [shlex.quote(source) for source in sources[:10]]
    if len(sources) > 10:
        lines.append("...")
    listed = "".join(f"    {line}\n" for line in lines)
    return os.fsencode(
        "This OME-Zarr store is shallow: pixels that a processing step left unchanged are not stored in it\n"
        f"again, so viewers cannot open it as it is. They were last seen in:\n\n{listed}\n"
        "With the Python package zarrtrail, in this folder:\n\n"
        "    zarrtrail status .     shows where the pixels are now\n"
        "    zarrtrail serve .      lets a viewer open the store\n"
        "    zarrtrail restore .    brings the pixels back, and removes this file\n\n"
        "Keep the hidden files in this folder. If you were sent this store alone, ask for a copy made with\n"
        "`zarrtrail export`.\n"
    )
