"""`verify` finds damage in any store that has a history."""

import itertools
import os

import pytest

import zarrtrail
from stores import (
    add_label,
    chunk_files,
    cli,
    copy_of,
    group,
    normalized,
    pixels,
    steps,
    write_array,
    write_plate,
)
from zarrtrail.ngff.array import StoredArray

DAMAGE = {"lost": os.unlink, "truncated": lambda chunk: os.truncate(chunk, 5)}


@pytest.fixture(params=[1, 5], ids=["small", "large"])
def plate(request, tmp_path):
    """A result with a history. That of the large one lists its images in a file of its own."""
    raw = write_plate(tmp_path / "raw.zarr", fields=request.param)
    result = copy_of(raw, tmp_path / "results/plate.zarr")
    add_label(result / "A/1/0")
    zarrtrail.record(result, "segment", "1", inputs=raw)
    return result


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("array", ["B/2/0/0", "B/2/0/1", "A/1/0/labels/nuclei/1"])
def test_listings_show_a_lost_or_truncated_chunk(plate, monkeypatch, damage, array):
    monkeypatch.delattr(StoredArray, "blocks")  # no chunk is read
    assert zarrtrail.verify(plate).stores[0].checked and zarrtrail.verify(plate).ok
    damage(chunk_files(plate / array)[0])
    (problem,) = zarrtrail.verify(plate).stores[0].problems
    assert problem.startswith(f"{plate / array[:-2]} has ")


def test_deep_finds_a_changed_byte_in_a_lower_level(plate):
    chunk = chunk_files(plate / "B/2/0/1")[0]
    chunk.write_bytes(chunk.read_bytes()[::-1])
    assert zarrtrail.verify(plate, recorded=True).ok
    assert not zarrtrail.verify(plate, deep=True).ok


def in_place(store, _, only):
    return zarrtrail.restore(store)


@pytest.mark.parametrize(
    ("copy", "only"),
    [(in_place, ()), *itertools.product([zarrtrail.export, zarrtrail.restore], [(), "B/2"])],
)
def test_a_copy_that_was_encoded_anew_is_checked_too(plate, tmp_path, copy, only):
    raw = tmp_path / "raw.zarr"
    write_array(plate / "B/2/0/0", zarrtrail.open(raw)["B/2/0/0"][...], chunks=(2, 3, 20), compressors=None)
    edge = plate / "B/2/0/0/0.5.0"
    edge.write_bytes(edge.read_bytes()[:-1] + b"x")  # beyond the array, where no encoder would write it again
    zarrtrail.record(plate, "rechunk", "1", inputs=raw)
    assert normalized(plate, raw, stable=raw).result == "normalized"
    full = copy(plate, tmp_path / "full.zarr", only=only)
    assert steps(full)[-1]["name"] == "Chunks written again"
    assert zarrtrail.verify(full, deep=True).stores[0].problems == ()
    chunk_files(full / "B/2/0/0")[0].unlink()
    assert not zarrtrail.verify(full).ok


def test_a_later_step_does_not_vouch_for_a_chunk_that_was_lost_before(plate, tmp_path):
    chunk_files(plate / "B/2/0/1")[0].unlink()
    table = plate / "A/1/0/table.csv"
    assert zarrtrail.run(["sh", "-c", 'echo 1 > "$0"', table], [], table).status == 0
    assert not zarrtrail.verify(plate).ok


@pytest.mark.parametrize("options", [[], ["--deep"]])
def test_a_store_with_nothing_to_compare_with_is_not_called_ok(raw, options):
    write_array(raw / "unlisted", pixels())
    said = cli("verify", raw, *options).stdout.removeprefix(str(raw))
    assert "not checked" in said and "ok" not in said


def test_a_later_step_of_another_tool_leaves_nothing_to_compare_with(raw):
    zarrtrail.record(raw, "convert", "1")
    group(raw).attrs["provenance:steps"] = [*steps(raw), {"software": {"name": "other", "version": "1"}}]
    chunk_files(raw)[0].unlink()
    assert not zarrtrail.verify(raw).stores[0].checked
