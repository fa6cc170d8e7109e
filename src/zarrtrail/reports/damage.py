"""Damage in a store that shows without reading a chunk."""

import shlex
from collections.abc import Iterator, Sequence

from zarrtrail.biomero.reports import sidecar_problems
from zarrtrail.files import limits, names
from zarrtrail.forms.intact import Inspection, inspect_chunks
from zarrtrail.forms.store import ShallowStore
from zarrtrail.ngff.multiscales import Node
from zarrtrail.provenance.statements import Statements

_BLANK_BYTES = 256 * limits.MIB


def _is_empty(store: ShallowStore, array: str) -> bool:
    folders = store.hierarchy.tree.walk(array, follow_links=True)
    has_files = any(name not in names.METADATA for _, folder in folders for name in folder.files)
    return not (has_files or array in store.hierarchy.dropped)


def _emptied(store: ShallowStore, nodes: Sequence[Node]) -> list[str]:
    """Images without chunks, unless that is how a step left them: writers store no chunk of a blank image."""
    empty = [node for node in nodes if node.role == "image" and _is_empty(store, node.arrays[0])]
    if not empty:
        return []
    statements = Statements(store.hierarchy, [node.path for node in nodes])
    found = []
    for node in empty:
        statement = statements.last(node.path)
        if not (statement and statement.of(node.path)) or statements.silent_since(statement, node.path):
            continue
        is_huge = store.hierarchy.layout(node.arrays[0]).nbytes > _BLANK_BYTES
        if is_huge or store.identify([node])[0].identity.iscc != statement.of(node.path):
            found.append(node.path)
    return found


def _first_of(problems: Sequence[str]) -> str:
    more = f" (and {len(problems) - 1} more; zarrtrail verify lists them)" if problems[1:] else ""
    return problems[0] + more


def damage(store: ShallowStore, nodes: Sequence[Node]) -> Iterator[str]:
    """One message for each kind of damage in a store."""
    if store.hierarchy.sidecar:
        problems = store.problems(sources=False) + sidecar_problems(store.hierarchy)
        if problems:
            yield _first_of(problems)
    inspection = inspect_chunks(store.hierarchy, nodes) if nodes else Inspection([], checked=False)
    if inspection.problems:
        yield _first_of(inspection.problems)
    emptied = [] if inspection.checked else _emptied(store, nodes)
    if emptied:
        which = "its image" if emptied == ["."] else f"image {emptied[0]}"
        more = f" and of {len(emptied) - 1:,} more" if emptied[1:] else ""
        yield (
            f"all chunk files of {which}{more} are gone, and readers take those for background. "
            f"To check every pixel, run: zarrtrail verify --recorded {shlex.quote(str(store.root))}"
        )
