"""`log`."""

from typing import Any

from zarrtrail.provenance.history import steps_in
from zarrtrail.store.files import StrPath
from zarrtrail.store.hierarchy import open_hierarchy
from zarrtrail.store.nodes import require_node, root_and_node


def log(store: StrPath) -> list[dict[str, Any]]:
    """The steps of a store, or of a group or array in one, as they are stored: the oldest first."""
    root, node = root_and_node(store)
    opened = open_hierarchy(root)
    require_node(opened, node)
    return steps_in(opened.attributes(node), opened.root / node)
