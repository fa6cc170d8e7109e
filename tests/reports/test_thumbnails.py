"""Thumbnails show the right thing, and read little."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from stores import add_label, array, copy_of, edit_ngff, normalized, pixels, write_image
from zarrtrail.reports import planes
from zarrtrail.reports.facts import gather
from zarrtrail.shallow.outcomes import standing_outcome
from zarrtrail.store.array import StoredArray
from zarrtrail.store.workers import Workers


def facts_of(store):
    (facts,) = gather([standing_outcome(store)], Workers(1))
    assert facts.problems == []
    return facts


def decoded(thumbnail):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(thumbnail.uri.partition(",")[2])))).astype(int)


@pytest.fixture
def chunks_read(monkeypatch):
    read, blocks = [], StoredArray.blocks

    def counting(self, key):
        read.append(f"{self.folder}/{key}")
        return blocks(self, key)

    monkeypatch.setattr(StoredArray, "blocks", counting)
    return read


def test_outlines_lie_on_the_label_of_a_shallow_store(tmp_path, zarr_format):
    values = np.zeros((160, 320), "uint16")
    values[:, 240:] = 900
    raw = write_image(tmp_path / "raw.zarr", values, zarr_format=zarr_format)
    result = copy_of(raw, tmp_path / "result.zarr")
    objects = np.zeros(values.shape, "uint32")
    objects[40:120, 40:120] = 1
    array(add_label(result, shape=values.shape) / "0", "r+")[...] = objects
    assert normalized(result, raw).result == "normalized"
    picture = decoded(facts_of(result).thumbnails["."])
    assert picture.shape == (160, 320, 3)
    assert picture[80, 300].min() > 240
    assert picture[80, 80].max() < 15
    red, _, blue = picture[80, 40]
    assert red > 200 > blue


def test_only_one_plane_of_the_smallest_adequate_level_is_read(tmp_path, chunks_read):
    raw = write_image(tmp_path / "raw.zarr", pixels((2, 1, 3, 700, 700), "uint8"), levels=3)
    result = copy_of(raw, tmp_path / "result.zarr")
    normalized(result, raw)
    chunks_read.clear()
    facts_of(result)
    assert sorted(chunks_read) == [f"{raw}/1/0.0.1.{y}.{x}" for y in (0, 1) for x in (0, 1)]


def test_a_large_image_without_a_pyramid_shows_its_centre(tmp_path, chunks_read, monkeypatch):
    monkeypatch.setattr(planes, "DECODED_BYTES", 4 * 256 * 256)
    store = write_image(tmp_path / "a.zarr", pixels((1024, 1024), "uint8"), levels=1, chunks=(256, 256))
    assert "centre only" in facts_of(store).thumbnails["."].caption
    assert sorted(chunks_read) == [f"{store}/0/{y}.{x}" for y in (1, 2) for x in (1, 2)]


def test_a_chunk_over_the_budget_is_not_read(raw, chunks_read, monkeypatch):
    monkeypatch.setattr(planes, "DECODED_BYTES", 10)
    facts = facts_of(raw)
    assert (facts.thumbnails, chunks_read) == ({}, [])
    assert "too large" in facts.notes[0]


def test_a_label_that_lies_elsewhere_is_not_drawn(raw):
    add_label(raw, "aligned")
    add_label(raw, "cropped", shape=(8, 8))
    shift = {"type": "translation", "translation": [4, 4]}
    edit_ngff(
        add_label(raw, "shifted"),
        lambda ngff: ngff["multiscales"][0]["datasets"][0]["coordinateTransformations"].append(shift),
    )
    thumbnail = facts_of(raw).thumbnails["."]
    assert [name for name, _ in thumbnail.outlines] == ["aligned"]
    assert "2 label(s) not drawn" in thumbnail.caption


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("values", "axes"),
    [
        (np.full((8, 16), np.nan), "yx"),
        (np.array([[np.inf, -np.inf, 1, 2]] * 2, "float32"), "yx"),
        (np.ones((8, 16), bool), "yx"),
        (pixels((8, 16), "complex64"), "yx"),
        (pixels((16, 8, 5)), "xyc"),
        (pixels((2, 8, 16)), ["phase", "y", "x"]),
    ],
)
def test_unusual_values_and_axes(tmp_path, values, axes):
    store = write_image(tmp_path / "a.zarr", values, axes=axes, levels=1)
    assert decoded(facts_of(store).thumbnails["."]).shape == (160, 320, 3)
