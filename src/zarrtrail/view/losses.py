"""Telling a chunk that is lost from one that was never written, by what the store's history has counted."""

import threading
import time
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files.names import join
from zarrtrail.forms.intact import has_inputs_history, lost_files
from zarrtrail.forms.outcomes import own_outcome
from zarrtrail.models.errors import RefusedError
from zarrtrail.models.sizes import format_size
from zarrtrail.ngff.array import list_array
from zarrtrail.ngff.discovery import node_above
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.multiscales import read_node
from zarrtrail.ngff.tree import Tree
from zarrtrail.provenance.statements import Statements

_RETRY_SECONDS = 0.5


class LostChunkError(RefusedError):
    """A chunk is missing from an image or label that has lost some."""


class _Census(NamedTuple):
    """The chunks of one image or label, as they were listed."""

    present: frozenset[str]
    loss: str | None
    time: float

    def is_outdated_for(self, chunk: str) -> bool:
        may_be_mended = bool(self.loss) and time.monotonic() > self.time + _RETRY_SECONDS
        return chunk in self.present or may_be_mended


class _Counted(NamedTuple):
    """The bytes of chunks that a step left in an image or label."""

    size: int
    step: str

    def loss(self, node: Path, size_now: int) -> str | None:
        if size_now >= self.size:
            return None
        lost = format_size(self.size - size_now)
        return f"{node} has lost {lost} of the chunks that the step {self.step} left there"


def _counted_by_a_step(store: Hierarchy, node: str) -> _Counted | None:
    statements = Statements(store, [node])
    statement, tally = statements.last(node), statements.tally(node)
    if not (statement and tally) or has_inputs_history(store) or statements.silent_since(statement, node):
        return None
    return _Counted(tally.size, statement.step.title)


class Losses:
    """The losses of one store. Any thread may ask."""

    def __init__(self, store: Hierarchy) -> None:
        self._store = store
        self._censuses: dict[str, _Census] = {}
        self._listing = threading.Lock()

    def refuse_if_lost(self, array: str, key: str) -> None:
        """Raise if a missing chunk's image or label has lost data. The history does not say which chunks."""
        store = self._store
        node = node_above(store, array)
        if node is None or array in store.dropped or not store.layout(array).reads(key):
            return
        with self._listing:
            census = self._censuses.get(node)
            if not census or census.is_outdated_for(join(array, key)):
                census = self._censuses[node] = self._count(node)
        if census.loss:
            raise LostChunkError(f"{census.loss}. Bring back {store.root} from a backup, or make it again")

    def _count(self, node: str) -> _Census:
        store = self._store
        counted = _counted_by_a_step(store, node)
        if not (counted or (store.root.is_dir() and own_outcome(store.root))):
            return _Census(frozenset(), None, time.monotonic())

        tree = Tree(store.root)  # the store's own tree remembers its listings
        paths = read_node(store, node).arrays
        arrays = {path: list_array(tree, path) for path in paths if path not in store.dropped}
        size = sum(arrays[path].size if path in arrays else store.dropped[path].size for path in paths)
        loss = counted.loss(store.root / node, size) if counted else lost_files(tree)
        present = frozenset(join(path, key) for path, array in arrays.items() for key in array.chunks)
        return _Census(present, loss, time.monotonic())
