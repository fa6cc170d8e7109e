"""Metadata edits, gathered so that consolidated copies follow them."""

import json
from collections.abc import Collection, Mapping

from zarrtrail.files import names
from zarrtrail.files.documents import Json, serialize_readable
from zarrtrail.ngff import consolidated
from zarrtrail.ngff.attributes import attributes_in, with_attributes
from zarrtrail.ngff.tree import Tree


def attributes_path(tree: Tree, node: str) -> str:
    return names.join(node, names.V3 if names.V3 in tree.folder(node).files else ".zattrs")


class Edits:
    """New values for the metadata files of a tree."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.documents: dict[str, Json] = {}

    def _document(self, path: str) -> Json:
        if path in self.documents:
            return self.documents[path]
        return self._tree.document(path) if self._tree.has_file(path) else {}

    def attributes(self, node: str) -> Json:
        path = attributes_path(self._tree, node)
        return attributes_in(path, self._document(path))

    def set_attributes(self, node: str, attributes: Json) -> None:
        if attributes != self.attributes(node):
            path = attributes_path(self._tree, node)
            self.documents[path] = with_attributes(path, self._document(path), attributes)
            if ".zgroup" in self._tree.folder(node).files:  # perhaps beside v3 metadata, and they must agree
                self.documents[names.join(node, ".zattrs")] = attributes

    def consolidate(
        self,
        *,
        scopes: Collection[str] = (".",),
        leaving: Collection[str] = (),
        returning: Mapping[str, Json] | None = None,
        deviations: Mapping[str, str] | None = None,
    ) -> dict[str, str]:
        """Bring each consolidated copy up to date, and then put saved `deviations` back.

        Only the nodes at or below `scopes`, those that change, and the groups above them are looked at.
        Returns the deviations of each copy as it was, for a restore to give it back unchanged.
        """
        tree = self._tree
        nodes = dict.fromkeys(node for scope in scopes for node in tree.nodes(scope))
        for path in (*self.documents, *leaving, *(returning or ()), *scopes):
            nodes |= dict.fromkeys(names.folders_above(path))

        def covers(node: str) -> bool:
            return node in nodes or "." in scopes or node.startswith(tuple(f"{scope}/" for scope in scopes))

        copies = [copy for copy in consolidated.find_copies(tree, nodes) if copy not in leaving]
        if not copies:
            return {}
        before = {path: tree.document(path) for node in nodes for path in tree.metadata_files(node)}
        edited = before | self.documents | dict(returning or {})
        after = {path: document for path, document in edited.items() if path not in leaving}
        below_before = consolidated.group_by_copy(copies, before)
        saved = {}
        for copy, documents in consolidated.group_by_copy(copies, after).items():
            old = consolidated.entries_in(copy, self._tree.document(copy))
            entries = consolidated.true_entries(copy, old, documents, covers)
            restored = consolidated.true_entries(copy, entries, below_before[copy], covers)
            found = consolidated.deviations(old, restored)
            if found:
                saved[copy] = json.dumps(found)
            if deviations and copy in deviations:
                entries = consolidated.with_deviations(copy, entries, json.loads(deviations[copy]))
            if entries != old:
                self.documents[copy] = consolidated.with_entries(copy, self._document(copy), entries)
        return saved

    def files(self) -> dict[str, bytes]:
        return {path: serialize_readable(document) for path, document in self.documents.items()}
