"""Stores that released versions wrote. They are never regenerated: a new format adds a folder."""

import json

import pytest

import zarrtrail
from stores import PROJECT, contents, copy_of, is_shallow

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
    assert ([artifact.result for artifact in summary.artifacts], summary.problems) == (["normalized"] * 3, ())
    assert zarrtrail.Summary.from_dict(json.loads((stored / "summary.json").read_text())).bytes_before > 0
    assert zarrtrail.gc(stored / "results").pins == ()
    again = copy_of(stored / "raw.zarr", stored / "again.zarr")
    assert zarrtrail.normalize(again, stored / "snapshot.json").artifacts[0].result == "normalized"
