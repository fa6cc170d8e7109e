"""Making one result full when no store holds an image's pixels any more."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from zarrtrail.files.workers import Workers
from zarrtrail.forms.outcomes import chunk_files, data_size, own_outcome, write_outcome
from zarrtrail.forms.restore import restore_in_place
from zarrtrail.forms.sources import Source, relocator
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.shallow import PlannedNode
from zarrtrail.models.snapshot import Place
from zarrtrail.ngff.finder import is_shallow
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.ngff.multiscales import read_node
from zarrtrail.ngff.tree import Tree
from zarrtrail.pool.hardlinks import has_other_names
from zarrtrail.pool.pins import is_owned

logger = logging.getLogger(__name__)


class Election:
    """Finds the pixels that no store holds. `vanishing` says that an engine is about to delete a store."""

    def __init__(self, stores: Sequence[Path], workers: Workers, vanishing: Callable[[Path], bool]) -> None:
        self._workers = workers
        self._vanishing = vanishing
        self._full = [store for store in stores if not is_shallow(store)]
        self._in_full_stores: set[str] | None = None
        self._open = cache(open_hierarchy)

    def make_full_if_needed(self, root: Path) -> bool:
        """Restore a shallow store by links, if it has an image that no store holds. No job may be on it."""
        try:
            if not self._is_needed(ShallowStore(open_hierarchy(root), Identifier(self._workers))):
                return False
            self._make_full(root)
        except (ZarrtrailError, OSError) as error:
            logger.warning("%s stays shallow: %s", root, describe(error))
            return False
        return True

    def _is_needed(self, store: ShallowStore) -> bool:
        """Whether only the pool holds some of its images, and a restore copies no more than their size."""
        sidecar = store.hierarchy.sidecar
        if not sidecar:
            return False
        current = relocator(sidecar.plan, store.root)
        device = store.root.stat().st_dev
        rescued = copied = 0
        for path, source in store.sources(False).items():
            node = sidecar.plan.by_array[path]
            dropped = store.hierarchy.dropped[path]
            if not (isinstance(source, Source) and _can_link(source, device)):
                copied += dropped.size
            elif node.identity.role == "image" and not _is_shared(source):
                is_held = node.origin and self._holds(current(node.origin), node)
                if not is_held and not self._is_in_a_full_store(node):
                    rescued += dropped.size
        return rescued > 0 and rescued >= copied

    def _holds(self, origin: Place, node: PlannedNode) -> bool:
        """Whether an input still has an image of this shape and type. None of its pixels is read."""
        if origin.root:
            return True
        with suppress(ZarrtrailError, OSError):
            if not self._vanishing(Path(origin.store)):
                store = self._open(origin.store)
                level = read_node(store, origin.path).arrays[0]
                layout = store.layout(level)
                is_alike = (layout.shape, layout.dtype.name) == (node.identity.shape, node.identity.dtype)
                return is_alike and level not in store.dropped
        return False

    def _is_in_a_full_store(self, node: PlannedNode) -> bool:
        if self._in_full_stores is None:
            outcomes = filter(None, map(own_outcome, self._full))
            self._in_full_stores = {content for outcome in outcomes for content in outcome.unchanged}
        return node.content_key in self._in_full_stores

    def _make_full(self, root: Path) -> None:
        outcome = own_outcome(root)
        restore_in_place(root, self._workers, link=True)
        if not outcome:
            return
        tree = Tree(root)
        as_full = {
            "result": "kept-full",
            "decision": "keep-full",
            "reason": "no other store holds its pixels any more, so they now live here",
            "contract": None,
            "sources": (),
            "bytes_before": data_size(tree),
            "bytes_after": data_size(tree),
            "chunk_files": chunk_files(tree),
        }
        write_outcome(root, outcome.model_copy(update=as_full), self._workers)
        if self._in_full_stores is not None:
            self._in_full_stores.update(outcome.unchanged)


def _can_link(source: Source, device: int) -> bool:
    is_same_bytes = not source.expected.values
    return is_same_bytes and is_owned(source.array) and Path(source.array.folder).stat().st_dev == device


def _is_shared(source: Source) -> bool:
    """Whether a linked store has a pin's files."""
    return all(has_other_names(f"{source.array.folder}/{key}") for key in source.array.chunks)
