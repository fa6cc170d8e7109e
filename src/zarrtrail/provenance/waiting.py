"""Steps that wait to be written, because another running job may be editing the same documents.

They lie in a hidden folder of the store, and the last job to leave the store writes them.
"""

import os
import secrets
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from zarrtrail.files import journal, names
from zarrtrail.files.documents import Json, read_model, serialize
from zarrtrail.files.journal import commit_keeping_times
from zarrtrail.files.own_entry import read_own_entry, write_own_entry
from zarrtrail.files.workers import Workers
from zarrtrail.models.provenance import WaitingStep
from zarrtrail.ngff.edit import Edits
from zarrtrail.ngff.tree import Tree
from zarrtrail.provenance import history
from zarrtrail.provenance.declaration import newer_than_ours, with_steps
from zarrtrail.provenance.embedding import embed_codes
from zarrtrail.provenance.references import lies_in

# Starts the name of a file that holds only the root's short entry of a step on one part.
_SHORT = "part"


def may_be_edited(node: str, scopes: Sequence[str]) -> bool:
    """Whether a job with one of these scopes names a group, or a group above or below it."""
    return any(lies_in(node, scope) or lies_in(scope, node) for scope in scopes)


def has_waiting_steps(root: Path) -> bool:
    return (root / names.WAITING).exists()


def add_waiting_step(change: journal.Transaction, step: WaitingStep) -> None:
    kind = _SHORT if step.top != "." and step.steps.keys() <= {"."} else "step"
    change.write(f"{names.WAITING}/{kind}-{secrets.token_hex(8)}.json", serialize(step.to_dict()))


def _files(root: Path) -> list[Path]:
    return sorted((root / names.WAITING).glob("*-*.json"))


def waiting_histories(root: Path, *, with_parts: bool) -> dict[str, list[list[Json]]]:
    """The waiting steps of each node. A job on one part does not need the entries of all other parts."""
    found = defaultdict(list)
    for file in _files(root):
        if with_parts or not file.name.startswith(_SHORT):
            for node, steps in read_model(WaitingStep, file).steps.items():
                found[node].append(steps)
    return found


def write_waiting_steps(root: Path, workers: Workers) -> None:
    """Add all waiting steps to their documents. The caller holds the claim, and no job is at work."""
    files = _files(root)
    waiting = [read_model(WaitingStep, file) for file in files]
    waiting.sort(key=_when)
    tree = Tree(root)
    edits = Edits(tree)
    additions: dict[str, list[list[Json]]] = defaultdict(list)
    lost: dict[str, list[Json]] = defaultdict(list)
    declaration = newer_than_ours(step.declaration for step in waiting if step.declaration)
    for step in waiting:
        embed_codes(edits, {node: code for node, code in step.codes.items() if tree.metadata_files(node)})
        for node, steps in step.steps.items():
            additions[node].append(steps)
        for node, steps in step.lost_steps.items():
            lost[node] += steps
    for node in filter(tree.metadata_files, additions):  # a later job may have removed one
        attributes = edits.attributes(node)
        kept = [step for step in history.steps_in(attributes, root / node) if step not in lost[node]]
        steps = history.merged([kept, *additions[node]])
        edits.set_attributes(node, with_steps(attributes, steps, root / node, declaration))
    edits.consolidate(scopes={top for step in waiting for top in (step.top, *step.other_tops)})

    change = journal.Transaction(tree, workers)
    on_whole_store = [step for step in waiting if step.top == "." and "." in step.steps]
    if on_whole_store:
        listed = on_whole_store[-1].listed
        write_own_entry(
            change, tree, read_own_entry(tree)._replace(listed=listed.to_dict() if listed else None)
        )
    for file in files:
        change.remove(f"{names.WAITING}/{file.name}")
    commit_keeping_times(change, tree, edits.files())
    with suppress(OSError):
        os.rmdir(root / names.WAITING)


def _when(step: WaitingStep) -> datetime:
    return max(
        (history.time_of(steps[-1], ["ended"]) for steps in step.steps.values()), default=history.time_of({})
    )
