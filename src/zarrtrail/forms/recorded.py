"""`verify --recorded`: whether each image and label still has the pixels that its last step recorded."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from zarrtrail.files.names import join
from zarrtrail.forms.store import ShallowStore
from zarrtrail.models.errors import UnsupportedError, ZarrtrailError, describe
from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.ngff.discovery import with_unlisted_labels
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.multiscales import Node
from zarrtrail.provenance import references
from zarrtrail.provenance.reading import with_ancestors
from zarrtrail.provenance.statements import Statements


class Recorded(NamedTuple):
    problems: list[str]
    checked: bool  # some node has a recorded identity
    unrecorded: list[str]  # the paths of the images and labels that have no recorded identity


def _codes(store: ShallowStore, nodes: list[Node], problems: list[str]) -> dict[str, str]:
    """The ISCC of each node that can be read. One that cannot is a problem, and hides no other."""
    with suppress(ZarrtrailError, OSError):
        return references.identities_of(store.identify(nodes))
    codes: dict[str, str] = {}
    for node in nodes:
        try:
            codes |= references.identities_of(store.identify([node]))
        except (ZarrtrailError, OSError) as error:
            cause = "has no identity now" if isinstance(error, UnsupportedError) else "cannot be read"
            problems.append(f"{store.root / node.path} {cause}: {describe(error)}")
    return codes


def was_left_out(store: Hierarchy, node: str) -> bool:
    """Whether a plate or a well does not list the way to a node, as in a copy of some wells."""
    for group in with_ancestors([node]):
        ngff = ngff_in(store.attributes(group))
        for kind, key in (("plate", "wells"), ("well", "images")):
            listed = ngff[kind].get(key) if isinstance(ngff.get(kind), dict) else None
            if isinstance(listed, list):
                paths = (entry.get("path") if isinstance(entry, dict) else entry for entry in listed)
                if not any(references.lies_in(node, join(group, str(path))) for path in paths):
                    return True
    return False


def missing_nodes(store: Hierarchy, statements: Statements, present: set[str]) -> Iterator[str]:
    """The images and labels that a step recorded, and that are gone."""
    for statement in statements.by_holder.values():
        for node in (join(statement.holder, path) for path in statement.identities if path != "."):
            is_there = node in present or node in store.undecodable
            if not is_there and statements.last(node) is statement and not was_left_out(store, node):
                yield f"{store.root / node} is missing: the step {statement.step.title} recorded it"


def check_recorded(store: ShallowStore) -> Recorded:
    """Read the full-resolution level of each node that has a recorded identity, and compare."""
    nodes = with_unlisted_labels(store.hierarchy)
    statements = Statements(store.hierarchy, [node.path for node in nodes])
    latest = {node.path: statements.last(node.path) for node in nodes}
    last = {path: found for path, found in latest.items() if found and found.of(path)}
    root = statements.by_holder.get(".")
    # Without its list, a digest vouches for all nodes at once, until a later step changes one.
    whole = root if root and root.digest and all(c.time <= root.time for c in last.values()) else None
    problems = list(missing_nodes(store.hierarchy, statements, {node.path for node in nodes}))
    codes = _codes(store, [node for node in nodes if whole or node.path in last], problems)
    if whole and references.digest(codes) == whole.digest:
        return Recorded(problems, True, [])
    unrecorded = [node.path for node in nodes if node.path not in last]
    for path, statement in last.items():
        if path not in codes or codes[path] == statement.of(path):
            continue
        if statements.silent_since(statement, path):
            unrecorded.append(path)
            continue
        later = statements.silent_above(statement, path)
        doubt = (
            f"; the later step {later.title} recorded no identity, and may have changed them" if later else ""
        )
        problems.append(
            f"{store.root / path} has other pixels than the step {statement.step.title} recorded{doubt}"
        )
    if whole and not problems:
        problems.append(
            f"{store.root} has other pixels than the step {whole.step.title} recorded, or other images. "
            "It has lost the list that would say which"
        )
    return Recorded(problems, bool(whole) or len(unrecorded) < len(nodes), unrecorded)
