"""Building one dropped array again from its source: by copies, by links, or by encoding its values."""

import os
import shutil
from collections.abc import Callable, Container
from functools import cache
from pathlib import Path

from zarrtrail.forms import links
from zarrtrail.forms.reflinks import has_reflinks
from zarrtrail.forms.sources import Source, relocator
from zarrtrail.forms.store import ShallowStore
from zarrtrail.forms.twins import Chunk
from zarrtrail.models.shallow import DroppedArray
from zarrtrail.store import names
from zarrtrail.store.array import open_array
from zarrtrail.store.files import write_new
from zarrtrail.store.finder import is_pool
from zarrtrail.store.recode import rewrite
from zarrtrail.store.tree import Tree
from zarrtrail.store.zips import Zip


class ArrayBuilder:
    """Builds the dropped arrays of one store. `copied` gathers the sizes of what was not linked.

    `orphaned_pins` are linked to even without `link`, and as they are, because they share with no store.
    """

    def __init__(self, store: ShallowStore, link: bool, orphaned_pins: Container[str]) -> None:
        assert store.hierarchy.sidecar
        self._store, self._identifier, self._link = store, store.identifier, link
        self._plan = store.hierarchy.sidecar.plan
        self._current, self._is_result = relocator(self._plan, store.root), cache(self._is_result_nearby)
        self._reflinks = cache(lambda: has_reflinks(store.root / store.hierarchy.tree.metadata_files(".")[0]))
        self._orphaned = orphaned_pins
        self.copied: list[int] = []

    def build(self, dropped: DroppedArray, target: str) -> None:
        """Write an array's chunks beside its metadata, and check what was written."""

        def attempt(source: Source) -> bool:
            if not (built := self._build_from(source, target)):
                for entry in list(os.scandir(target)):
                    if entry.name not in names.METADATA:
                        shutil.rmtree(entry) if entry.is_dir() else os.unlink(entry)
            return built

        self._store.locator.find(dropped, attempt)

    def _build_from(self, source: Source, target: str) -> bool:
        array, expected, _ = source
        workers, layout = self._identifier.workers, self._store.hierarchy.layout(expected.path)
        link = self._link or array.folder in self._orphaned
        if expected.source_digest == expected.digest and not link:
            # A plain copy is checked as it is made, so the source is read once.
            same_layout = array.layout.canonical == layout.canonical and array.size == expected.source_size
            return same_layout and array.copy_chunks(target, workers) == expected.digest
        if not self._store.locator.holds(source):
            return False
        if self._identifier.digest(array) != expected.digest:
            rewrite(array, target, layout, workers)
            self.copied.append(expected.size)
            return bool(
                expected.values
                and self._identifier.values(open_array(target), expected.values.walk) == expected.values.code
            )
        if link and not isinstance(array.volume, Zip) and not array.has_links:
            return self._link_chunks(source, target)
        self.copied.append(expected.size)
        return array.copy_chunks(target, workers) == expected.digest

    def _link_chunks(self, source: Source, target: str) -> bool:
        """The source has just been hashed, so it is enough that its files are still those that were."""
        array, own_names = source.array, self._own_names(source)
        array.make_folders(target)
        for key, info in array.chunks.items():
            chunk = Chunk(f"{array.folder}/{key}", info, own_names(info.inode))
            if not links.link_new(
                chunk,
                f"{target}/{key}",
                try_reflink=self._reflinks(),
                protected=array.folder not in self._orphaned,
            ):
                write_new(f"{target}/{key}", array.blocks(key), durable=False)
                self.copied.append(info.size)
            if not chunk.is_untouched():
                return False
        return True

    def _own_names(self, source: Source) -> Callable[[int], int]:
        """How many names a source's file has in a pool or in a result of this pipeline, by its inode."""
        store, origin = source.way[-1], self._plan.by_array[source.expected.path].origin
        if not is_pool(store):
            return lambda inode: int(self._is_result(store))
        if not origin or not self._is_result(first := Path(self._current(origin).store)):
            return lambda inode: 1
        inodes = {info.inode for _, info in Tree(first / origin.path).files()}
        return lambda inode: 1 + (inode in inodes)

    def _is_result_nearby(self, store: Path) -> bool:
        """Another pipeline's result is this one's raw data, so having been normalized is not enough."""
        folders = [self._store.root.parent, *(pool.parents[1] for pool in self._store.locator.nearby_pools)]
        return (store / names.OUTCOME).exists() and any(map(store.is_relative_to, folders))
