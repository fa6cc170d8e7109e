"""An image with labels placed on it, from which both thumbnails and the viewer's tiles are drawn."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from zarrtrail.models.errors import UnsupportedError, ZarrtrailError
from zarrtrail.ngff.array import StoredArray
from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.ngff.codecs import Pixels
from zarrtrail.ngff.multiscales import Node
from zarrtrail.provenance.steps import store_name
from zarrtrail.reports import planes
from zarrtrail.reports.channels import Channel, channels_of, default_index
from zarrtrail.reports.contrast import fitted
from zarrtrail.reports.placement import Extent, Placement, pixel_aspect, place, sizes
from zarrtrail.reports.planes import Patch, PixelSource, Plane, View

OUTLINE_COLOURS = ("#ffd23f", "#38e1ff", "#ff6b4a", "#ffffff", "#b6ff5c", "#ff9de2")
POSITIONS = {"z": "plane", "t": "time point"}

Size = tuple[int, int]  # rows and columns


def label_name(label: Node, store: Path) -> str:
    """A label's name. A mask that is a store of its own has that store's."""
    if label.path == ".":
        return store_name(store.name)
    return f"/{label.path}".rpartition("/labels/")[2].lstrip("/")


@dataclass(eq=False)
class Overlay:
    """A label on its image."""

    name: str
    pixels: PixelSource
    node: Node
    placement: Placement
    has_small_objects: bool = False  # they must be kept where the label is shrunk

    def view(self, on_image: View) -> View:
        """The part of the label that lies on a part of its image."""
        view = {}
        for letter, (start, end) in self.placement.spans.items():
            first, last = on_image[letter]
            view[letter] = (first - start) / (end - start), (last - start) / (end - start)
        return view

    def misses(self, on_image: View) -> str | None:
        """The axis along which it does not reach a part of its image."""
        return next((a for a, (low, high) in self.view(on_image).items() if high < 0 or low >= 1), None)

    def plane(self, on_image: View, size: Size, budget: int | None = None) -> Plane:
        missed = self.misses(on_image)
        if missed:
            raise UnsupportedError(f"it does not reach this {POSITIONS.get(missed, 'part of the image')}")
        view = self.view(on_image)
        plane = planes.choose_plane(self.pixels.hierarchy, self.node, view, [0], max(size), budget)
        if not plane:
            raise UnsupportedError("it has no level that is small enough to read for a preview")
        return plane

    def objects(self, array: StoredArray, plane: Plane, on_image: View, size: Size) -> Pixels:
        patch = planes.read_patch(array, self.node, plane.boxes[0])
        return patch.sample(self.view(on_image), size, brightest=self.has_small_objects)

    def has_objects(self, on_image: View, size: Size) -> bool:
        plane = self.plane(on_image, size)
        return bool(self.objects(self.pixels.array(plane), plane, on_image, size).any())


def outlines(objects: Pixels, colour: str) -> Image.Image:
    """The borders of objects, as a picture in which colour number 0 is to be transparent."""
    border = np.zeros(objects.shape, "uint8")
    border[1:] |= objects[1:] != objects[:-1]
    border[:, 1:] |= objects[:, 1:] != objects[:, :-1]
    picture = Image.fromarray(border)
    picture.putpalette([0, 0, 0, *ImageColor.getrgb(colour)])
    return picture


def _brightness(patch: Patch, channel: Channel, view: View, size: Size, samples: int) -> Pixels:
    """A channel's brightness from 0 to 1. Each pixel is the mean of `samples` by `samples` values."""
    assert channel.window
    low, high = channel.window
    if channel.has_spots or patch.values.shape[0] <= size[0]:  # there is nothing to average
        samples = 1
    values = patch.sample(view, (size[0] * samples, size[1] * samples), brightest=channel.has_spots)
    with np.errstate(all="ignore"):
        scaled = np.fmin(np.fmax((values.real.astype("float32") - low) / (high - low), 0), 1)
    parts = [scaled[row::samples, column::samples] for row in range(samples) for column in range(samples)]
    mean: Pixels = sum(parts[1:], parts[0]) / len(parts)
    return mean


def mix(layers: Iterable[tuple[Patch, Channel]], view: View, size: Size, samples: int) -> Image.Image:
    """The picture of some channels, each in its colour and window."""
    light = np.zeros((3, *size), "float32")
    for patch, channel in layers:
        brightness = _brightness(patch, channel, view, size, samples)
        for component, strength in zip(light, ImageColor.getrgb(channel.colour), strict=True):
            if strength:
                component += brightness * strength
    return Image.merge("RGB", [Image.fromarray(part) for part in np.minimum(light, 255).astype("uint8")])


def _position(letter: str, size: int, preferred: int, placed: Sequence[Placement]) -> int:
    """The preferred plane or time point, unless a label reaches more of the others."""
    spans = [placement.spans[letter] for placement in placed if letter in placement.spans]
    middles = [min(size - 1, int((max(0, start) + min(1, end)) / 2 * size)) for start, end in spans]

    def labels_reaching(index: int) -> int:
        return sum(start <= (index + 0.5) / size < end for start, end in spans)

    return max([preferred, *middles], key=labels_reaching)


class Overview(NamedTuple):
    """The most of an image that is cheap to read."""

    view: View
    plane: Plane
    is_whole: bool  # or else it is the centre


