"""Putting new histories into the documents of a store, in one transaction."""

from collections.abc import Sequence
from dataclasses import dataclass

from zarrtrail.files import journal, names
from zarrtrail.files.documents import Json
from zarrtrail.files.journal import commit_keeping_times
from zarrtrail.files.own_entry import read_own_entry, write_own_entry
from zarrtrail.files.workers import Workers
from zarrtrail.models.provenance import IdentityList, WaitingStep
from zarrtrail.ngff.edit import Edits
from zarrtrail.ngff.finder import is_shallow
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.provenance import history
from zarrtrail.provenance.declaration import with_steps
from zarrtrail.provenance.embedding import embed_codes
from zarrtrail.provenance.entries import Entries
from zarrtrail.provenance.history import Histories
from zarrtrail.provenance.reading import node_steps
from zarrtrail.provenance.waiting import add_waiting_step, may_be_edited


@dataclass(frozen=True)
class Update:
    """What one run of a step changes in a store's documents."""

    entries: Sequence[Entries]  # of each scope
    histories: Histories
    codes: dict[str, str]  # the ISCC to embed in a node
    declaration: Json | None  # of the inputs, if it is newer than ours
    keeps_outcome: bool

    @property
    def tops(self) -> list[str]:
        return [entries.top for entries in self.entries]

    @property
    def is_on_whole_store(self) -> bool:
        return self.tops == ["."] and "." in self.histories

    def list_apart(self) -> IdentityList | None:
        """The list for the store's own file, if the root's new entry holds only its digest."""
        holder = history.written_node(self.histories["."][-1]) if self.is_on_whole_store else {}
        if "checksum" not in holder or history.IDENTITIES in holder:
            return None
        return IdentityList(identities=self.entries[0].identities, chunks=self.entries[0].chunks)


def _waiting_step(store: Hierarchy, update: Update, nodes: set[str]) -> WaitingStep:
    additions = {}
    removals = {}
    for node in nodes & update.histories.keys():
        steps = update.histories[node]
        written = node_steps(store, node)
        is_a_job_on_parts = node == "." and not update.is_on_whole_store
        gone = [] if is_a_job_on_parts else [step for step in written if step not in steps]
        additions[node] = steps[-1:] if is_a_job_on_parts else [step for step in steps if step not in written]
        if gone:
            removals[node] = gone
    return WaitingStep(
        top=update.tops[0],
        other_tops=tuple(update.tops[1:]),
        steps=additions,
        lost_steps=removals,
        codes={node: update.codes[node] for node in nodes & update.codes.keys()},
        listed=update.list_apart(),
        declaration=update.declaration,
    )


def commit(store: Hierarchy, update: Update, busy: Sequence[str], workers: Workers) -> None:
    """Write the new histories. Those in the `busy` scopes of other jobs wait until they have ended."""
    if not (update.histories or update.codes):
        return
    tree = store.tree
    change = journal.Transaction(tree, workers)
    waiting = {node for node in (*update.histories, *update.codes) if may_be_edited(node, busy)}
    if busy:
        add_waiting_step(change, _waiting_step(store, update, waiting))

    edits = Edits(tree)
    embed_codes(edits, {node: code for node, code in update.codes.items() if node not in waiting})
    for node, steps in update.histories.items():
        if node not in waiting:
            edits.set_attributes(
                node, with_steps(edits.attributes(node), steps, store.root / node, update.declaration)
            )
    edits.consolidate(scopes=update.tops)

    entry = read_own_entry(tree)
    if update.is_on_whole_store and "." not in waiting:
        listed = update.list_apart()
        entry = entry._replace(listed=listed.to_dict() if listed else None)
    if not is_shallow(store.root):
        # They describe the store that this one was copied from, or this one before the step.
        for name in filter(tree.has_file, names.SIDECARS):
            change.remove(name)
        entry = entry if update.keeps_outcome else entry._replace(outcome=None)
    write_own_entry(change, tree, entry)
    documents = edits.files()
    free = {path: documents[path] for path in documents if not may_be_edited(names.split(path)[0], busy)}
    commit_keeping_times(change, tree, free)
