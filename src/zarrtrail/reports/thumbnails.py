"""Small pictures of images, with the outlines of their labels."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image, ImageColor

from zarrtrail.models.errors import UnsupportedError
from zarrtrail.reports.planes import choose_window, covers_image, plane_size, read_window
from zarrtrail.shallow.sources import Locator
from zarrtrail.store.codecs import Pixels
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.ngff import Node

T = TypeVar("T")

MOST_THUMBNAILS = 240
_MOST_LARGE = 48
_OUTLINE_COLOURS = ("#ffd23f", "#38e1ff", "#ff6b4a")
_CHANNEL_COLOURS = {
    1: [(1, 1, 1)],
    2: [(0.8, 0.15, 0.85), (0.2, 0.85, 0.15)],
    3: [(1, 0, 0), (0, 1, 0), (0, 0, 1)],
}


class Thumbnail(NamedTuple):
    uri: str
    caption: str
    outlines: list[tuple[str, str]]  # label name, colour


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of the items, evenly spaced."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def edge_for(pictures: int) -> int:
    """The longer side in pixels, on a page with this many thumbnails."""
    return 320 if pictures <= _MOST_LARGE else 160


def _sampled(plane: Pixels, size: tuple[int, int]) -> Pixels:
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for new, old in zip(size, plane.shape, strict=True)
    )
    sample: Pixels = plane[np.ix_(rows, columns)]
    return sample


def _stretched(plane: Pixels, size: tuple[int, int]) -> Pixels:
    """From 0 to 1. Averaging four samples a pixel keeps noise down."""
    sample = _sampled(plane, (2 * size[0], 2 * size[1])).real.astype(float)
    finite = sample[np.isfinite(sample)]
    low, high = np.percentile(finite, (0.5, 99.8)) if finite.size else (0, 0)
    if high <= low:
        low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    with np.errstate(all="ignore"):
        scaled = np.nan_to_num((sample - low) / (high - low)).clip(0, 1)
    averaged: Pixels = scaled.reshape(size[0], 2, size[1], 2).mean(axis=(1, 3))
    return averaged


def _outline(objects: Pixels) -> Pixels:
    border = np.zeros(objects.shape, bool)
    border[1:] |= objects[1:] != objects[:-1]
    border[:, 1:] |= objects[:, 1:] != objects[:, :-1]
    return border


def _data_uri(picture: Pixels) -> str:
    encoded = io.BytesIO()
    # Chroma subsampling would smear the outlines.
    Image.fromarray(picture).save(encoded, "JPEG", quality=78, subsampling=0, optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()


def draw(store: Hierarchy, locator: Locator, image: Node, labels: Sequence[Node], edge: int) -> Thumbnail:
    """Where no level is small enough to read whole, the picture shows the centre."""
    for fraction in (2.0**-zoom for zoom in range(16)):
        if window := choose_window(store, image, edge, fraction):
            break
    else:
        raise UnsupportedError("its chunks are too large to read for a preview")
    channels = read_window(store, locator, image, window)
    height, width = plane_size(image, tuple(map(len, window.box)))
    scale = edge / max(height, width)
    size = max(1, round(height * scale)), max(1, round(width * scale))
    planes = np.stack([_stretched(channel, size) for channel in channels], axis=-1)
    picture = (planes @ np.array(_CHANNEL_COLOURS[len(channels)]) * 255).clip(0, 255).astype("uint8")
    outlines: list[tuple[str, str]] = []
    left_out = 0
    for label in labels:
        objects = None
        if len(outlines) < len(_OUTLINE_COLOURS):
            objects = _label_plane(store, locator, label, image, edge, fraction)
        if objects is None:
            left_out += 1
            continue
        colour = _OUTLINE_COLOURS[len(outlines)]
        picture[_outline(_sampled(objects, size))] = ImageColor.getrgb(colour)
        outlines.append((label.path.rpartition("/")[2], colour))
    caption = [
        "The image" if image.path == "." else f"Image {image.path}",
        *(["centre only"] if fraction < 1 else []),
        *([f"{left_out} label(s) not drawn"] if left_out else []),
    ]
    return Thumbnail(_data_uri(picture), ", ".join(caption), outlines)


def _label_plane(
    store: Hierarchy, locator: Locator, label: Node, image: Node, edge: int, fraction: float
) -> Pixels | None:
    window = choose_window(store, label, edge, fraction) if covers_image(store, label, image) else None
    return read_window(store, locator, label, window)[0] if window else None
