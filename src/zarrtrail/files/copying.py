"""Whole folders: copying, flushing and comparing them."""

import os
from pathlib import Path

from zarrtrail.files.digests import blake3
from zarrtrail.files.durable import sync, write_new
from zarrtrail.files.file_tree import FileTree
from zarrtrail.files.names import join
from zarrtrail.files.paths import real
from zarrtrail.files.workers import Workers
from zarrtrail.models.errors import DataError


def copy_tree(tree: FileTree, target: Path, workers: Workers) -> None:
    """Write real, writable copies of a tree's files, also of those that it holds as symbolic links."""

    def copy(parent: str) -> None:
        folder = tree.folder(parent)
        made = os.path.normpath(f"{target}/{parent}")
        os.makedirs(made, exist_ok=True)
        for name in folder.links & folder.others:
            raise DataError(f"{tree.locate(join(parent, name))} is a dangling link; mend or remove it")
        for name in folder.links & folder.folders:
            link = join(parent, name)
            if tree.leads_back(link):
                _copy_loop(tree, link, f"{made}/{name}")
        for name in folder.files:
            write_new(f"{made}/{name}", tree.blocks(join(parent, name)), durable=False)

    folders = dict(tree.walk(follow_links=True))
    files = (
        (tree.locate(join(parent, name)), folder.files[name].size)
        for parent, folder in folders.items()
        for name in folder.files
    )
    with tree.volume.reading_ahead(files):
        workers.map(copy, list(folders))


def _copy_loop(tree: FileTree, link: str, made: str) -> None:
    """Copy a link to a folder above it as a link, because following it would have no end."""
    for steps, folder in enumerate(Path(link).parents):
        if real(tree.root / folder) == real(tree.root / link):
            return os.symlink("../" * steps or ".", made)
    raise DataError(f"{tree.locate(link)} is a link to a folder that holds the store; remove it")


def sync_trees(roots: list[Path], workers: Workers) -> None:
    """Flush every file and folder below these."""
    found = (entry for root in roots for entry in os.walk(root))
    paths = [os.path.join(folder, name) for folder, _, files in found for name in (*files, "")]
    workers.wait_on(sync, paths)


def same_content(first: FileTree, second: FileTree) -> bool:
    """Whether two trees hold the same regular files."""
    paths = dict(first.files()).keys()
    return paths == dict(second.files()).keys() and all(
        blake3(first.blocks(path)) == blake3(second.blocks(path)) for path in paths
    )
