"""Making a full store share read-only files with the pool."""

import os
import secrets
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files import journal, names
from zarrtrail.files.access import WRITABLE, Permissions
from zarrtrail.files.durable import keeping_times
from zarrtrail.forms.cloning import Chunk, has_reflinks
from zarrtrail.forms.obstacles import refuse_unfit_files
from zarrtrail.forms.options import Request
from zarrtrail.forms.overwritten import refuse_if_overwritten
from zarrtrail.forms.private import make_private, mark_linked
from zarrtrail.forms.proof import Doubt
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError
from zarrtrail.models.shallow import Sharing
from zarrtrail.ngff.array import StoredArray, list_array
from zarrtrail.ngff.discovery import discover
from zarrtrail.ngff.finder import is_linked
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.ngff.tree import Tree
from zarrtrail.pool.hardlinks import has_other_names, link_read_only
from zarrtrail.pool.pins import Pool, readers_of_array


class Shared(NamedTuple):
    """What `share` did."""

    size: int = 0  # of the chunks that were replaced by links
    hashed: tuple[tuple[StoredArray, str], ...] = ()  # each array as it is now, with its digest


def share(
    tree: Tree,
    paths: Iterable[str],
    pool: Pool,
    identifier: Identifier,
    *,
    offers: Collection[str],
    near: Mapping[str, str],
) -> Shared:
    """Link a store's arrays to the pins that equal them, and give the pool those that it `offers`.

    An array with a `near` pin is linked to the equal chunks of that. The caller holds the store's claim.
    """
    arrays = {}
    for path in paths:
        with suppress(DataError):  # such an array stays as it is
            arrays[path] = list_array(tree, path)
    sizes = [array.size for array in arrays.values()]
    hashed = identifier.workers.spread(identifier.digest, list(arrays.values()), sizes)
    digests = dict(zip(arrays, hashed, strict=True))
    chosen = [
        path
        for path, digest in digests.items()
        if arrays[path].chunks and (digest in offers or pool.has(digest) or pool.has(near.get(path, digest)))
    ]
    size = 0
    if chosen and _can_share(tree, pool):
        chunks = (f"{arrays[path].folder}/{key}" for path in chosen for key in arrays[path].chunks)
        folders = {os.path.dirname(chunk) for chunk in chunks}
        was_linked = is_linked(tree.root)
        refuse_if_overwritten(tree.root, identifier.workers)
        with pool.held(), keeping_times(map(Path, folders)):
            mark_linked(tree.root, {path: digests[path] for path in chosen})
            linker = _Linker(tree.root, pool, identifier, arrays.values())
            for path in chosen:
                arrays[path] = linker.share(
                    arrays[path], digests[path], near.get(path), digests[path] in offers
                )
        size = linker.linked_size
        if linker.linked_size:
            mark_linked(tree.root, {})  # so that no shared file is newer than the marker
        if not (was_linked or linker.has_linked):
            make_private(tree.root, identifier.workers)
    return Shared(size, tuple((arrays[path], digests[path]) for path in arrays))


def share_store(root: Path, request: Request, sharing: Sharing, identifier: Identifier) -> Shared:
    """As `share`, for a full store of which nothing is to be dropped."""
    with keeping_times([root]), journal.changing(root):
        store = open_hierarchy(root)
        if (
            store.sidecar
            or not request.keeping.pool
            or (request.mode == "linked" and has_reflinks(store.tree))
        ):
            return Shared()
        paths = [
            path for node in discover(store) for path in node.arrays if not request.named_by_a_rule(path)
        ]
        offers = {*sharing.offers, *request.wanted}
        return share(
            store.tree, paths, Pool(request.keeping.pool), identifier, offers=offers, near=sharing.near
        )


def _can_share(tree: Tree, pool: Pool) -> bool:
    try:
        refuse_unfit_files(tree)
    except Doubt:
        return False
    nearest = next(filter(Path.exists, (pool.folder, *pool.folder.parents)))
    return nearest.stat().st_dev == tree.root.stat().st_dev


class _Linker:
    """Links the chunks of one store. No two of them become one file, because `cp -a` would keep that."""

    def __init__(self, root: Path, pool: Pool, identifier: Identifier, arrays: Iterable[StoredArray]) -> None:
        self._pool = pool
        self._identifier = identifier
        self._staged = root / names.WORK / secrets.token_hex(8)
        self._inodes = {info.inode for array in arrays for info in array.chunks.values()}
        self.linked_size = 0
        self.has_linked = False

    def share(self, array: StoredArray, digest: str, near: str | None, is_offered: bool) -> StoredArray:
        """Link one array to its pin, or give it to the pool. Returns it with its files as they are then."""
        pool, identifier = self._pool, self._identifier
        pool.forget_attempt(array, digest)
        pin = pool.intact(digest, identifier, twin=array)
        if pin:
            return self._link(array, pin, array.chunks)
        near_pin = pool.find(near) if near else None
        if near_pin:
            array = self._link(array, near_pin, self._equal_chunks(array, near_pin))
        if is_offered or pool.has(digest):
            readers = readers_of_array(array, pool.folder)
            linkable = own_chunks(array, near_pin)
            pin = pool.take(array, digest, identifier, readers, linkable=linkable, may_copy=False)
            if pin:
                self.has_linked = True
            if pin and not pin.same_files(array):  # another job has made the same pin meanwhile
                return self._link(array, pin, array.chunks)
        return array

    def _equal_chunks(self, array: StoredArray, pin: StoredArray) -> list[str]:
        for either in (array, pin):
            either.digest(self._identifier.workers)
        return [key for key in array.chunks if array.chunk_digests[key] == pin.chunk_digests.get(key)]

    def _link(self, array: StoredArray, pin: StoredArray, keys: Iterable[str]) -> StoredArray:
        chunks = dict(array.chunks)
        self._staged.parent.mkdir(exist_ok=True)
        for key in keys:
            chunk = Chunk.of(array, key)
            pinned = Chunk.of(pin, key)
            is_linked_already = chunk.info.inode == pinned.info.inode
            if is_linked_already or (pinned.info.inode not in self._inodes and self._replace(chunk, pinned)):
                chunks[key] = pinned.info
                self._inodes.add(pinned.info.inode)
                self.linked_size += chunk.info.size
                self.has_linked = True
        return replace(array, chunks=chunks)

    def _replace(self, chunk: Chunk, pinned: Chunk) -> bool:
        """Replace a chunk by a link. That is made aside and renamed, so a crash leaves an equal file."""
        if not (_have_same_readers(chunk, pinned) and link_read_only(pinned.path, self._staged)):
            return False
        with suppress(PermissionError):  # a write-protected folder
            if pinned.is_untouched() and chunk.is_untouched():
                os.replace(self._staged, chunk.path)
                return True
        self._staged.unlink()
        return False


def _have_same_readers(first: Chunk, second: Chunk) -> bool:
    ours = Permissions.of(first.path)
    theirs = Permissions.of(second.path)
    return ours.mode & ~WRITABLE == theirs.mode & ~WRITABLE and ours.group == theirs.group


def own_chunks(array: StoredArray, pin: StoredArray | None = None) -> set[str]:
    """The chunks that a store may give: those without another name, and those that it shares with `pin`."""
    in_pin = {info.inode for info in pin.chunks.values()} if pin else set()
    return {
        key
        for key, info in array.chunks.items()
        if info.inode in in_pin or not has_other_names(f"{array.folder}/{key}")
    }
