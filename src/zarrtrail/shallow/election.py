"""Pixels should live in a store that people can open. When only a pin holds them, one result is made full."""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.shallow.outcomes import chunk_files, data_size, read_outcome, write_outcome
from zarrtrail.shallow.reflinks import is_reflinked
from zarrtrail.shallow.restore import keeping_engine_times, restore_in_place
from zarrtrail.shallow.sources import Source, relocator
from zarrtrail.shallow.store import ShallowStore
from zarrtrail.store.finder import is_pool, is_shallow
from zarrtrail.store.hierarchy import open_hierarchy, read_sidecar
from zarrtrail.store.tree import Tree
from zarrtrail.store.workers import Workers

logger = logging.getLogger(__name__)


def _orphaned_pins(root: Path, workers: Workers, vanishing: Callable[[Path], bool]) -> set[str]:
    """The pins that alone hold one of a store's images, with the bytes that the store had."""
    hierarchy = open_hierarchy(root)
    if not hierarchy.sidecar:
        return set()
    store, current = ShallowStore(hierarchy, Identifier(workers)), relocator(hierarchy.sidecar.plan, root)
    found = set()
    for node in hierarchy.sidecar.plan.nodes:
        dropped = node.arrays[0] if node.arrays and node.identity.role == "image" else None
        source = store.sources(False).get(dropped.path) if dropped and not dropped.values else None
        if isinstance(source, Source) and source.array.chunks and is_pool(source.way[-1]):
            files = [f"{source.array.folder}/{key}" for key in source.array.chunks]
            origin = Path(current(node.origin).store) if node.origin else None
            names_left = 1 + bool(origin and origin.exists() and vanishing(origin))
            if all(os.lstat(file).st_nlink <= names_left for file in files) and not is_reflinked(files[0]):
                found.add(source.array.folder)
    return found


def make_one_full(
    stores: Sequence[Path], workers: Workers, vanishing: Callable[[Path], bool] = lambda origin: False
) -> list[Path]:
    """Restore, by links, the first of the stores that depend on each such pin. Returns those.

    `vanishing` says that an engine is about to delete an origin. No job may be using the stores.
    """
    restored, housed = [], set[str]()
    for root in filter(is_shallow, stores):
        try:
            if pins := _orphaned_pins(root, workers, vanishing) - housed:
                _make_full(root, workers)
                restored.append(root)
                housed |= pins
        except (ZarrtrailError, OSError) as error:
            logger.warning("%s stays shallow: %s", root, describe(error))
    return restored


def _make_full(root: Path, workers: Workers) -> None:
    outcome, sidecar = read_outcome(root), read_sidecar(root)
    with keeping_engine_times(root, sidecar.plan if sidecar else None):
        restore_in_place(root, workers, link=True)
        size = data_size(tree := Tree(root))
        now = {
            "result": "kept-full",
            "decision": "keep-full",
            "contract": None,
            "sources": (),
            "unprotected": (),
        }
        reason = "the store that its pixels came from is gone, so they now live here"
        sizes = {
            "bytes_before": size,
            "bytes_after": size,
            "bytes_linked": 0,
            "chunk_files": chunk_files(tree),
        }
        write_outcome(root, outcome.model_copy(update={**now, **sizes, "reason": reason}))
