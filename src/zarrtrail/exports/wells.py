"""The wells that an export holds and those that it leaves out, and how a history may refer to either.

In a store that is no plate, its images count as wells.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Flag

from zarrtrail.files import names
from zarrtrail.files.documents import Json
from zarrtrail.models.errors import DataError
from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.provenance import history
from zarrtrail.provenance.reading import node_steps, with_ancestors
from zarrtrail.provenance.statements import listed_identities
from zarrtrail.provenance.steps import RecordedStep, Reference
from zarrtrail.view.subset import Subset

_NO_WELLS = ("labels", "tables", "OME")
_WELL_NAME = re.compile(r"(?<![A-Za-z0-9])([A-Z]{1,2})[/_-]?0*(\d+)(?![0-9])")
_IN_STORE = re.compile(r"\.zarr/([\w./-]+)", re.IGNORECASE)


class Side(Flag):
    """Which wells something is about."""

    UNKNOWN = 0
    KEPT = 1
    OTHER = 2
    BOTH = 3


def _plate_wells(subset: Subset) -> list[str]:
    plate = ngff_in(subset.store.attributes(".")).get("plate")
    listed = plate.get("wells") if isinstance(plate, dict) else None
    if not isinstance(listed, list):
        return []
    return [str(well.get("path") if isinstance(well, dict) else well).strip("/") for well in listed]


def _images(subset: Subset, group: str) -> Iterator[str]:
    """The groups that lie side by side where the export takes only some of them."""
    children = [names.join(group, name) for name in subset.files.entries(group) if name not in _NO_WELLS]
    for child in filter(subset.files.is_folder, children):
        if not subset.includes(child) or "multiscales" in ngff_in(subset.store.attributes(child)):
            yield child
        elif not subset.store.is_array(child):
            yield from _images(subset, child)


def _well_names(text: str) -> set[tuple[str, str]]:
    """The row and column of each word such as `B/3`, `B03` or `B_3`."""
    return set(_WELL_NAME.findall(text))


class Wells:
    """The wells inside and outside one export. `nodes` are the exported groups that have a history."""

    def __init__(self, subset: Subset, nodes: Iterable[str]) -> None:
        self._subset = subset
        wells = _plate_wells(subset)
        self.is_plate = bool(wells)
        if not wells and "multiscales" not in ngff_in(subset.store.attributes(".")):
            wells = list(_images(subset, "."))
        self._wells = {well: Side.KEPT if subset.includes(well) else Side.OTHER for well in wells}
        self.count = len(self._wells)
        self.leaves_some_out = Side.OTHER in self._wells.values()
        self._groups: dict[str, Side] = defaultdict(lambda: Side.UNKNOWN)
        self._names: dict[tuple[str, str], Side] = {}
        for well, side in self._wells.items():
            for group in with_ancestors([well])[1:]:
                self._groups[group] |= side
            self._names |= dict.fromkeys(_well_names(well), side)
        self._codes = self._sides_of_codes(nodes) if self.leaves_some_out else {}

    def _recorded_codes(self, node: str, step: Json) -> Iterator[tuple[str, str]]:
        """The path and ISCC of each node that a step wrote into this store."""
        written = history.written_node(step)
        if "path" not in written:
            return
        yield node, str(written.get("id"))
        for path, code in (listed_identities(self._subset.store, written) or {}).items():
            yield names.join(node, path), str(code)
        if node == ".":
            yield from ((found.node, found.code) for found in RecordedStep(step).references("outputs"))

    def _sides_of_codes(self, nodes: Iterable[str]) -> dict[str, Side]:
        written: dict[str, Side] = defaultdict(lambda: Side.UNKNOWN)
        read: dict[str, Side] = defaultdict(lambda: Side.UNKNOWN)
        for node in nodes:
            with suppress(DataError):  # a damaged list of identities tells nothing
                for step in node_steps(self._subset.store, node):
                    for path, code in self._recorded_codes(node, step):
                        written[code] |= self.of_path(path)
                    for found in RecordedStep(step).references("inputs") if self.is_plate else ():
                        read[found.code] |= self.of_path(found.node)
        # Where the pixels lie now counts for more than where they lay in an earlier plate.
        return {code: side for code, side in (read | written).items() if code.startswith("ISCC:")}

    def includes(self, path: str) -> bool:
        """Whether the export holds this node of the store."""
        return self._subset.includes(path)

    def of_path(self, path: str) -> Side:
        """The side of a row, a well, or a node in a well."""
        if path.startswith("/") or not path:
            return Side.UNKNOWN
        for group in with_ancestors([path]):
            if group in self._wells:
                return self._wells[group]
        return self._groups.get(path, Side.UNKNOWN)

    def of_code(self, code: str) -> Side:
        """The side of an ISCC. Pixels that both sides have, such as an empty label's, tell nothing."""
        side = self._codes.get(code, Side.UNKNOWN)
        return Side.UNKNOWN if side == Side.BOTH else side

    def of_reference(self, found: Reference) -> Side:
        """The side of an input or output. Its pixels count first, as a well may have moved since."""
        by_path = self.of_path(found.node or found.location) if self.is_plate else Side.UNKNOWN
        return self.of_code(found.code) or by_path

    def named_in(self, text: str) -> Side:
        """The side of the wells that a text names, by a name such as `B03` or by a path into a store."""
        side = self._wells.get(text, Side.UNKNOWN) if not text.isdecimal() else Side.UNKNOWN
        for name in _well_names(text):
            side |= self._names.get(name, Side.UNKNOWN)
        for path in _IN_STORE.findall(text):
            side |= self.of_path(path.rstrip("/"))
        return side
