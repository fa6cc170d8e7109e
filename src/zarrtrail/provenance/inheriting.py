"""The new history of each node of a store: what it had, what it inherits, and the step's own entry."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from zarrtrail.files.addresses import is_sealed
from zarrtrail.files.documents import Json
from zarrtrail.models.provenance import BEFORE_ROOT
from zarrtrail.ngff.discovery import store_kind
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.provenance import history
from zarrtrail.provenance.earlier import Fate, Writes
from zarrtrail.provenance.embedding import produced_nodes
from zarrtrail.provenance.entries import Entries
from zarrtrail.provenance.history import Histories
from zarrtrail.provenance.pages import joined
from zarrtrail.provenance.reading import node_steps, with_scopes_joined
from zarrtrail.provenance.reruns import Rerun
from zarrtrail.provenance.step_input import StepInput


def as_inherited(item: StepInput, steps: Iterable[Json]) -> list[Json]:
    return [history.inherited(step, item.address) for step in steps]


def _without_runs(steps: list[Json], runs: set[str]) -> list[Json]:
    return [step for step in steps if history.run_of(step) not in runs] if runs else steps


@dataclass
class Inheritance:
    """The histories of one scope after a step.

    `places` are the paths of the store itself. `writes` and `rerun` are None unless it was there before.
    """

    store: Hierarchy
    entries: Entries
    places: set[Path]
    steps_of_files: Sequence[Json]
    writes: Writes | None
    rerun: Rerun | None
    taken_over: list[tuple[StepInput, list[Json]]] = field(default_factory=list)

    @cached_property
    def _other_stores(self) -> list[StepInput]:
        return [item for item in self.entries.inputs if item.root not in self.places]

    def _own(self, node: str, sources: Iterable[tuple[StepInput, str]]) -> list[Json]:
        """A node's steps, without those that the step has copied with the attributes of an input's node."""
        own = node_steps(self.store, node)
        if own:
            copied = {history.execution(step) for item, path in sources for step in item.steps(path)}
            kept = set(map(history.execution, self._earlier(node)))
            own = [step for step in own if history.execution(step) not in copied - kept]
        return own

    def _earlier(self, node: str) -> list[Json]:
        """The steps that a node had before, unless the step has put a new store in its place."""
        if self.writes:
            is_kept = self.writes.is_in_place or len(self._other_stores) < len(self.entries.inputs)
            return self.writes.earlier.steps(node) if is_kept else []
        in_place = (item for item in self.entries.inputs if item.root in self.places)
        return next((item.steps(node) for item in in_place), [])

    def _counterpart(self, node: str) -> list[tuple[StepInput, str]]:
        """The node of another store that this one was made from."""
        finding = self.entries.by_path.get(node)
        was = finding.counterpart if finding else None
        item = self.entries.input_of(was) if was else None
        return [(item, was.node.path)] if was and item and item.root not in self.places else []

    def _history(self, node: str, own: list[Json], inherited: list[list[Json]], entry: Json) -> list[Json]:
        lost = self.rerun.lost_steps(node) if self.rerun else set()
        earlier, own = (_without_runs(steps, lost) for steps in (self._earlier(node), own))
        # An input may have been made from this very store, whose own steps then come back with it.
        present = set(map(history.execution, (*earlier, *own)))
        news = [[step for step in steps if history.execution(step) not in present] for steps in inherited]
        if not (earlier or any(news)):
            return [*own, entry]
        return [*joined([*news, earlier, own]), entry]

    def _of_top(self) -> list[Json]:
        entries, top = self.entries, self.entries.top
        is_plate = top == "." and store_kind(self.store) == "plate"
        can_list_apart = top == "." and not is_sealed(self.store.root)
        entry = entries.for_top(is_plate=is_plate and can_list_apart, can_list_apart=can_list_apart)
        if top != "." and not self.store.is_node("."):
            entry[BEFORE_ROOT] = True
        inherited = [list(self.steps_of_files), self._steps_before_the_root()]
        sources = self._counterpart(top)
        for item in self._other_stores:
            keeps_layout = is_plate and entries.has_layout_of(item)
            behind = item.steps_behind(entries.taken(item), entries.copied(item), keeps_layout=keeps_layout)
            self.taken_over.append((item, behind))
            inherited.append(behind)
            sources += [
                (item, holder) for holder in {".", item.top, *(n.path for n in entries.taken(item)[:1])}
            ]
        return self._history(top, self._own(top, sources), [history.merged_by_bearing(inherited)], entry)

    def _steps_before_the_root(self) -> list[Json]:
        """The short entries of the jobs that wrote parts of the store before it had a root to hold them."""
        if not self.writes or self.entries.top != "." or self.writes.earlier.had_top:
            return []
        root = {"path": ".", "uri": self.entries.address}
        untouched = self.writes.earlier.histories.keys() - self.writes.written
        short = []
        for steps in with_scopes_joined([self.writes.earlier.steps(node) for node in sorted(untouched)]):
            for step in steps:
                if history.is_own(step) and history.scopes_of(step):
                    holder = history.without_lists(history.written_node(step))
                    store = {"uri": history.store_uri(holder)} if "uri" in holder else {}
                    short.append([step | {"outputs": [root | store, holder, *step["outputs"][1:]]}])
        return history.merged(short)

    def _of_part(self, node: str, entry: Json) -> list[Json]:
        sources = self._counterpart(node)
        inherited = [as_inherited(item, item.steps(path)) for item, path in sources]
        return self._history(node, self._own(node, sources), inherited, entry)

    def _of_table(self, path: str) -> list[Json]:
        """A changed copy of an input's table keeps that table's steps, if its attributes came along."""
        sources = [(item, path) for item in self._other_stores if path in item.tables]
        present = set(map(history.execution, node_steps(self.store, path)))
        inherited = [
            as_inherited(item, (step for step in item.steps(path) if history.execution(step) in present))
            for item, _ in sources
        ]
        return self._history(path, self._own(path, sources), inherited, self.entries.for_table(path))

    def _copied_while_steps_waited(self) -> Iterator[tuple[str, list[Json]]]:
        """The parts that were copied from an input before their own steps had been written there."""
        copies = (node for node, finding in self.entries.by_path.items() if finding.is_equal)
        for node in copies:
            for item, theirs in self._counterpart(node):
                if theirs in item.waiting and not self.store.tree.is_behind_link(node):
                    inherited = as_inherited(item, item.steps(theirs))
                    yield node, history.merged([inherited, node_steps(self.store, node)])

    def _saved_without_history(self) -> Iterator[tuple[str, list[Json]]]:
        """The parts whose attributes the step has written again, and has left their steps out."""
        if not self.writes:
            return
        tree = self.store.tree
        for node, fate in self.writes.fates.items():
            is_there = (
                fate is not Fate.REMOVED and tree.metadata_files(node) and not tree.is_behind_link(node)
            )
            is_the_same = is_there and not (self.rerun and self.rerun.is_made_anew(node))
            if is_the_same and self._earlier(node) and not node_steps(self.store, node):
                yield node, self._earlier(node)

    def histories(self) -> Histories:
        """The history of the top, and of each part whose history changes."""
        entries, tree = self.entries, self.store.tree
        found = dict([*self._copied_while_steps_waited(), *self._saved_without_history()])
        for finding in produced_nodes(tree, entries.made):
            if finding.node.path != entries.top:
                found[finding.node.path] = self._of_part(finding.node.path, entries.for_node(finding))
        for path in entries.tables:
            if path != entries.top and tree.metadata_files(path) and not tree.is_behind_link(path):
                found[path] = self._of_table(path)
        found.pop(entries.top, None)
        return {entries.top: self._of_top()} | found
