"""The tally of a table in a store, by which a later edit or loss is found."""

import hashlib
import json
from collections.abc import Iterator

from zarrtrail.files import names
from zarrtrail.files.documents import Json
from zarrtrail.files.volumes import FileInfo
from zarrtrail.models.provenance import CONVENTIONS, STEPS
from zarrtrail.ngff.attributes import attributes_in, with_attributes
from zarrtrail.ngff.tree import Tree
from zarrtrail.provenance.tallies import Level, Tally


def table_files(tree: Tree, table: str) -> dict[str, FileInfo]:
    """A table's own files, by their paths in the store."""
    found = {}
    for folder, entries in tree.walk(table, follow_links=True):
        is_bookkeeping = any(part.startswith(names.BOOKKEEPING) for part in folder.split("/"))
        for name in () if is_bookkeeping else entries.files:
            if not (name.startswith(names.BOOKKEEPING) or name in names.CONSOLIDATED):
                found[names.join(folder, name)] = entries.files[name]
    return found


def table_size(tree: Tree, table: str) -> int:
    """The size in a table's tally. Metadata does not count, as it holds the history."""
    files = table_files(tree, table)
    return sum(info.size for path, info in files.items() if names.split(path)[1] not in names.METADATA)


def _without_history(path: str, document: Json) -> Json:
    if names.split(path)[1] not in (names.V3, ".zattrs"):
        return document
    own = {
        key: value for key, value in attributes_in(path, document).items() if key not in (STEPS, CONVENTIONS)
    }
    return {k: v for k, v in with_attributes(path, document, own).items() if k != "consolidated_metadata"}


def _contents(tree: Tree, table: str) -> Iterator[bytes]:
    for path, info in sorted(table_files(tree, table).items()):
        name = path.removeprefix(table)
        if names.split(path)[1] not in names.METADATA:
            yield json.dumps([name, info.size]).encode()
            yield from tree.blocks(path)
            continue
        document = _without_history(path, tree.document(path))
        if document:
            yield json.dumps([name, document], sort_keys=True).encode()


def table_tally(tree: Tree, table: str) -> Tally:
    """The size and digest of a table, without its history. It reads all its files."""
    digest = hashlib.sha256()
    for block in _contents(tree, table):
        digest.update(block)
    return Tally.of([Level(table_size(tree, table), digest.hexdigest())])
