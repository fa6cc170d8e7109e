"""Symbolic links that a step leaves in its outputs. One that leads to a dropped chunk reads as zeros."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from zarrtrail.files.paths import real
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.ngff.tree import Tree
from zarrtrail.steps.scopes import root_of


def links_in(path: Path, *, hidden: bool = True) -> Iterator[Path]:
    """The path itself if it is a link, or else the links below it. `hidden` includes hidden folders."""
    if path.is_symlink():
        yield path
        return
    pending = [os.fspath(path)]
    while pending:
        # A plain file, or a folder that is not ours to list, or that another job has just removed.
        with suppress(NotADirectoryError, PermissionError, FileNotFoundError):
            for entry in list(os.scandir(pending.pop())):
                if entry.is_symlink():
                    yield Path(entry.path)
                elif entry.is_dir() and (hidden or not entry.name.startswith(".")):
                    pending.append(entry.path)


def is_free_of_links(tree: Tree, top: str = ".") -> bool:
    """Whether a part of a store is known to hold no link. The tree keeps the listings for later use."""
    with suppress(ZarrtrailError, OSError):
        is_plain_folder = not (tree.volume.kind or tree.is_behind_link(top))
        return is_plain_folder and not any(folder.links for _, folder in tree.walk(top))
    return False


def linked_stores(path: Path, *, hidden: bool = True) -> set[tuple[Path, Path]]:
    """Each other store that links at or below a path lead into, with the store or link that leads there."""
    root = cache(root_of)
    found = set()
    for link in links_in(path, hidden=hidden):
        target = real(link)
        folder = real(link.parent)
        store = root(target if target.is_dir() else target.parent)
        if store and not folder.is_relative_to(store):
            found.add((store, root(folder) or folder / link.name))
    return found


def replace_links(path: Path, vanishing: Sequence[Path]) -> None:
    """Put real files in the place of links into folders that are about to go."""
    if not vanishing:
        return
    for link in list(links_in(path)):
        target = real(link)
        if target.exists() and any(map(target.is_relative_to, vanishing)):
            link.unlink()
            (shutil.copytree if target.is_dir() else shutil.copy2)(target, link)
