"""Metadata edits, gathered so that consolidated copies follow them."""

import json
from collections.abc import Collection, Mapping

from zarrtrail.store import consolidated, names
from zarrtrail.store.attributes import attributes_in, with_attributes
from zarrtrail.store.documents import Json, serialize_readable
from zarrtrail.store.tree import Tree


def attributes_path(tree: Tree, node: str) -> str:
    return names.join(node, "zarr.json" if "zarr.json" in tree.folder(node).files else ".zattrs")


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

    def _all_documents(self) -> dict[str, Json]:
        on_disk = (path for node in self._tree.nodes() for path in self._tree.metadata_files(node))
        return {path: self._tree.document(path) for path in on_disk} | self.documents

    def consolidate(
        self,
        *,
        leaving: Collection[str] = (),
        returning: Mapping[str, Json] | None = None,
        deviations: Mapping[str, str] | None = None,
    ) -> dict[str, str]:
        """Make each copy true once documents have left or returned, then put saved `deviations` back.

        Returns the deviations of each copy as it was, for a restore to give it back unchanged.
        """
        copies = consolidated.find_copies(self._tree)
        copies = [copy for copy in copies if copy not in leaving]
        if not copies:
            return {}
        edited = self._all_documents() | dict(returning or {})
        before = {path: self._tree.document(path) for path in edited if self._tree.has_file(path)}
        after = {path: document for path, document in edited.items() if path not in leaving}
        below_before = consolidated.group_by_copy(copies, before)
        saved = {}
        for copy, documents in consolidated.group_by_copy(copies, after).items():
            old = consolidated.entries_in(copy, self._tree.document(copy))
            entries = consolidated.true_entries(copy, old, documents)
            if found := consolidated.deviations(
                old, consolidated.true_entries(copy, entries, below_before[copy])
            ):
                saved[copy] = json.dumps(found)
            if deviations and copy in deviations:
                entries = consolidated.with_deviations(copy, entries, json.loads(deviations[copy]))
            if entries != old:
                self.documents[copy] = consolidated.with_entries(copy, self._document(copy), entries)
        return saved

    def files(self) -> dict[str, bytes]:
        return {path: serialize_readable(document) for path, document in self.documents.items()}
