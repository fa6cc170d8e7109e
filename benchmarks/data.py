"""Camera-like NGFF 0.4 stores. Chunks are written without zarr-python, which would take most of a run."""

import itertools
import json
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import iscc_lib
import numpy as np
import zarr
from numcodecs import Blosc
from numpy.typing import NDArray
from zarr.codecs import BloscCodec

_AXIS_TYPES = {"c": "channel", "z": "space", "y": "space", "x": "space"}
_COLUMNS, _FIELDS_IN_A_WELL, _MOST_LABELS = 48, 9, 6


@dataclass(frozen=True)
class Field:
    """Two square channels of uint16, with a pyramid."""

    side: int
    levels: int
    chunk: int = 512
    compression: str = "lz4"

    def __str__(self) -> str:
        return f"2x{self.side}x{self.side}"


def _write_group(folder: Path, attributes: dict) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ".zgroup").write_text('{"zarr_format": 2}')
    (folder / ".zattrs").write_text(json.dumps(attributes))


def _write_array(folder: Path, values: NDArray, field: Field) -> None:
    side, codec = min(field.chunk, values.shape[-1]), Blosc(field.compression, 5, Blosc.SHUFFLE)
    metadata = {
        "zarr_format": 2,
        "shape": values.shape,
        "chunks": [1] * (values.ndim - 2) + [side, side],
        "dtype": values.dtype.str,
        "compressor": codec.get_config(),
        "fill_value": 0,
        "order": "C",
        "filters": None,
        "dimension_separator": "/",
    }
    folder.mkdir()
    (folder / ".zarray").write_text(json.dumps(metadata))
    padding = [(0, 0)] * (values.ndim - 2) + [(0, -values.shape[-1] % side)] * 2
    padded = np.pad(values, padding) if values.shape[-1] % side else values
    count = padded.shape[-1] // side
    for *outer, y in np.ndindex(*values.shape[:-2], count):
        row = folder.joinpath(*map(str, outer), str(y))
        row.mkdir(parents=True)
        for x in range(count):
            tile = padded[*outer, y * side : (y + 1) * side, x * side : (x + 1) * side]
            (row / str(x)).write_bytes(codec.encode(np.ascontiguousarray(tile)))


def _multiscale(axes: str, levels: int) -> dict:
    scales = ([1.0] * (len(axes) - 2) + [0.345 * 2**level] * 2 for level in range(levels))
    return {
        "axes": [{"name": axis, "type": _AXIS_TYPES[axis]} for axis in axes],
        "datasets": [
            {"path": str(level), "coordinateTransformations": [{"type": "scale", "scale": scale}]}
            for level, scale in enumerate(scales)
        ],
    }


def _write_pyramid(folder: Path, values: NDArray, field: Field, extra: dict) -> None:
    multiscale = {"version": "0.4", **_multiscale("cyx"[-values.ndim :], field.levels)}
    _write_group(folder, {"multiscales": [multiscale], **extra})
    for level in range(field.levels):
        _write_array(folder / str(level), values[..., :: 2**level, :: 2**level], field)


@cache
def _exposure(shape: tuple[int, ...]) -> NDArray:
    """Bright blobs on an offset, with shot noise."""
    y, x = np.ogrid[: shape[-2], : shape[-1]]
    light = 300 + 3000 * np.clip(np.sin(y / 17) * np.sin(x / 23), 0, None) ** 4
    return np.random.default_rng(0).poisson(light, shape).astype("<u2")


