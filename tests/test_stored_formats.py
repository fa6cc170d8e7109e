"""Stores that released versions wrote. They are never regenerated: a new format adds a folder."""

import json

import pytest

import zarrtrail
from releases import environment_of
from stores import PROJECT, cli, contents, copy_of, edit_json, is_shallow, normalized, write_image

RESULTS = ["copied.zarr", "pinned.zarr", "rechunked.zarr"]


@pytest.fixture
def stored(tmp_path):
    return copy_of(PROJECT / "tests/data/format-1", tmp_path / "stored")


@pytest.mark.parametrize("name", RESULTS)
def test_format_1_opens_verifies_and_restores(stored, name):
    store, full = stored / "results" / name, stored / "full" / name
    assert is_shallow(store)
    assert zarrtrail.verify(store, deep=True).ok
    assert [found.key() for found in zarrtrail.identity(store)] == [
        found.key() for found in zarrtrail.identity(full)
    ]
    assert (zarrtrail.open(store)["0"][...] == zarrtrail.open(full)["0"][...]).all()
    assert zarrtrail.log(store)[0]["software"] == {"name": "tool", "version": "1"}
    assert contents(zarrtrail.restore(store), decoded=True) == contents(full, decoded=True)


def test_format_1_snapshots_outcomes_and_pools(stored):
    summary = zarrtrail.report(stored / "results", stored / "report.html")
    assert [artifact.result for artifact in summary.artifacts] == ["normalized"] * 3
    assert [problem.path for problem in summary.problems] == ["copied.zarr", "rechunked.zarr"]
    assert all("zarrtrail protect" in problem.message for problem in summary.problems)
    assert zarrtrail.Summary.from_dict(json.loads((stored / "summary.json").read_text())).bytes_before > 0
    assert zarrtrail.gc(stored / "results").pins == ()
    again = copy_of(stored / "raw.zarr", stored / "again.zarr")
    assert zarrtrail.normalize(again, stored / "snapshot.json").artifacts[0].result == "normalized"


@pytest.fixture
def format_2(tmp_path):
    return copy_of(PROJECT / "tests/data/format-2", tmp_path / "stored")


@pytest.mark.parametrize("name", ["partly.zarr", "beside.zarr", "linked.zarr"])
def test_format_2_opens_verifies_and_restores(format_2, name):
    store, full = format_2 / "results" / name, format_2 / "full" / name
    assert zarrtrail.verify(store, deep=True, recorded=True).stores[0].problems == ()
    assert zarrtrail.diff(store, full).same
    assert zarrtrail.log(store)[0]["software"] == {"name": "tool", "version": "1"}
    assert contents(zarrtrail.restore(store)) == contents(full)


def test_format_2_outcomes_and_pools(format_2):
    summary = zarrtrail.report(format_2 / "results", format_2 / "report.html")
    assert ([found.mode for found in summary.artifacts], summary.problems) == (
        ["shallow", "linked", "smallest"],
        (),
    )
    assert zarrtrail.gc(format_2 / "results") == zarrtrail.Garbage((), 0, False)


@pytest.mark.parametrize("name", ["pinned.zarr", "referring.zarr", "linked.zarr"])
def test_format_3_opens_verifies_and_restores(tmp_path, name):
    stored = copy_of(PROJECT / "tests/data/format-3", tmp_path / "stored")
    store, full = stored / "results" / name, stored / "full.zarr"
    (verdict,) = zarrtrail.verify(store, deep=True).stores
    assert (verdict.checked, verdict.problems) == (True, ())
    assert zarrtrail.report(stored / "results", stored / "report.html").problems == ()
    zarrtrail.gc(stored / "results", delete=True)
    restored = zarrtrail.restore(store)
    assert zarrtrail.diff(restored, full).same and zarrtrail.verify(restored, deep=True).ok


def test_release_0_1_0_refuses_what_it_would_misread(format_2, tmp_path):
    release = {"env": environment_of("0.1.0", tmp_path)}
    before = contents(format_2 / "results/partly.zarr")
    for name in ("partly.zarr", "beside.zarr"):
        assert "schema" in cli("restore", format_2 / "results" / name, status=2, **release).stderr
    assert "cannot tell" in cli("gc", format_2 / "results", "--delete", status=1, **release).stderr
    assert contents(format_2 / "results/partly.zarr") == before


def test_a_new_store_without_its_note_is_not_taken_for_a_moved_one_of_format_1(tmp_path):
    stored = copy_of(PROJECT / "tests/data/format-1", tmp_path / "stored")
    place, pool = stored / "results/pinned.zarr", stored / "results/zarrtrail/sources"
    for note in pool.glob("dependents/*"):
        edit_json(note, lambda value: value.update(store=str(place)))
    old_pins = set(pool.glob("[0-9a-f]" * 64))
    place.rename(tmp_path / "moved.zarr")
    other = write_image(tmp_path / "other.zarr")
    normalized(copy_of(other, place), other)
    (place / ".zarrtrail-pins.json").unlink()
    assert zarrtrail.gc(stored / "results", delete=True).doubts
    assert old_pins and all(pin.exists() for pin in old_pins)
