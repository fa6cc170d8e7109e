"""From a path to the node that it names, which a shallow store may have dropped."""

from pathlib import Path

from zarrtrail.files.addresses import sealed_root
from zarrtrail.files.journal import refuse_if_interrupted
from zarrtrail.files.paths import StrPath, real
from zarrtrail.models.errors import InputError
from zarrtrail.ngff.finder import awaits_its_root, enclosing_store, is_shallow
from zarrtrail.ngff.hierarchy import Hierarchy


def root_and_node(path: StrPath) -> tuple[Path, str]:
    """The shallow or sealed store around a path and the path in it. Elsewhere a node is its own root."""
    target = real(path)
    sealed = sealed_root(target)
    if sealed:
        return sealed, target.relative_to(sealed).as_posix()
    outermost = enclosing_store(target)
    if outermost:
        refuse_if_interrupted(outermost)
        for folder in (target, *target.parents):
            if folder.is_relative_to(outermost) and is_shallow(folder):
                return folder, target.relative_to(folder).as_posix()
    return Path(path), "."


def require_node(store: Hierarchy, node: str) -> None:
    if not (node == "." or store.is_node(node)):
        raise InputError(f"{store.root} has no group or array {node}")


def whole_store_and_node(path: StrPath) -> tuple[Path, str]:
    """The whole store around a path, whatever its form, and the path in it."""
    root, node = root_and_node(path)
    around = enclosing_store(real(root)) if node == "." else None
    around = next(filter(awaits_its_root, around.parents), around) if around else None
    return (around, real(root).relative_to(around).as_posix()) if around else (root, node)
