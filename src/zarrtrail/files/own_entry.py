"""The one hidden file that a full store may gain. It holds the outcome, a list of identities, or both."""

from contextlib import suppress
from typing import NamedTuple

from zarrtrail.files import names
from zarrtrail.files.documents import Json, serialize
from zarrtrail.files.file_tree import FileTree
from zarrtrail.files.journal import Transaction
from zarrtrail.models.errors import DataError

LISTED = "listed"  # the key of the list in the outcome's file


class OwnEntry(NamedTuple):
    outcome: Json | None
    listed: Json | None

    def files(self) -> dict[str, bytes]:
        """The file that holds this, by its name. A list has a file of its own only without an outcome."""
        if self.outcome:
            return {names.OUTCOME: serialize(self.outcome | ({LISTED: self.listed} if self.listed else {}))}
        return {names.IDENTITIES: serialize(self.listed)} if self.listed else {}


def _read(tree: FileTree, name: str) -> Json:
    with suppress(DataError, FileNotFoundError):  # no pixel depends on it, and a step may have removed it
        if tree.has_file(name):
            return dict(tree.document(name))
    return {}


def read_own_entry(tree: FileTree) -> OwnEntry:
    outcome = _read(tree, names.OUTCOME)
    listed = outcome.pop(LISTED, None)
    return OwnEntry(outcome or None, _read(tree, names.IDENTITIES) or listed)


def write_own_entry(change: Transaction, tree: FileTree, entry: OwnEntry) -> None:
    files = entry.files()
    for name in (names.OUTCOME, names.IDENTITIES):
        if name not in files:
            if tree.has_file(name):
                change.remove(name)
        elif not (tree.has_file(name) and tree.read(name) == files[name]):
            change.write(name, files[name])
