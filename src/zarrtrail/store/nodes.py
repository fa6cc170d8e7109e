"""From a path to the node that it names, which a shallow store may have dropped."""

from pathlib import Path

from zarrtrail.models.errors import InputError
from zarrtrail.store.files import StrPath, real
from zarrtrail.store.finder import enclosing_store, is_shallow
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.journal import refuse_if_interrupted
from zarrtrail.store.zips import Zip, volume_of


def root_and_node(path: StrPath) -> tuple[Path, str]:
    """The shallow or zipped store around a path and the path in it. Elsewhere a node is its own root."""
    target = real(path)
    if isinstance(volume := volume_of(target), Zip):
        return Path(volume.path), target.relative_to(volume.path).as_posix()
    if outermost := enclosing_store(target):
        refuse_if_interrupted(outermost)
        for folder in (target, *target.parents):
            if folder.is_relative_to(outermost) and is_shallow(folder):
                return folder, target.relative_to(folder).as_posix()
    return Path(path), "."


def require_node(store: Hierarchy, node: str) -> None:
    if not store.is_node(node):
        raise InputError(f"{store.root} has no group or array {node}")
