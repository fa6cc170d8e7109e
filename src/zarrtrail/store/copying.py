"""Whole folders: copying, flushing and comparing them."""

import filecmp
import os
import shutil
from pathlib import Path

from zarrtrail.store.files import sync
from zarrtrail.store.names import join
from zarrtrail.store.tree import Tree
from zarrtrail.store.workers import Workers


def copy_tree(tree: Tree, target: Path, workers: Workers) -> None:
    """Real copies of the files, and links as links. The copy is writable even if the tree is not."""
    for parent, folder in tree.walk():
        os.mkdir(target / parent)
        for link in folder.links:
            os.symlink(os.readlink(tree.locate(join(parent, link))), target / parent / link)
    files = dict(tree.files())
    total = sum(info.size for info in files.values())
    workers.map(lambda path: shutil.copyfile(tree.locate(path), f"{target}/{path}"), list(files), total)


def sync_tree(root: Path, workers: Workers) -> None:
    paths = [os.path.join(folder, name) for folder, _, files in os.walk(root) for name in (*files, "")]
    workers.wait_on(sync, paths)


def same_content(first: Tree, second: Tree) -> bool:
    paths = dict(first.files()).keys()
    return paths == dict(second.files()).keys() and all(
        filecmp.cmp(first.locate(path), second.locate(path), shallow=False) for path in paths
    )
