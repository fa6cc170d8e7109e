"""Pixels should live in a store that people can open. When only a pin holds them, one result is made full."""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from zarrtrail.forms.outcomes import chunk_files, data_size, read_outcome, write_outcome
from zarrtrail.forms.reflinks import is_reflinked
from zarrtrail.forms.restore import keeping_engine_times, restore_arrays
from zarrtrail.forms.sources import Source, relocator
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.store import journal
from zarrtrail.store.finder import is_pool, is_shallow
from zarrtrail.store.hierarchy import open_hierarchy
from zarrtrail.store.tree import Tree
from zarrtrail.store.workers import Workers

logger = logging.getLogger(__name__)


def _orphaned_pins(store: ShallowStore, vanishing: Callable[[Path], bool]) -> set[str]:
    """The pins that alone hold a store's arrays, with the bytes that the store had.

    None unless an image is among them, and they hold more than a restore would have to copy.
    """
    if not (sidecar := store.hierarchy.sidecar):
        return set()
    current, found, balance, has_image = relocator(sidecar.plan, store.root), set(), 0, False
    for path, source in store.sources(False).items():
        node, dropped = sidecar.plan.by_array[path], store.hierarchy.dropped[path]
        origin = Path(current(node.origin).store) if node.origin else None
        names_left = 1 + bool(origin and origin.exists() and vanishing(origin))
        if isinstance(source, Source) and not dropped.values and _is_held_alone(source, names_left):
            found.add(source.array.folder)
            balance += dropped.size
            has_image |= node.identity.role == "image"
        elif node.identity.role == "image":
            balance -= dropped.size
    return found if has_image and balance >= 0 else set()


def _is_held_alone(source: Source, names_left: int) -> bool:
    files = [f"{source.array.folder}/{key}" for key in source.array.chunks]
    if not (files and is_pool(source.way[-1])):
        return False
    return all(os.lstat(file).st_nlink <= names_left for file in files) and not is_reflinked(files[0])


def make_one_full(
    stores: Sequence[Path], workers: Workers, vanishing: Callable[[Path], bool] = lambda origin: False
) -> list[Path]:
    """Restore, by links, the first of the stores that depend on each such pin. Returns those.

    `vanishing` says that an engine is about to delete an origin. No job may be using the stores.
    """
    restored, housed = [], set[str]()
    for root in filter(is_shallow, stores):
        try:
            store = ShallowStore(open_hierarchy(root), Identifier(workers))
            if (pins := _orphaned_pins(store, vanishing)) and pins.isdisjoint(housed):
                _make_full(store, pins)
                restored.append(root)
                housed |= pins
        except (ZarrtrailError, OSError) as error:
            logger.warning("%s stays shallow: %s", root, describe(error))
    return restored


def _make_full(store: ShallowStore, pins: set[str]) -> None:
    """The store becomes the pins' origin: its chunks stay writable, like those of any pinned source."""
    root, outcome, sidecar = store.root, read_outcome(store.root), store.hierarchy.sidecar
    with keeping_engine_times(root, sidecar.plan if sidecar else None), journal.changing(root):
        if (now := open_hierarchy(root)).sidecar:
            restore_arrays(ShallowStore(now, store.identifier), orphaned_pins=pins)
        size = data_size(tree := Tree(root))
        form = {
            "result": "kept-full",
            "decision": "keep-full",
            "contract": None,
            "sources": (),
            "unprotected": (),
        }
        reason = "only a pin still held its pixels, so they now live here"
        sizes = {
            "bytes_before": size,
            "bytes_after": size,
            "bytes_linked": 0,
            "chunk_files": chunk_files(tree),
        }
        write_outcome(root, outcome.model_copy(update={**form, **sizes, "reason": reason}))
