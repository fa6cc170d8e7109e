"""Small pictures of images, with the outlines of their labels as layers over them."""

import base64
import io
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from PIL import Image

from zarrtrail.forms.sources import SourceError
from zarrtrail.models.errors import UnsupportedError
from zarrtrail.ngff.multiscales import Node
from zarrtrail.reports import planes
from zarrtrail.reports.canvas import (
    OUTLINE_COLOURS,
    POSITIONS,
    Canvas,
    Overlay,
    Overview,
    Size,
    mix,
    outlines,
)
from zarrtrail.reports.channels import Channel
from zarrtrail.reports.planes import PixelSource, View
from zarrtrail.view.losses import LostChunkError


class Outline(NamedTuple):
    name: str
    colour: str
    uri: str


class Thumbnail(NamedTuple):
    uri: str
    caption: str
    channels: list[tuple[str, str]]  # name, colour
    outlines: list[Outline]
    remarks: list[str]  # on what is not drawn, or could mislead


class _Layer(NamedTuple):
    uri: str
    remarks: Sequence[str] = ()
    is_empty: bool = False


def encoded(picture: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def encoded_outlines(picture: Image.Image) -> bytes:
    return encoded(picture, "png", transparency=0, bits=1, compress_level=3)


def _data_uri(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def why_not_drawn(error: Exception) -> str:
    if isinstance(error, LostChunkError):
        return "it has lost chunks"
    return "its pixels cannot be reached" if isinstance(error, SourceError) else str(error)


def _caption(canvas: Canvas, channels: Sequence[Channel], overview: Overview) -> str:
    size = canvas.size
    parts = [] if canvas.image.path == "." else [f"Image {canvas.image.path}"]
    parts += [f"{POSITIONS[a]} {at + 1} of {size[a]}" for a, at in canvas.start.items() if size[a] > 1]
    parts += [f"{len(channels)} of {size['c']} channels"] if len(channels) < size.get("c", 1) else []
    return ", ".join(parts + ([] if overview.is_whole else ["centre only"]))


def _where_a_change_may_hide(canvas: Canvas, overview: Overview) -> list[str]:
    places = [f"another {POSITIONS[letter]}" for letter in canvas.start if canvas.size[letter] > 1]
    places += [] if overview.is_whole else ["the outer parts"]
    places += [] if overview.plane.array == canvas.image.arrays[0] else ["the full resolution alone"]
    return [f"The changed pixels may lie in {' or '.join(places)}."] if places else []


class Painter:
    """Draws thumbnails whose longer side is `edge`. Pixels that several stores share are drawn once."""

    def __init__(self, edge: int) -> None:
        self._edge = edge
        self.decoded = 0
        self._drawn: dict[Hashable, _Layer] = {}

    def draw(
        self, pixels: PixelSource, image: Node, labels: Sequence[Node], *, is_changed: bool = False
    ) -> Thumbnail:
        """The thumbnail of an image. Raises UnsupportedError or RefusedError if it cannot be drawn."""
        canvas = Canvas(pixels, image, [(pixels, label) for label in labels])
        channels = [channel for channel in canvas.channels if channel.is_shown]
        size = canvas.size_within(self._edge)
        overview = canvas.overview(channels, self._edge)
        drawn, remarks, has_empty = self._outlines(canvas, overview.view, size)
        if has_empty and canvas.turn_to_objects(overview.view, size):
            overview = canvas.overview(channels, self._edge)
            drawn, remarks, _ = self._outlines(canvas, overview.view, size)
        picture = self._picture(canvas, overview, channels, size)
        remarks += _where_a_change_may_hide(canvas, overview) if is_changed else []
        return Thumbnail(
            picture.uri,
            _caption(canvas, channels, overview),
            [(channel.name, channel.colour) for channel in channels],
            drawn,
            [*picture.remarks, *canvas.remarks, *remarks],
        )

    def _picture(self, canvas: Canvas, overview: Overview, channels: Sequence[Channel], size: Size) -> _Layer:
        plane = overview.plane
        array = canvas.pixels.array(plane)
        key = (array.fingerprint, plane.boxes, size, *channels)
        if key not in self._drawn:
            self.decoded += planes.cost(array.layout, plane.boxes)
            fitted = canvas.fitted(array, plane, channels)
            picture = mix(fitted.layers, overview.view, size, samples=2)
            self._drawn[key] = _Layer(_data_uri(encoded(picture, "jpeg", quality=80), "jpeg"), fitted.remarks)
        return self._drawn[key]

    def _outlines(self, canvas: Canvas, view: View, size: Size) -> tuple[list[Outline], list[str], bool]:
        """The outlines, the remarks on them, and whether a label shows no objects."""
        drawn = list[Outline]()
        remarks = []
        has_empty = False
        for overlay in canvas.overlays:
            try:
                if len(drawn) == len(OUTLINE_COLOURS):
                    raise UnsupportedError(f"a thumbnail shows {len(drawn)} labels at most")
                colour = OUTLINE_COLOURS[len(drawn)]
                layer = self._outline(overlay, view, size, colour)
            except (UnsupportedError, SourceError, LostChunkError) as error:
                remarks.append(f"{overlay.name} is not drawn: {why_not_drawn(error)}.")
                continue
            drawn.append(Outline(overlay.name, colour, layer.uri))
            if layer.is_empty:
                has_empty = True
                remarks.append(f"{overlay.name} has no objects in what is shown.")
        return drawn, remarks, has_empty

    def _outline(self, overlay: Overlay, view: View, size: Size, colour: str) -> _Layer:
        plane = overlay.plane(view, size)
        array = overlay.pixels.array(plane)
        shown = overlay.view(view).values()
        key = (array.fingerprint, plane.boxes, size, colour, overlay.has_small_objects, *shown)
        if key not in self._drawn:
            self.decoded += planes.cost(array.layout, plane.boxes)
            objects = overlay.objects(array, plane, view, size)
            uri = _data_uri(encoded_outlines(outlines(objects, colour)), "png")
            self._drawn[key] = _Layer(uri, is_empty=not objects.any())
        return self._drawn[key]
