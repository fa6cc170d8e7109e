"""Consolidated metadata: readers prefer it to the real files, so it must follow every change."""

from collections.abc import Mapping

from zarrtrail.models.provenance import CONVENTIONS, STEPS
from zarrtrail.store import names
from zarrtrail.store.attributes import attributes_in, with_attributes
from zarrtrail.store.documents import Json
from zarrtrail.store.tree import Tree

_INLINE = "consolidated_metadata"


def find_copies(tree: Tree) -> list[str]:
    """The documents that hold a consolidated copy."""
    found = []
    for node in tree.nodes():
        files = tree.folder(node).files
        if ".zmetadata" in files:
            found.append(names.join(node, ".zmetadata"))
        if "zarr.json" in files and tree.document(path := names.join(node, "zarr.json")).get(_INLINE):
            found.append(path)
    return found


def entries_in(path: str, document: Json) -> Json:
    holder = document if path.endswith(".zmetadata") else document[_INLINE]
    entries = holder.get("metadata") if isinstance(holder, dict) else None
    return entries if isinstance(entries, dict) else {}


def with_entries(path: str, document: Json, entries: Json) -> Json:
    if path.endswith(".zmetadata"):
        return {**document, "metadata": entries}
    return {**document, _INLINE: {**document[_INLINE], "metadata": entries}}


def _document_path(copy: str, key: str) -> str:
    return names.join(names.split(copy)[0], key if copy.endswith(".zmetadata") else f"{key}/zarr.json")


def true_entries(copy: str, old: Json, documents: Mapping[str, Json]) -> Json:
    """The entries that `documents`, all those below the copy, call for."""
    start = len(copy) - len(names.split(copy)[1])
    entries = {}
    for path, document in documents.items():
        parent, name = names.split(path[start:])
        if copy.endswith(".zmetadata"):
            key = path[start:] if name in (".zarray", ".zattrs", ".zgroup") else None
        else:
            key = parent if name == "zarr.json" and parent != "." else None
        if key:
            entries[key] = {k: value for k, value in document.items() if k != _INLINE or name == ".zattrs"}
            # zarr-python marks each group in a copy as consolidated itself.
            if isinstance(old.get(key), dict) and _INLINE in old[key] and name != ".zattrs":
                entries[key][_INLINE] = old[key][_INLINE]
    return _reachable(entries, v2=copy.endswith(".zmetadata"))


def _reachable(entries: Json, *, v2: bool) -> Json:
    """zarr-python cannot open a copy that lists a node without its parents."""
    nodes = {names.split(key)[0] for key in entries if not key.endswith(".zattrs")} if v2 else set(entries)

    def attached(node: str) -> bool:
        return node == "." or (node in nodes and attached(names.split(node)[0]))

    return {key: entry for key, entry in entries.items() if attached(names.split(key)[0] if v2 else key)}


def group_by_copy(copies: list[str], documents: Mapping[str, Json]) -> dict[str, dict[str, Json]]:
    """The documents at or below each copy's folder."""
    below: dict[str, dict[str, Json]] = {names.split(copy)[0]: {} for copy in copies}
    for path, document in documents.items():
        folder = path
        while folder != ".":
            folder = names.split(folder)[0]
            if folder in below:
                below[folder][path] = document
    return {copy: below[names.split(copy)[0]] for copy in copies}


def deviations(original: Json, expected: Json) -> Json:
    """The entries in which a copy differs from the real files; None for one that it lacks."""
    keys = sorted(original.keys() | expected.keys())
    return {key: original.get(key) for key in keys if original.get(key) != expected.get(key)}


def with_deviations(copy: str, entries: Json, saved: Json) -> Json:
    """Put `deviations` back, keeping the steps that were appended since."""
    result = dict(entries)
    for key, entry in saved.items():
        if entry is None:
            result.pop(key, None)
            continue
        path = _document_path(copy, key)
        current = attributes_in(path, entries.get(key, {}))
        if STEPS in current and isinstance(entry, dict):
            history = {name: current[name] for name in (CONVENTIONS, STEPS) if name in current}
            entry = with_attributes(path, entry, attributes_in(path, entry) | history)
        result[key] = entry
    return result
