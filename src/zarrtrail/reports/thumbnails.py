"""Small pictures of images, with the outlines of their labels as layers over them."""

import base64
import io
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageColor

from zarrtrail.forms.sources import SourceError
from zarrtrail.forms.store import ShallowStore
from zarrtrail.models.errors import UnsupportedError
from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.ngff.codecs import Pixels
from zarrtrail.ngff.multiscales import Node
from zarrtrail.reports import planes
from zarrtrail.reports.channels import Channel, default_index, shown_channels
from zarrtrail.reports.placement import Extent, Placement, pixel_aspect, place, sizes

_OUTLINE_COLOURS = ("#ffd23f", "#38e1ff", "#ff6b4a", "#ffffff", "#b6ff5c", "#ff9de2")
_POSITIONS = {"z": "plane", "t": "time point"}


class Outline(NamedTuple):
    name: str
    colour: str
    uri: str


class Thumbnail(NamedTuple):
    uri: str
    caption: str
    channels: list[tuple[str, str]]  # name, colour
    outlines: list[Outline]
    remarks: list[str]  # on labels that are not drawn, or whose place is assumed


def label_name(label: Node) -> str:
    return f"/{label.path}".rpartition("/labels/")[2].lstrip("/")


def _data_uri(picture: Image.Image, kind: str, **options: Any) -> str:
    encoded = io.BytesIO()
    picture.save(encoded, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _brightness(values: Pixels, channel: Channel) -> Pixels:
    """A channel's brightness from 0 to 1, at half the size. Averaging four samples keeps noise down."""
    with np.errstate(all="ignore"):
        values = values.real.astype("float32")
        window = channel.window
        if not window:
            finite = values[np.isfinite(values)]
            ranked = np.sort(finite[:: 1 + finite.size // 10_000 * 2]) if finite.size else [0]
            window = ranked[len(ranked) // 200], ranked[-1 - len(ranked) // 500]
            if window[0] == window[1] and finite.size:
                window = finite.min(), finite.max()
        scaled = np.fmin(np.fmax((values - window[0]) / (window[1] - window[0]), 0), 1)
    averaged: Pixels = (scaled[::2, ::2] + scaled[1::2, ::2] + scaled[::2, 1::2] + scaled[1::2, 1::2]) / 4
    return averaged


def _border(objects: Pixels, colour: str) -> str:
    border = np.zeros(objects.shape, "uint8")
    border[1:] |= objects[1:] != objects[:-1]
    border[:, 1:] |= objects[:, 1:] != objects[:, :-1]
    picture = Image.fromarray(border)
    picture.putpalette([0, 0, 0, *ImageColor.getrgb(colour)])
    return _data_uri(picture, "png", transparency=0, bits=1, compress_level=3)


def _position(letter: str, size: int, preferred: int, placed: Sequence[Placement]) -> int:
    """The preferred plane or time point, unless a label reaches more of the others."""
    spans = [placement.spans[letter] for placement in placed if letter in placement.spans]
    middles = [min(size - 1, int((max(0, start) + min(1, end)) / 2 * size)) for start, end in spans]
    return max([preferred, *middles], key=lambda at: sum(a <= (at + 0.5) / size < b for a, b in spans))


class Painter:
    """Draws thumbnails whose longer side is `edge`. Pixels that several stores share are drawn once."""

    def __init__(self, edge: int) -> None:
        self._edge = edge
        self.decoded = 0
        self._drawn: dict[Hashable, str] = {}

    def draw(self, store: ShallowStore, image: Node, labels: Sequence[Node]) -> Thumbnail:
        """The thumbnail of an image. Raises UnsupportedError or SourceError if it cannot be drawn."""
        hierarchy = store.hierarchy
        remarks = []
        placed = {}
        ngff = ngff_in(hierarchy.attributes(image.path))
        size = sizes(hierarchy, image)
        if not {"y", "x"} <= size.keys():
            raise UnsupportedError("it has no Y and X axes")
        if not all(size.values()):
            raise UnsupportedError("it is empty")
        for number, label in enumerate(labels):
            try:
                placed[number] = place(hierarchy, label, image)
            except UnsupportedError as error:
                remarks.append(f"{label_name(label)} is not drawn: {error}.")
        view: dict[str, Extent] = {}
        caption = [] if image.path == "." else [f"Image {image.path}"]
        for letter, word in _POSITIONS.items():
            count = size.get(letter)
            if count:
                at = _position(letter, count, default_index(ngff, letter, count), list(placed.values()))
                view[letter] = ((at + 0.5) / count,) * 2
                caption += [f"{word} {at + 1} of {count}"] if count > 1 else []
        eight_bit = hierarchy.layout(image.arrays[0]).dtype == "uint8"
        channels = shown_channels(ngff, size.get("c", 1), eight_bit=eight_bit)
        caption += [f"{len(channels)} of {size['c']} channels"] if len(channels) < size.get("c", 1) else []
        # Where no level is small enough to read whole, the picture shows the centre.
        for zoom in range(1, 17):
            view["y"] = view["x"] = (0.5 - 0.5**zoom, 0.5 + 0.5**zoom)
            plane = planes.choose_plane(hierarchy, image, view, [c.number for c in channels], self._edge)
            if plane:
                break
        else:
            raise UnsupportedError("its chunks are too large to read for a preview")
        caption += ["centre only"] if zoom > 1 else []
        ratio = size["y"] / size["x"] * pixel_aspect(hierarchy, image)
        shape = max(1, round(self._edge * min(1, ratio))), max(1, round(self._edge / max(1, ratio)))
        uri = self._picture(store, image, plane, view, channels, shape)
        outlines = list[Outline]()
        for number, placement in placed.items():
            name = label_name(labels[number])
            try:
                if len(outlines) == len(_OUTLINE_COLOURS):
                    raise UnsupportedError(f"a thumbnail shows {len(outlines)} labels at most")
                colour = _OUTLINE_COLOURS[len(outlines)]
                layer = self._outline(store, labels[number], placement, view, shape, colour)
            except (UnsupportedError, SourceError) as error:
                reason = "its source cannot be reached" if isinstance(error, SourceError) else error
                remarks.append(f"{name} is not drawn: {reason}.")
                continue
            outlines.append(Outline(name, colour, layer))
            if placement.assumed:
                remarks.append(f"{name} gives no pixel size, so it is stretched over the image.")
        return Thumbnail(uri, ", ".join(caption), [(c.name, c.colour) for c in channels], outlines, remarks)

    def _picture(
        self,
        store: ShallowStore,
        image: Node,
        plane: planes.Plane,
        view: planes.View,
        channels: Sequence[Channel],
        shape: tuple[int, int],
    ) -> str:
        array = planes.stored(store, plane)
        key = (array.fingerprint, plane.boxes, shape, *channels)
        if key not in self._drawn:
            self.decoded += planes.cost(array.layout, plane.boxes)
            samples = (
                planes.sample(array, image, box, view, (2 * shape[0], 2 * shape[1])) for box in plane.boxes
            )
            levels = np.stack(list(map(_brightness, samples, channels)), axis=-1)
            colours = np.array([ImageColor.getrgb(channel.colour) for channel in channels], "float32")
            picture = Image.fromarray(np.minimum(levels @ colours, 255).astype("uint8"))
            self._drawn[key] = _data_uri(picture, "jpeg", quality=80)
        return self._drawn[key]

    def _outline(
        self,
        store: ShallowStore,
        label: Node,
        placement: Placement,
        on_image: planes.View,
        shape: tuple[int, int],
        colour: str,
    ) -> str:
        view = {}
        for letter, (start, end) in placement.spans.items():
            first, last = on_image[letter]
            low, high = view[letter] = (first - start) / (end - start), (last - start) / (end - start)
            if high < 0 or low >= 1:
                raise UnsupportedError(
                    f"it does not reach this {_POSITIONS.get(letter, 'part of the image')}"
                )
        plane = planes.choose_plane(store.hierarchy, label, view, [0], self._edge)
        if not plane:
            raise UnsupportedError("it has no level that is small enough to read for a preview")
        array = planes.stored(store, plane)
        key = (array.fingerprint, plane.boxes, shape, colour, *view.values())
        if key not in self._drawn:
            self.decoded += planes.cost(array.layout, plane.boxes)
            self._drawn[key] = _border(planes.sample(array, label, plane.boxes[0], view, shape), colour)
        return self._drawn[key]
