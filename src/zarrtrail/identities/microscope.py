"""Identities of microscope files, read by iscc-bio through an optional reader."""

from pathlib import Path
from typing import Any

from zarrtrail.identities.codes import iscc_bio_version
from zarrtrail.identities.iscc_bio_engine import first_scene_codes, open_image, reading, revision
from zarrtrail.models.errors import DataError, UnsupportedError
from zarrtrail.models.identity import PixelIdentity

_EXTRAS = {".ome.tif": "ome-tiff", ".ome.tiff": "ome-tiff", ".czi": "czi", ".lif": "lif", ".nd2": "nd2"}


def microscope_extra(name: str) -> str | None:
    """The zarrtrail extra that reads files of this name, if they are microscope files."""
    return next((extra for ending, extra in _EXTRAS.items() if name.lower().endswith(ending)), None)


def is_microscope_file(path: Path) -> bool:
    return bool(microscope_extra(path.name)) and path.is_file()


def identify_scenes(path: Path) -> list[PixelIdentity]:
    """One identity for each scene. A lone scene has the node path `.`, and several have their numbers."""
    extra = microscope_extra(path.name)
    assert extra
    identities = []
    with reading(path):
        image = open_image(path, extra)
        count = len(image.scenes)
        for number in range(count):
            image.set_scene(number)
            identities.append(_identify_scene(path, image, str(number) if count > 1 else "."))
    if not identities:
        raise DataError(f"{path} holds no image")
    return identities


def _identify_scene(path: Path, image: Any, node_path: str) -> PixelIdentity:
    sizes = dict(zip(image.reader.dims.order, image.reader.dims.shape, strict=True))
    unread = [axis for axis, size in sizes.items() if axis not in "TCZYXS" and size > 1]
    if unread:
        what = "mosaic tiles" if unread[0] == "M" else f"the axis {unread[0]!r}"
        raise UnsupportedError(f"{path} has {what}, so iscc-bio would not read all of its pixels")
    walker = revision()
    if sizes.get("S", 1) > 1:
        # iscc-bio would read the red samples alone. OME counts samples as channels, as converters do.
        samples = image.get_image_dask_data("TCSZYX")
        pixels = samples.reshape((samples.shape[0], -1, *samples.shape[3:]))
        walker += "+samples-as-channels"
    else:
        pixels = image.get_image_dask_data("TCZYX")
    codes = first_scene_codes(pixels)
    spacing = image.physical_pixel_sizes
    scale = [1.0, 1.0, *(float(size or 1) for size in (spacing.Z, spacing.Y, spacing.X))]
    return PixelIdentity(
        iscc=codes.iscc,
        data_code=codes.data,
        instance_code=codes.instance,
        tool_version=iscc_bio_version(),
        imagewalk_revision=walker,
        node_path=node_path,
        role="image",
        shape=tuple(map(int, pixels.shape)),
        dtype=pixels.dtype.name,
        axes=tuple("tczyx"),
        coordinate_transformations=({"type": "scale", "scale": scale},) if any(spacing) else (),
    )
