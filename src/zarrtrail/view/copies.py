"""The one writer of full copies, for `restore -o`, `export` and the private inputs of `run`.

A copy is built beside its destination under a hidden name, so it appears complete or not at all.
"""

import glob
import os
import secrets
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files import journal, lock, names
from zarrtrail.files.copying import copy_tree, same_content
from zarrtrail.files.durable import sync
from zarrtrail.files.paths import StrPath, as_path, real
from zarrtrail.files.urls import TypedUrl, is_remote
from zarrtrail.forms.overwritten import refuse_if_overwritten
from zarrtrail.forms.restore import restore_arrays
from zarrtrail.forms.sources import recorded_sources
from zarrtrail.forms.store import ShallowStore
from zarrtrail.models.errors import InputError, RefusedError
from zarrtrail.ngff.finder import enclosing_store, is_node
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.tree import Tree


def local_destination(given: StrPath) -> Path:
    """The path of a copy. A URL is refused, with the way to get a copy there."""
    if not is_remote(given):
        return Path(given)
    url = TypedUrl(given).url
    name = shlex.quote(url.name)
    if url.site.startswith("s3:"):
        upload = f"aws s3 {'cp' if url.suffix in ('.ozx', '.zip') else 'sync'} {name} {shlex.quote(str(url))}"
    else:
        upload = f"rclone copyto {name} REMOTE:{shlex.quote(url.key)}"
    raise InputError(
        f"zarrtrail writes to no URL. Write the copy with -o {name}, and upload it, as with: {upload}"
    )


class NewCopy(NamedTuple):
    """Where a copy is built."""

    partial: Path  # it becomes the destination once it is complete
    scratch: Path  # it is removed


@contextmanager
def new_copy(store: Hierarchy | None, given: Path, *, is_repeatable: bool = True) -> Iterator[NewCopy]:
    """Yield the paths at which to build a copy of a store or project, and then give it the path `given`.

    A copy that `is_repeatable` has the same bytes each time. Finding it there already is then no error, so
    that a command which was killed at its very end can be run again.
    """
    destination = real(local_destination(given))
    _refuse_to_write_into_stores(store, given)
    if os.path.lexists(given) and not (is_repeatable and is_node(destination)):
        raise InputError(f"{given} exists already; choose a new path")
    prefix = f".{destination.name}.zarrtrail-partial"
    partial = destination.with_name(f"{prefix}-{secrets.token_hex(4)}")
    scratch = partial.with_name(f"{partial.name}-scratch")
    destination.parent.mkdir(parents=True, exist_ok=True)
    with lock.exclusive(destination.with_name(f".{destination.name}{names.LOCK}")) as claim:
        for left_by_a_crash in destination.parent.glob(f"{glob.escape(prefix)}*"):
            _remove(left_by_a_crash)
        try:
            yield NewCopy(partial, scratch)
            if store:
                journal.refuse_if_interrupted(store.root)
            sync(partial)
            claim.check()
            if not destination.exists():
                os.rename(partial, destination)
                sync(destination.parent)
            elif not (is_repeatable and same_content(Tree(partial), Tree(destination))):
                raise InputError(f"{destination} exists already, with other contents; choose a new path")
        finally:
            _remove(partial)
            _remove(scratch)


def _refuse_to_write_into_stores(store: Hierarchy | None, given: Path) -> None:
    destination = real(given)
    around = enclosing_store(destination.parent)
    if around:
        raise RefusedError(f"{given} lies in the store {around}; choose a path outside any store")
    if not store:
        return
    sources = recorded_sources(store.sidecar.plan, store.root) if store.sidecar else ()
    for needed in (store.root, *map(as_path, sources)):
        if destination.is_relative_to(needed):
            raise RefusedError(
                f"{given} is or lies in {needed}; choose a path outside the store and its sources"
            )


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def copy_whole_store(shallow: ShallowStore, destination: Path, *, link: bool = False) -> int:
    """Write an exact, full copy of a store. Returns the bytes of dropped arrays that took new space."""
    store, workers = shallow.hierarchy, shallow.identifier.workers
    with new_copy(store, destination) as copy:
        refuse_if_overwritten(store.root, workers)
        copy_tree(store.tree, copy.partial, workers)
        (copy.partial / names.LINKED).unlink(missing_ok=True)
        copied = restore_arrays(shallow, Tree(copy.partial), link=link) if store.sidecar else 0
        if Tree(store.root).fingerprint() != store.tree.fingerprint():
            raise RefusedError(f"{store.root} changed while it was being copied; run the command again")
    return copied
