"""Whole folders: copying, flushing and comparing them."""

import filecmp
import os
from pathlib import Path

from zarrtrail.store.files import sync, write_new
from zarrtrail.store.names import join
from zarrtrail.store.tree import Tree, read_blocks
from zarrtrail.store.workers import Workers


def copy_tree(tree: Tree, target: Path, workers: Workers) -> None:
    """Real copies of the files, and links as links. The copy is writable even if the tree is not."""

    def copy(parent: str) -> None:
        folder, made = tree.folder(parent), os.path.normpath(f"{target}/{parent}")
        os.makedirs(made, exist_ok=True)
        for name in folder.links:
            os.symlink(os.readlink(tree.locate(join(parent, name))), f"{made}/{name}")
        for name in folder.files.keys() - folder.links:
            blocks = read_blocks(tree.locate(join(parent, name)), folder.files[name].size)
            write_new(f"{made}/{name}", blocks, durable=False)

    workers.map(copy, [parent for parent, _ in tree.walk()])


def sync_tree(root: Path, workers: Workers) -> None:
    paths = [os.path.join(folder, name) for folder, _, files in os.walk(root) for name in (*files, "")]
    workers.wait_on(sync, paths)


def same_content(first: Tree, second: Tree) -> bool:
    paths = dict(first.files()).keys()
    return paths == dict(second.files()).keys() and all(
        filecmp.cmp(first.locate(path), second.locate(path), shallow=False) for path in paths
    )
