"""Building one dropped array again from its source: by copies, by links, or by encoding its values."""

import os
import shutil
import threading
from functools import cached_property
from pathlib import Path

from zarrtrail.files import names
from zarrtrail.files.durable import write_new
from zarrtrail.forms.cloning import Chunk
from zarrtrail.forms.private import shared_files
from zarrtrail.forms.sources import Source
from zarrtrail.forms.store import ShallowStore
from zarrtrail.models.shallow import DroppedArray
from zarrtrail.ngff.array import StoredArray, open_array
from zarrtrail.ngff.recode import rewrite
from zarrtrail.ngff.tree import Tree
from zarrtrail.pool import reflinks
from zarrtrail.pool.hardlinks import link_read_only
from zarrtrail.pool.pins import is_owned


class ArrayBuilder:
    """Builds dropped arrays for the store at `tree`. With `link`, chunks share their files with pins."""

    def __init__(self, store: ShallowStore, tree: Tree, *, link: bool) -> None:
        self._store = store
        self._tree = tree
        self._identifier = store.identifier
        self._link = link
        self._taking_a_file = threading.Lock()
        self._clones_from: dict[Path, bool] = {}  # by store or pool
        self.copied: list[int] = []  # the sizes of what takes new space

    def build(self, dropped: DroppedArray, target: str) -> None:
        """Write an array's chunks beside its metadata, and check what was written."""

        def attempt(source: Source) -> bool:
            if self._build_from(source, target):
                return True
            for entry in list(os.scandir(target)):
                if entry.is_dir():
                    shutil.rmtree(entry)
                elif entry.name not in names.METADATA:
                    os.unlink(entry)
            return False

        self._store.locator.find(dropped, attempt)

    def _build_from(self, source: Source, target: str) -> bool:
        array, expected, way = source
        workers = self._identifier.workers
        layout = self._store.hierarchy.layout(expected.path)
        are_files = array.is_on_disk and not array.has_links
        clones = are_files and self._can_clone(array, way[-1])
        is_first = self._first_with_digest.get(expected.digest) == expected.path
        links = are_files and self._link and is_owned(array) and is_first
        if expected.source_digest == expected.digest and not (clones or links):
            # A plain copy is checked as it is made, so the source is read once.
            self.copied.append(expected.size)
            same_layout = array.layout.canonical == layout.canonical and array.size == expected.source_size
            return same_layout and array.copy_chunks(target, workers) == expected.digest
        if not self._store.locator.holds(source):
            return False
        if self._identifier.digest(array) != expected.digest:
            rewrite(array, target, layout, workers)
            self.copied.append(expected.size)
            values = expected.values
            return bool(values and self._identifier.values(open_array(target), values.walk) == values.code)
        return self._share_chunks(array, target, clones=clones, links=links)

    def _can_clone(self, array: StoredArray, holder: Path) -> bool:
        if holder not in self._clones_from:
            document = f"{array.folder}/{array.layout.document_name}"
            self._clones_from[holder] = reflinks.can_clone(document, self._tree.root)
        return self._clones_from[holder]

    def _share_chunks(self, array: StoredArray, target: str, *, clones: bool, links: bool) -> bool:
        """Reflink, link or copy each chunk. Returns False if the source has changed since it was hashed."""
        array.make_folders(target)
        for key in array.chunks:
            chunk = Chunk.of(array, key)
            new = f"{target}/{key}"
            is_shared = clones and reflinks.clone(chunk.path, new)
            is_shared = is_shared or (links and self._is_first_use(chunk) and link_read_only(chunk.path, new))
            if not is_shared:
                write_new(new, array.blocks(key), durable=False)
                self.copied.append(chunk.info.size)
            if not chunk.is_untouched():
                return False
        return True

    @cached_property
    def _linked_inodes(self) -> set[int]:
        folders = (self._tree.root, self._tree.root / names.RESTORING)
        return {status.st_ino for folder in folders for status in shared_files(folder).values()}

    @cached_property
    def _first_with_digest(self) -> dict[str, str]:
        """The one array of each digest that is linked. Jobs that share a restore agree on which it is."""
        dropped = self._store.hierarchy.dropped
        return {dropped[path].digest: path for path in sorted(dropped, reverse=True)}

    def _is_first_use(self, chunk: Chunk) -> bool:
        """Whether the store has no link to this file yet. Two chunks that are one file survive `cp -a`."""
        with self._taking_a_file:
            is_first = chunk.info.inode not in self._linked_inodes
            self._linked_inodes.add(chunk.info.inode)
        return is_first
