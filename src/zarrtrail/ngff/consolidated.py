"""Consolidated metadata: readers prefer it to the real files, so it must follow every change."""

from collections.abc import Callable, Iterable, Mapping

from zarrtrail.files import names
from zarrtrail.files.documents import Json
from zarrtrail.models.provenance import CONVENTIONS, STEPS
from zarrtrail.ngff.attributes import attributes_in, with_attributes
from zarrtrail.ngff.tree import Tree

_INLINE = "consolidated_metadata"


def _is_v2(copy: str) -> bool:
    return names.split(copy)[1] in names.CONSOLIDATED


def find_copies(tree: Tree, nodes: Iterable[str] | None = None) -> list[str]:
    """The documents that hold a consolidated copy, in these folders or in the whole tree."""
    paths = (
        path for node in (tree.nodes() if nodes is None else nodes) for path in tree.metadata_files(node)
    )
    return [p for p in paths if _is_v2(p) or (p.endswith(names.V3) and tree.document(p).get(_INLINE))]


def entries_in(path: str, document: Json) -> Json:
    holder = document if _is_v2(path) else document[_INLINE]
    entries = holder.get("metadata") if isinstance(holder, dict) else None
    return entries if isinstance(entries, dict) else {}


def with_entries(path: str, document: Json, entries: Json) -> Json:
    if _is_v2(path):
        return {**document, "metadata": entries}
    return {**document, _INLINE: {**document[_INLINE], "metadata": entries}}


def _document_path(copy: str, key: str) -> str:
    return names.join(names.split(copy)[0], key if _is_v2(copy) else f"{key}/{names.V3}")


def true_entries(
    copy: str, old: Json, documents: Mapping[str, Json], covers: Callable[[str], bool] = lambda node: True
) -> Json:
    """The entries that `documents` call for. Those of nodes that it does not cover stay as they are."""
    start = len(copy) - len(names.split(copy)[1])
    v2 = _is_v2(copy)
    entries = {k: entry for k, entry in old.items() if not covers(names.split(_document_path(copy, k))[0])}
    for path, document in documents.items():
        parent, name = names.split(path[start:])
        if v2:
            key = path[start:] if name in (".zarray", ".zattrs", ".zgroup") else None
        else:
            key = parent if name == names.V3 and parent != "." else None
        if key:
            entries[key] = {k: value for k, value in document.items() if k != _INLINE or name == ".zattrs"}
            # zarr-python marks each group in a copy as consolidated itself.
            if isinstance(old.get(key), dict) and _INLINE in old[key] and name != ".zattrs":
                entries[key][_INLINE] = old[key][_INLINE]
    nodes = {names.split(key)[0] for key in entries if not key.endswith(".zattrs")} if v2 else set(entries)

    def attached(node: str) -> bool:
        return node == "." or (node in nodes and attached(names.split(node)[0]))

    # zarr-python cannot open a copy that lists a node without its parents, or siblings apart from each other.
    keys = sorted(entries, key=lambda key: key.split("/"))
    return {key: entries[key] for key in keys if key in old or attached(names.split(key)[0] if v2 else key)}


def group_by_copy(copies: list[str], documents: Mapping[str, Json]) -> dict[str, dict[str, Json]]:
    """The documents at or below each copy's folder."""
    below: dict[str, dict[str, Json]] = {names.split(copy)[0]: {} for copy in copies}
    for path, document in documents.items():
        for folder in names.folders_above(path):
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
    return dict(sorted(result.items(), key=lambda item: item[0].split("/")))
