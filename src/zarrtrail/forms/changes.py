"""The files that carrying out a plan writes into a store and takes out of it. Nothing is written here."""

import json
import os
import secrets
import shlex
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from zarrtrail.forms.context import Context, ProvenPlan, Stopwatch
from zarrtrail.forms.options import Normalized
from zarrtrail.forms.outcomes import chunk_files, data_size, outcome_sidecar
from zarrtrail.forms.proof import Proven
from zarrtrail.models.outcome import Outcome
from zarrtrail.models.shallow import ChunkDigests, Plan, PoolNote, ShallowSidecar
from zarrtrail.provenance import history
from zarrtrail.provenance.embedding import embed_codes, produced_nodes
from zarrtrail.store import limits, names
from zarrtrail.store.attributes import OWN_MARKER, hide_image, lists_images
from zarrtrail.store.documents import Json, as_text, parse, serialize, validate
from zarrtrail.store.edit import Edits
from zarrtrail.store.finder import is_pool
from zarrtrail.store.names import join
from zarrtrail.store.tree import Tree
from zarrtrail.store.workers import Workers

_SIZE_TO_COME = 10**18 - 1
_QUICK_TO_CHECK = 32 * limits.MIB


@dataclass
class Changes:
    """The files to write and the folders to remove, and the outcome that they give."""

    outcome: Outcome
    files: dict[str, bytes] = field(default_factory=dict)  # sidecars first
    leaving: dict[str, list[str]] = field(default_factory=dict)  # each folder that goes -> the arrays in it
    strays: tuple[str, ...] = ()


def preview(plan: ProvenPlan, context: Context, watch: Stopwatch) -> Normalized:
    """What applying a plan would give, for a dry run."""
    linked = sum(twin.chunk.info.size for twin in plan.twins)
    return Normalized(changes_for(plan, context, watch, linked).outcome, plan.drops)


def changes_for(plan: ProvenPlan, context: Context, watch: Stopwatch, linked: int) -> Changes:
    """`linked` is the size of the chunks that share their files."""
    tree, edits = plan.store.tree, Edits(plan.store.tree)
    if context.options.embed_iscc:
        embed_codes(edits, produced_nodes(tree, plan.examination.comparison.findings))
    changes = Changes(_outcome(plan, linked))
    if not context.options.follows_a_step:
        changes.outcome = changes.outcome.model_copy(update={"inputs": ()})
    elif plan.drops:
        _add_check(edits, plan, plan.drops, watch.started)
    if not plan.drops or plan.request.hold:
        if edits.documents:
            edits.consolidate()
        partners = plan.contribution.sidecars(changes.outcome, watch.timings) if not plan.drops else {}
        changes.files = _sidecars(changes.outcome, dict(partners)) | edits.files()
        return changes
    sidecar = _take_out(plan, plan.drops, edits, changes)
    files = (
        {names.SHALLOW: sidecar} | _companions(plan, changes.outcome, context) | (documents := edits.files())
    )
    freed = sum(p.dropped.size for p in plan.proven) + sum(
        len(tree.read(p)) for p in _metadata(tree, changes)
    )
    freed += sum(len(tree.read(path)) for path in documents if tree.has_file(path))
    # The size counts the sidecars that state it, so they get a field of fixed width to fill in.
    unsized = changes.outcome.model_copy(update={"bytes_after": _SIZE_TO_COME})
    reports = _sidecars(unsized, dict(plan.contribution.sidecars(unsized, watch.timings)))
    size = unsized.bytes_before - freed + sum(map(len, (*files.values(), *reports.values())))
    changes.outcome = unsized.model_copy(update={"bytes_after": size})
    blank, filled = (b'"bytesAfter":%-18d' % number for number in (_SIZE_TO_COME, size))
    changes.files = {name: data.replace(blank, filled) for name, data in reports.items()} | files
    return changes


def _sidecars(outcome: Outcome, partners: dict[str, Json]) -> dict[str, bytes]:
    return {names.OUTCOME: outcome_sidecar(outcome)} | {name: serialize(v) for name, v in partners.items()}


def _outcome(plan: ProvenPlan, linked: int) -> Outcome:
    tree, comparison, drops = (
        plan.store.tree,
        plan.examination.comparison,
        plan.drops and not plan.request.hold,
    )
    size = data_size(tree)
    proven = plan.proven if drops else ()
    trusted, reason = any(not array.theirs for array in proven), plan.reason
    if trusted:
        reason += "; the source was not checked, but taken on trust (--trust-snapshot)"
    return Outcome(
        path=str(plan.location),
        result="normalized" if drops else "kept-full",
        decision="eligible" if plan.drops else "keep-full",
        reason=f"{reason}, but later jobs had yet to read them" if plan.drops and not drops else reason,
        bytes_before=size,
        bytes_after=size,
        attention=plan.attention,
        trusted=trusted,
        contract=plan.contribution.contract if drops else None,
        nodes={finding.node.path: finding.status for finding in comparison.findings},
        inputs=tuple(store.path for store in comparison.inputs),
        sources=tuple(sorted({array.dropped.source.store for array in proven})),
        slurm_job_id=history.slurm_job_id(),
        mode=plan.mode,
        chunk_files=chunk_files(tree) - sum(len(array.ours.chunks) for array in proven),
        bytes_linked=linked,
        could_save=plan.could_save,
        unprotected=tuple(sorted({p.dropped.source.store for p in proven if p.durability != "stable"})),
    )


