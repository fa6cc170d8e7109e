"""The portable claim `"iscc": {"iscc": …}` on a node. No decision ever reads it."""

from collections.abc import Iterable

from zarrtrail.identities.matching import Finding
from zarrtrail.store.edit import Edits
from zarrtrail.store.tree import Tree


def produced_nodes(tree: Tree, findings: Iterable[Finding]) -> list[Finding]:
    """The step's own work, where it really lies in this store."""
    made = (finding for finding in findings if finding.status in ("new", "changed"))
    return [f for f in made if tree.metadata_files(f.node.path) and not tree.is_linked(f.node.path)]


def embed_codes(edits: Edits, produced: Iterable[Finding]) -> None:
    for node in (finding.node for finding in produced):
        edits.set_attributes(node.path, edits.attributes(node.path) | {"iscc": {"iscc": node.identity.iscc}})