@cache
def _objects(side: int) -> NDArray:
    y, x = np.ogrid[:side, :side]
    inside = (y % 48 - 24) ** 2 + (x % 48 - 24) ** 2 < 15**2
    return (inside * (y // 48 * side + x // 48 + 1)).astype("<u4")


def write_image(folder: Path, field: Field, number: int) -> None:
    """Each `number` gives other pixels. Equal ones would let zarrtrail skip their decoding."""
    _write_pyramid(folder, _exposure((2, field.side, field.side)) + np.uint16(number), field, {})


def write_labels(image: Path, field: Field, number: int, count: int, first: int = 0) -> None:
    """`count` labels are listed, and those from `first` on are written."""
    names, objects = [f"objects{index}" for index in range(count)], _objects(field.side)
    _write_group(image / "labels", {"labels": names})
    for index, name in list(enumerate(names))[first:]:
        values = objects + (objects > 0) * np.uint32(number * _MOST_LABELS + index)
        _write_pyramid(image / "labels" / name, values, field, {"image-label": {"version": "0.4"}})


def _places(count: int) -> list[tuple[int, int, int]]:
    """The row, the column and the number in its well of each field."""
    wells = (divmod(number, _FIELDS_IN_A_WELL) for number in range(count))
    return [(*divmod(well, _COLUMNS), field) for well, field in wells]


def _well_path(row: int, column: int) -> str:
    return f"{chr(ord('A') + row)}/{column + 1}"


def field_paths(count: int) -> list[str]:
    return [f"{_well_path(row, column)}/{field}" for row, column, field in _places(count)]


def write_plate(root: Path, field: Field, count: int) -> Path:
    wells = {
        well: [{"path": str(place[2])} for place in places]
        for well, places in itertools.groupby(_places(count), lambda place: place[:2])
    }
    rows = [chr(ord("A") + row) for row in range(max(wells)[0] + 1)]
    plate = {
        "version": "0.4",
        "rows": [{"name": row} for row in rows],
        "columns": [{"name": str(column + 1)} for column in range(_COLUMNS)],
        "wells": [{"path": _well_path(*well), "rowIndex": well[0], "columnIndex": well[1]} for well in wells],
    }
    _write_group(root, {"plate": plate})
    for row in rows:
        _write_group(root / row, {})
    for well, images in wells.items():
        _write_group(root / _well_path(*well), {"well": {"version": "0.4", "images": images}})
    with ThreadPoolExecutor(2) as pool:
        paths = field_paths(count)
        list(pool.map(lambda number: write_image(root / paths[number], field, number), range(count)))
    return root


def write_wells(root: Path, count: int, image: Path) -> Path:
    """A plate of 24 columns. The one field of each well has hard links to the files of `image`."""
    places = [divmod(number, 24) for number in range(count)]
    rows = sorted({chr(ord("A") + row) for row, _ in places})
    plate = {
        "version": "0.4",
        "rows": [{"name": row} for row in rows],
        "columns": [{"name": str(column + 1)} for column in range(24)],
        "wells": [
            {"path": _well_path(*well), "rowIndex": well[0], "columnIndex": well[1]} for well in places
        ],
    }
    _write_group(root, {"plate": plate})
    for row in rows:
        _write_group(root / row, {})
    for well in (root / _well_path(*place) for place in places):
        _write_group(well, {"well": {"version": "0.4", "images": [{"path": "0"}]}})
        shutil.copytree(image, well / "0", copy_function=os.link)
    return root


def write_result(raw: Path, result: Path, field: Field, images: list[str], labels: int) -> Path:
    """What a segmentation step leaves: a real copy, with new labels on each image."""
    shutil.copytree(raw, result)
    for number, image in enumerate(images if labels else ()):
        write_labels(result / image, field, number, labels)
    return result


@dataclass(frozen=True)
class Tiled:
    """One large image whose files are hard links to its first. `file` is a chunk, or a shard of `inner`."""

    shape: tuple[int, ...]
    file: tuple[int, ...]
    inner: tuple[int, ...] | None = None

    @property
    def chunk(self) -> tuple[int, ...]:
        return self.inner or self.file

    def grid(self, cell: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(-(-size // step) for size, step in zip(self.shape, cell, strict=True))

    def _first_file(self) -> NDArray:
        repeats = [whole // part for whole, part in zip(self.file, self.chunk, strict=True)]
        return np.tile(_exposure(self.chunk), repeats)

    def write(self, root: Path) -> Path:
        axes = "zyx"[-len(self.shape) :]
        metadata = {"ome": {"version": "0.5", "multiscales": [_multiscale(axes, 1)]}}
        array = zarr.create_group(root, attributes=metadata).create_array(
            "0",
            shape=self.shape,
            dtype="uint16",
            chunks=self.chunk,
            shards=self.file if self.inner else None,
            compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
            dimension_names=tuple(axes),
        )
        array[tuple(map(slice, self.file))] = self._first_file()
        first, *others = (root.joinpath("0/c", *map(str, at)) for at in np.ndindex(self.grid(self.file)))
        for file in others:
            file.parent.mkdir(parents=True, exist_ok=True)
            os.link(first, file)
        return root

    def bands(self) -> Iterator[bytes]:
        """IMAGEWALK's bytes, from the pattern and not from the files."""
        planes = _exposure(self.chunk).reshape(-1, *self.chunk[-2:]).astype(">u2")
        depth, height, width = (1, *self.shape)[-3:]
        for z in range(depth):
            band = np.tile(planes[z % len(planes)], self.grid(self.chunk)[-1])[:, :width]
            for y in range(0, height, len(band)):
                yield band[: height - y].tobytes()

    def instance_code(self) -> str:
        hasher = iscc_lib.InstanceHasher()
        for band in self.bands():
            hasher.update(band)
        return hasher.finalize(bits=256)["iscc"]