def _add_check(edits: Edits, plan: ProvenPlan, drops: Plan, started: datetime) -> None:
    root, attributes = plan.store.root, edits.attributes(".")
    images, labels = (sum(node.status == s for node in drops.nodes) for s in ("unchanged", "inherited"))
    total = sum(node.identity.role == "image" for node in drops.nodes)
    trusted = any(not array.theirs for array in plan.proven)
    pairs = zip(drops.nodes, plan.examination.nodes, strict=True)
    equal = ((ours, node) for ours, node in pairs if ours.status in ("unchanged", "inherited"))
    levels = not trusted and all(len(ours.arrays) == len(node.arrays) for ours, node in equal)
    check = history.check_step(
        plan.location, started, images, labels, trusted=trusted, of_images=total, levels=levels
    )
    steps = history.steps_in(attributes, root)
    last = steps[-1] if steps and history.is_check(steps[-1]) else None
    if not (last and (plan.request.earlier or last.get("outputs") == check["outputs"])):
        edits.set_attributes(".", history.with_steps(attributes, [*steps, check], root))


def _metadata(tree: Tree, changes: Changes) -> list[str]:
    """The documents in the folders that go."""
    return [path for top in changes.leaving for node in tree.nodes(top) for path in tree.metadata_files(node)]


def _take_out(plan: ProvenPlan, drops: Plan, edits: Edits, changes: Changes) -> bytes:
    """Hide what readers would misread, and return the sidecar that says how to bring it all back."""
    tree, dropped = plan.store.tree, [node for node in drops.nodes if node.arrays]
    for node in dropped:
        arrays = [array.path for array in node.arrays]
        changes.leaving |= {node.path: arrays} if node.image else {path: [path] for path in arrays}
    hiding = [node.image or node.path for node in dropped]
    is_partial = any(not node.arrays for node in drops.nodes if node.identity.role == "image")
    if is_partial:
        # A plate reader skips or zeroes a field that it cannot read, once it has read another.
        above = {parent.as_posix() for path in hiding for parent in Path(path).parents}
        hiding += [group for group in sorted(above) if lists_images(edits.attributes(group))]
    hidden = {}
    for path in dict.fromkeys(hiding):
        marker = OWN_MARKER if is_partial else plan.contribution.marker
        shown, taken = hide_image(edits.attributes(path), marker, listing=is_partial)
        edits.set_attributes(path, shown)
        hidden[path] = json.dumps(taken)
    leaving = {path: tree.read(path) for path in sorted(_metadata(tree, changes))}
    for data, path in {data: path for path, data in leaving.items()}.items():
        parse(data, tree.locate(path))
    changes.strays = tuple(join(p.dropped.path, stray) for p in plan.proven for stray in p.ours.strays)
    sidecar = ShallowSidecar(
        schema_version=1 if hidden.keys() == drops.dropped_images and not is_partial else 2,
        plan=drops,
        contract=plan.contribution.contract,
        hidden=hidden,
        documents={path: as_text(data) for path, data in leaving.items()},
        strays=changes.strays,
        consolidated=edits.consolidate(leaving=leaving.keys()),
    )
    # Read it back as a restore will, while the arrays are still here.
    validate(ShallowSidecar, parse(data := serialize(sidecar.to_dict()), names.SHALLOW), names.SHALLOW)
    return data


def _companions(plan: ProvenPlan, outcome: Outcome, context: Context) -> dict[str, bytes]:
    """The files beside the sidecar. A restore needs none of them."""
    files = {names.README: readme(outcome.sources)}
    if note := pool_note(plan.location, {p.dropped.source.path: p.dropped.source.store for p in plan.proven}):
        files[names.PINS] = note
    large = [
        p for p in plan.proven if p.theirs and p.theirs.size > _QUICK_TO_CHECK and len(p.theirs.chunks) > 1
    ]
    if large:
        digests = {
            p.dropped.source_digest or "": _chunk_digests(p, context.identifier.workers) for p in large
        }
        files[names.CHUNKS] = serialize(ChunkDigests(arrays=digests).to_dict())
    return files


def _chunk_digests(proven: Proven, workers: Workers) -> dict[str, str]:
    same_bytes = proven.dropped.digest == proven.dropped.source_digest
    arrays = [array for array in (proven.theirs, proven.ours if same_bytes else None) if array]
    array = max(arrays, key=lambda array: len(array.chunk_digests))
    array.digest(workers)  # reads only what has not been read
    return array.chunk_digests


def pool_note(location: Path, sources: dict[str, str]) -> bytes | None:
    """The note on a store's pins, if it has any. `sources` maps each source array to its store or pool."""
    if not (pools := {store for store in set(sources.values()) if is_pool(Path(store))}):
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
    listed = "".join(f"    {shlex.quote(source)}\n" for source in sources[:10]) + "    ...\n" * (
        len(sources) > 10
    )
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
