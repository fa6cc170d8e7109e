"""What a step did to each well of a plate."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from zarrtrail.store.attributes import ngff_in
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.ngff import Node, store_kind

NOT_COMPARED = "not compared"

_FIELDS_NAMED = 12


class Well(NamedTuple):
    row: int
    column: int
    state: str
    note: str


class Plate(NamedTuple):
    rows: list[str]
    columns: list[str]
    wells: list[Well]


def well_of(node: Node) -> str:
    return "/".join(node.path.split("/")[:2])


def label_counts(nodes: Sequence[Node], statuses: Mapping[str, str]) -> list[tuple[str, str, int]]:
    """Each label's name and status, with the number of images on which it has that status."""
    found = Counter(
        (f"/{node.path}".rpartition("/labels/")[2].lstrip("/"), statuses.get(node.path, NOT_COMPARED))
        for node in nodes
        if node.role == "label"
    )
    return [(name, status, count) for (name, status), count in found.items()]


def _describe(nodes: list[Node], statuses: Mapping[str, str]) -> tuple[str, str]:
    fields = {n.path.rpartition("/")[2]: statuses.get(n.path) for n in nodes if n.role == "image"}
    size = f"{len(fields)} field{'' if len(fields) == 1 else 's'}"
    if not any(fields.values()):
        return "unknown", f"{size}, {NOT_COMPARED}."
    labels = label_counts(nodes, statuses)
    about_labels = "".join(f" Label {name}: {status}." for name, status, _ in labels)
    if changed := [name for name, status in fields.items() if status in ("changed", "new")]:
        named = ", ".join(changed[:_FIELDS_NAMED]) + (", …" if len(changed) > _FIELDS_NAMED else "")
        return "changed", f"{size}. Changed or new pixels in field {named}.{about_labels}"
    labelled = any(status in ("changed", "new") for _, status, _ in labels)
    return "labelled" if labelled else "unchanged", f"{size}, pixels unchanged.{about_labels}"


def _positions(declared: Any, used: list[str]) -> dict[str, int]:
    entries = declared if isinstance(declared, list) else []
    listed = [str(entry.get("name")) for entry in entries if isinstance(entry, dict)]
    return {name: index for index, name in enumerate(dict.fromkeys([*listed, *used]))}


def read_plate(store: Hierarchy, nodes: Sequence[Node], statuses: Mapping[str, str]) -> Plate | None:
    declared = ngff_in(store.attributes(".")).get("plate")
    if store_kind(store) != "plate" or not isinstance(declared, dict):
        return None
    wells = defaultdict(list)
    for node in nodes:
        row, _, column = well_of(node).partition("/")
        wells[row, column].append(node)
    rows = _positions(declared.get("rows"), [row for row, _ in wells])
    columns = _positions(declared.get("columns"), [column for _, column in wells])
    return Plate(
        list(rows),
        list(columns),
        [Well(rows[r], columns[c], *_describe(inside, statuses)) for (r, c), inside in wells.items()],
    )