class Fitted(NamedTuple):
    layers: list[tuple[Patch, Channel]]
    remarks: list[str]


class Canvas:
    """An image and its labels. `start` has the plane and time point to show first.

    Raises UnsupportedError if the image cannot be drawn. A label that cannot is named in `remarks`.
    """

    def __init__(self, pixels: PixelSource, image: Node, labels: Sequence[tuple[PixelSource, Node]]) -> None:
        store = pixels.hierarchy
        self.pixels = pixels
        self.image = image
        self.size = sizes(store, image)
        if not {"y", "x"} <= self.size.keys():
            raise UnsupportedError("it has no Y and X axes")
        if not all(self.size.values()):
            raise UnsupportedError("it is empty")
        self.aspect = pixel_aspect(store, image)
        self.remarks: list[str] = []
        self.overlays: list[Overlay] = []
        for source, label in labels:
            self._place(source, label)

        ngff = ngff_in(store.attributes(image.path))
        self.dtype = store.layout(image.arrays[0]).dtype
        self.channels = channels_of(ngff, self.size.get("c", 1), eight_bit=self.dtype == "uint8")
        placed = [overlay.placement for overlay in self.overlays]
        self.start = {
            letter: _position(letter, count, default_index(ngff, letter, count), placed)
            for letter in POSITIONS
            if (count := self.size.get(letter))
        }

    def _place(self, pixels: PixelSource, label: Node) -> None:
        name = label_name(label, pixels.hierarchy.root)
        try:
            placement = place(pixels.hierarchy, label, self.pixels.hierarchy, self.image)
        except UnsupportedError as error:
            self.remarks.append(f"{name} is not drawn: {error}.")
            return
        self.overlays.append(Overlay(name, pixels, label, placement))
        lacking = [
            word for a, word in POSITIONS.items() if self.size.get(a, 1) > 1 and a not in placement.spans
        ]
        if lacking:
            self.remarks.append(f"{name} belongs to no one {' or '.join(lacking)}, so it is drawn on each.")
        if placement.assumed:
            self.remarks.append(f"{name} gives no pixel size, so it is stretched over the image.")

    def view(self, position: Mapping[str, int], rows: Extent, columns: Extent) -> View:
        along = {letter: ((at + 0.5) / self.size[letter],) * 2 for letter, at in position.items()}
        return {**along, "y": rows, "x": columns}

    def size_within(self, edge: int) -> Size:
        """The size of a picture of the whole image whose longer side is `edge`."""
        ratio = self.size["y"] / self.size["x"] * self.aspect
        return max(1, round(edge * min(1, ratio))), max(1, round(edge / max(1, ratio)))

    def overview(self, channels: Sequence[Channel], edge: int) -> Overview:
        """The first plane for a picture `edge` pixels wide. Where no level is small enough, its centre."""
        numbers = [channel.number for channel in channels]
        for zoom in range(1, 17):
            middle = (0.5 - 0.5**zoom, 0.5 + 0.5**zoom)
            view = self.view(self.start, middle, middle)
            plane = planes.choose_plane(self.pixels.hierarchy, self.image, view, numbers, edge)
            if plane:
                return Overview(view, plane, is_whole=zoom == 1)
        raise UnsupportedError("its chunks are too large to read for a preview")

    def fitted(self, array: StoredArray, plane: Plane, channels: Sequence[Channel]) -> Fitted:
        """Read a plane, and give each channel a window that suits it."""
        found = Fitted([], [])
        for channel, box in zip(channels, plane.boxes, strict=True):
            patch = planes.read_patch(array, self.image, box)
            channel, remark = fitted(channel, patch.values)
            found.layers.append((patch, channel))
            found.remarks.extend(filter(None, [remark]))
        return found

    def turn_to_objects(self, view: View, size: Size) -> bool:
        """For labels that show no objects, turn to the level or plane that has some. True if there is one."""
        empty = []
        for overlay in self.overlays:
            with suppress(ZarrtrailError, OSError):  # drawing it will tell why
                if not overlay.has_objects(view, size):
                    empty.append(overlay)
        found = [overlay for overlay in empty if self._turn_to_finest_level(overlay, view, size)]
        if found or len(empty) < len(self.overlays):
            return bool(found)
        return any(map(self._turn_to_fullest_plane, empty))

    def _turn_to_finest_level(self, overlay: Overlay, view: View, size: Size) -> bool:
        finest = replace(overlay.node, arrays=overlay.node.arrays[:1])
        with suppress(ZarrtrailError, OSError):
            if replace(overlay, node=finest, has_small_objects=True).has_objects(view, size):
                overlay.node, overlay.has_small_objects = finest, True
                self.remarks.append(f"{overlay.name} has objects only at full resolution, which is drawn.")
                return True
        return False

    def _turn_to_fullest_plane(self, overlay: Overlay) -> bool:
        position = None
        if any(self.size[letter] > 1 for letter in self.start):
            with suppress(ZarrtrailError, OSError):
                position = planes.fullest_position(overlay.pixels, overlay.node)
        before = dict(self.start)
        for letter, along in (position or {}).items():
            if letter in overlay.placement.spans:
                start, end = overlay.placement.spans[letter]
                count = self.size[letter]
                self.start[letter] = min(count - 1, max(0, int((start + along * (end - start)) * count)))
        return self.start != before
