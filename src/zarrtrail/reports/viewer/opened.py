"""One field of a served store, with its labels and its input."""

import secrets
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from zarrtrail.files.names import join
from zarrtrail.models.errors import DataError, InputError, UnsupportedError, describe
from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.ngff.discovery import check_group
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.multiscales import Node, child_path, read_node
from zarrtrail.reports.canvas import Canvas
from zarrtrail.reports.placement import Extent, place
from zarrtrail.reports.viewer.fields import FieldView
from zarrtrail.reports.viewer.inputs import InputImage, input_of, is_as_it_was
from zarrtrail.reports.viewer.pixels import ServedPixels
from zarrtrail.view.files import FullFiles
from zarrtrail.view.served import Catalogue


class FieldLabels(NamedTuple):
    readable: list[Node]
    troubles: list[str]  # one for each of the others


def _has_levels(store: Hierarchy, path: str) -> bool:
    return store.is_node(path) and "multiscales" in ngff_in(store.attributes(path))


def _labels_of(store: Hierarchy, image: str) -> FieldLabels:
    """An image's labels, listed or not. One that is damaged must not hide the image, nor go unmentioned."""
    group = join(image, "labels")
    declared = ngff_in(store.attributes(group)).get("labels")
    listed = [child_path(store, group, name) for name in declared] if isinstance(declared, list) else []
    present = [join(group, name) for name in sorted(store.tree.folder(group).folders) if name[0] != "."]
    found = FieldLabels([], [])
    advice = f"Bring back {store.root} from a backup, or make it again."
    for path in dict.fromkeys([*listed, *present]):
        try:
            if _has_levels(store, path):
                found.readable.append(read_node(store, path, image))
            elif path in listed:
                found.troubles.append(f"The label {store.root / path} is missing. {advice}")
        except DataError as error:
            found.troubles.append(f"{describe(error)}. {advice}")
    return found


class OpenedField:
    """An image or a lone mask. Its `version` is new whenever it has been opened anew."""

    def __init__(self, files: FullFiles, node: Node, catalogue: Catalogue) -> None:
        self.version = secrets.token_hex(4)
        self.pixels = ServedPixels(files)
        self.node = node
        self.labels = _labels_of(files.store, node.path)
        self.view = cache(self._view)
        self._catalogue = catalogue

    @cached_property
    def _input_or_reason(self) -> InputImage | str:
        try:
            return input_of(self.pixels.hierarchy, self.node, self._catalogue) or ""
        except InputError as error:
            return str(error)

    @property
    def input(self) -> InputImage | None:
        return None if isinstance(self._input_or_reason, str) else self._input_or_reason

    @property
    def why_no_input(self) -> str:
        return self._input_or_reason if isinstance(self._input_or_reason, str) else ""

    @cached_property
    def is_input_as_it_was(self) -> bool | None:
        return is_as_it_was(self.input, self._catalogue) if self.input else None

    def _view(self, side: str) -> FieldView:
        """The field's `own` pixels, those of its `input`, or the field as outlines `over` its input."""
        if side == "own":
            labels = [(self.pixels, label) for label in self.labels.readable]
            return FieldView(Canvas(self.pixels, self.node, labels))
        if not self.input:
            raise InputError("The input of this image is not known.")
        labels = [(self.pixels, self.node)] if side == "over" else []
        return FieldView(Canvas(ServedPixels(self.input.files), self.input.node, labels))

    def comparisons(self) -> list[str]:
        """The ways to show it with its input, the most useful first."""
        if not self.input:
            return ["alone"]
        if self.node.role == "label":
            return ["over", "beside", "alone"]
        canvas = self.view("own").canvas
        may_be_a_mask = canvas.dtype.kind in "biu" and len(canvas.channels) == 1
        with_input = ["beside", "over"] if may_be_a_mask else ["beside"]
        return ["alone", *with_input] if self.input.is_inherited else [*with_input, "alone"]

    def part_of_input(self) -> dict[str, Extent] | None:
        """The part of its input that it shows, as a crop does. None if the two are to be shown alike."""
        ours, theirs = (self.view(side).canvas for side in ("own", "input"))
        if any(ours.size[letter] != theirs.size[letter] for letter in "yx"):
            with suppress(UnsupportedError):
                return place(ours.pixels.hierarchy, ours.image, theirs.pixels.hierarchy, theirs.image).spans
        return None


def open_field(files: FullFiles, path: str, catalogue: Catalogue) -> OpenedField:
    store = files.store
    check_group(store, path)
    if not _has_levels(store, path):
        raise InputError(f"{store.root.name} has no image {path}.")
    return OpenedField(files, read_node(store, path), catalogue)
