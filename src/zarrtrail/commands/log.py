"""`log`: a history as it is stored, or as a paragraph for a paper."""

from typing import Any, Literal, overload

from zarrtrail.files.paths import StrPath
from zarrtrail.ngff.discovery import discover
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.ngff.nodes import require_node, root_and_node
from zarrtrail.provenance.methods import methods as paragraph
from zarrtrail.provenance.reading import node_steps, store_steps


@overload
def log(store: StrPath, *, methods: Literal[False] = False) -> list[dict[str, Any]]: ...
@overload
def log(store: StrPath, *, methods: Literal[True]) -> str: ...
def log(store: StrPath, *, methods: bool = False) -> list[dict[str, Any]] | str:
    """The steps of a store, or of a group or array in one, as they are stored: the oldest first.

    With `methods`, a paragraph that tells these steps and those of every image and label below.
    """
    root, node = root_and_node(store)
    opened = open_hierarchy(root)
    require_node(opened, node)
    if not methods:
        return node_steps(opened, node)
    below = (found.path for found in discover(opened, node))
    return paragraph(store_steps(opened, [node, *below], top=node))
