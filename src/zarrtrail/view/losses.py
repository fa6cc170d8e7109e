"""Telling a chunk that is lost from one that was never written, by what the store's history has counted."""

import threading
import time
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


class Losses:
    """The losses of one store. Any thread may ask."""

    def __init__(self, store: Hierarchy) -> None:
        self._store = store
        self._censuses: dict[str, _Census] = {}
        self._listing = threading.Lock()

    def refuse_if_lost(self, array: str, key: str) -> None:
        """Raise unless a missing chunk is background. Where a node has lost some, any may be one of them."""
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
        statements = Statements(store, [node])
        statement = statements.last(node)
        tally = None if has_inputs_history(store) else statements.tally(node)
        if not (tally or (store.root.is_dir() and own_outcome(store.root))):
            return _Census(frozenset(), None, time.monotonic())

        tree = Tree(store.root)  # the store's own tree remembers its listings
        paths = read_node(store, node).arrays
        arrays = {path: list_array(tree, path) for path in paths if path not in store.dropped}
        size = sum(arrays[path].size if path in arrays else store.dropped[path].size for path in paths)
        loss = None if tally else lost_files(tree)
        if tally and statement and size < tally.size and not statements.silent_since(statement, node):
            loss = (
                f"{store.root / node} has lost {format_size(tally.size - size)} of the chunks that the step "
                f"{statement.step.title} left there"
            )
        present = frozenset(join(path, key) for path, array in arrays.items() for key in array.chunks)
        return _Census(present, loss, time.monotonic())
