"""One field as the viewer shows it: what its script is told, and its tiles."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from PIL import Image

from zarrtrail.files import limits
from zarrtrail.files.documents import Json
from zarrtrail.models.errors import UnsupportedError, ZarrtrailError
from zarrtrail.ngff.multiscales import Node
from zarrtrail.reports import planes
from zarrtrail.reports.canvas import OUTLINE_COLOURS, Canvas, Size, mix, outlines
from zarrtrail.reports.channels import Channel
from zarrtrail.reports.planes import PixelSource, View

TILE = 512
_SURVEYED_EDGE = 320
_MOST_STRETCHED = 16
_MOST_DECODED = 128 * limits.MIB  # for one channel of one tile; only huge chunks come near it


class Tile(NamedTuple):
    """A square of `TILE` points, each `step` pixels of the image wide. It ends where the image does."""

    column: int
    row: int
    step: float
    position: Mapping[str, int]  # along Z and T


class FieldView:
    """A canvas with the choices that must be the same for all its tiles. Any thread may call it."""

    def __init__(self, canvas: Canvas) -> None:
        self.canvas = canvas
        # Pixels that are not square are stretched along their longer side.
        aspect = min(max(canvas.aspect, 1 / _MOST_STRETCHED), _MOST_STRETCHED)
        stretch = {"y": max(1, aspect), "x": max(1, 1 / aspect)}
        self._shown = {letter: round(canvas.size[letter] * stretch[letter]) for letter in "yx"}
        self._fitted = cache(self._fit)
        with suppress(UnsupportedError):  # its tiles will say so
            overview = canvas.overview(canvas.channels[:1], _SURVEYED_EDGE)
            canvas.turn_to_objects(overview.view, canvas.size_within(_SURVEYED_EDGE))

    def _fit(self, number: int) -> tuple[Channel, list[str]]:
        channel = self.canvas.channels[number]
        plane = self.canvas.overview([channel], _SURVEYED_EDGE).plane
        fitted = self.canvas.fitted(self.canvas.pixels.array(plane), plane, [channel])
        ((_, suited),) = fitted.layers
        return suited, fitted.remarks

    def _channel(self, channel: Channel, is_shown: bool) -> Json:
        remarks: list[str] = []
        if is_shown:
            with suppress(ZarrtrailError, OSError):  # its tiles will say why
                channel, remarks = self._fitted(channel.number)
        return {
            "name": channel.name,
            "colour": channel.colour,
            "window": channel.window or (0, 255 if self.canvas.dtype.itemsize == 1 else 65535),
            "shown": is_shown,
            "spots": channel.has_spots,
            "remarks": remarks,
        }

    def _coarsest_step(self, pixels: PixelSource, node: Node) -> int:
        """The largest step at which a tile is cheap to read. Without a pyramid, that shows only a part."""
        longest = max(self._shown.values())
        step = 2 ** max(0, math.ceil(math.log2(longest / TILE)))
        while step > 1:
            view, size = self._view(Tile(0, 0, step, self.canvas.start))
            if planes.choose_plane(pixels.hierarchy, node, view, [0], max(size)):
                break
            step //= 2
        return int(step)

    @cached_property
    def _labels(self) -> list[Json]:
        return [
            {
                "name": overlay.name,
                "colour": OUTLINE_COLOURS[number % len(OUTLINE_COLOURS)],
                "coarsest": self._coarsest_step(overlay.pixels, overlay.node),
            }
            for number, overlay in enumerate(self.canvas.overlays)
        ]

    def describe(self, wanted: Sequence[int] | None) -> Json:
        """All that the script needs to ask for tiles. `wanted` are the channels that the user has chosen."""
        canvas = self.canvas
        if wanted and not any(channel.number in wanted for channel in canvas.channels):
            wanted = None
        return {
            "tile": TILE,
            "size": canvas.size,
            "width": self._shown["x"],
            "height": self._shown["y"],
            "dtype": canvas.dtype.name,
            "start": canvas.start,
            "coarsest": self._coarsest_step(canvas.pixels, canvas.image),
            "channels": [
                self._channel(channel, channel.is_shown if wanted is None else channel.number in wanted)
                for channel in canvas.channels
            ],
            "labels": self._labels,
            "remarks": canvas.remarks,
        }

    def _view(self, tile: Tile, margin: int = 0) -> tuple[View, Size]:
        """What a tile shows, and its size. A `margin` of points is added above and to the left."""
        extents, size = [], []
        for letter, index in (("y", tile.row), ("x", tile.column)):
            points = self._shown[letter] / tile.step
            count = min(TILE, math.ceil(points) - index * TILE)
            if index < 0 or count <= 0:
                raise UnsupportedError("this tile lies outside the image")
            first = index * TILE
            extents.append(((first - margin) / points, min(1, (first + count) / points)))
            size.append(count + margin)
        position = {
            letter: min(max(0, tile.position.get(letter, start)), self.canvas.size[letter] - 1)
            for letter, start in self.canvas.start.items()
        }
        return self.canvas.view(position, *extents), (size[0], size[1])

    def image_tile(self, tile: Tile, channels: Sequence[Channel]) -> Image.Image:
        view, size = self._view(tile)
        pixels, image = self.canvas.pixels, self.canvas.image

        def layer(channel: Channel) -> tuple[planes.Patch, Channel]:
            plane = planes.choose_plane(
                pixels.hierarchy, image, view, [channel.number], max(size), _MOST_DECODED
            )
            if not plane:
                raise UnsupportedError("its chunks are too large to be read for a picture")
            return planes.read_patch(pixels.array(plane), image, plane.boxes[0]), channel

        return mix(map(layer, channels), view, size, samples=1)

    def label_tile(self, tile: Tile, number: int) -> Image.Image:
        """The outlines in a tile. The margin shows a border that runs along the tile's edge."""
        overlay = self.canvas.overlays[number]
        view, size = self._view(tile, margin=1)
        if overlay.misses(view):
            return Image.new("P", (size[1] - 1, size[0] - 1))
        plane = overlay.plane(view, size, _MOST_DECODED)
        objects = overlay.objects(overlay.pixels.array(plane), plane, view, size)
        return outlines(objects, self._labels[number]["colour"]).crop((1, 1, size[1], size[0]))
