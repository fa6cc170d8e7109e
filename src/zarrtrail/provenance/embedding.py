"""The portable claim `"iscc": {"iscc": …}` on a node. No decision ever reads it."""

from collections.abc import Iterable, Mapping

from zarrtrail.identities.matching import Finding
from zarrtrail.ngff.edit import Edits
from zarrtrail.ngff.tree import Tree


def produced_nodes(tree: Tree, findings: Iterable[Finding]) -> list[Finding]:
    """The step's own work, where it really lies in this store."""
    made = (finding for finding in findings if finding.status in ("new", "changed"))
    return [f for f in made if tree.metadata_files(f.node.path) and not tree.is_behind_link(f.node.path)]


def codes_of(findings: Iterable[Finding]) -> dict[str, str]:
    return {finding.node.path: finding.node.identity.iscc for finding in findings}


def embed_codes(edits: Edits, codes: Mapping[str, str]) -> None:
    for node, code in codes.items():
        edits.set_attributes(node, edits.attributes(node) | {"iscc": {"iscc": code}})
