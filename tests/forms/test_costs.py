"""Counts of decodes and file operations, which is what a shared file system charges for."""

import builtins
import os
import subprocess
import sys
from collections import Counter

import pytest

import zarrtrail
from stores import add_label, copy_of, pixels, snapshot_of, write_image, write_plate
from zarrtrail.files import workers
from zarrtrail.files.volumes import FileInfo
from zarrtrail.ngff import codecs


@pytest.fixture
def counts(monkeypatch):
    found = Counter()

    def count(owner, name, kind):
        original = getattr(owner, name)

        def counted(*arguments, **keywords):
            found[kind] += 1
            return original(*arguments, **keywords)

        monkeypatch.setattr(owner, name, counted)

    count(builtins, "open", "open")
    count(codecs.Decoder, "__call__", "decode")
    count(FileInfo, "of", "stat")
    for name, kind in {
        "open": "open",
        "scandir": "list",
        "stat": "stat",
        "lstat": "stat",
        "fsync": "fsync",
    }.items():
        count(os, name, kind)
    return found


def costs(counts, source, *, stable=True):
    """Of each operation on a plain copy."""
    result, snapshot = copy_of(source, source.with_name("copy_" + source.name)), source.with_suffix(".json")
    found = {}
    for name, operation in {
        "snapshot": lambda: zarrtrail.snapshot(source, snapshot, threads=1),
        "normalize": lambda: zarrtrail.normalize(result, snapshot, stable=[source] * stable, threads=1),
        "restore": lambda: zarrtrail.restore(result, result.with_suffix(".full"), threads=1),
    }.items():
        counts.clear()
        operation()
        found[name] = counts.copy()
    return found


def growth(small, large, by):
    return {name: {kind: more / by for kind, more in (large[name] - small[name]).items()} for name in small}


def test_the_cost_of_one_more_chunk(tmp_path, counts):
    images = [
        write_image(tmp_path / f"{n}.zarr", pixels((n, 4, 4)), levels=1, chunks=(1, 4, 4))
        for n in (1, 10, 20)
    ]
    _, small, large = (costs(counts, image) for image in images)
    assert growth(small, large, 10) == {
        "snapshot": {"open": 1, "stat": 1, "decode": 1},
        # Both sides are read once, and listed before and after the move. One stat finds a step's hard link.
        "normalize": {"open": 2, "stat": 5},
        "restore": {"open": 2, "stat": 1},
    }


def test_the_cost_of_one_more_chunk_that_moves_into_the_pool(tmp_path, counts):
    images = [
        write_image(tmp_path / f"{n}.zarr", pixels((n, 4, 4)), levels=1, chunks=(1, 4, 4))
        for n in (1, 10, 20)
    ]
    _, small, large = (costs(counts, image, stable=False) for image in images)
    each = growth(small, large, 10)["normalize"]
    assert (each["open"], "fsync" in each, "decode" in each) == (3, False, False)
    assert each["stat"] <= 16


def test_the_cost_of_one_more_field(tmp_path, counts):
    plates = [
        write_plate(tmp_path / f"{n}.zarr", ["A/1"], n, levels=1, chunks=(2, 16, 20)) for n in (7, 2, 6)
    ]
    _, small, large = (costs(counts, plate) for plate in plates)  # the first warms up
    each = growth(small, large, 4)
    assert each["snapshot"] == {"open": 3, "list": 2, "stat": 3, "decode": 1}
    assert each["normalize"]["fsync"] == 2  # its new attributes, and its folder
    assert sum(each["normalize"].values()) <= 48
    assert "fsync" not in each["restore"]
    assert sum(each["restore"].values()) <= 40


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("shards", [None, (2, 16, 256, 512)])
def test_a_chunk_that_spans_planes_is_decoded_once(tmp_path, counts, threads, shards):
    store = write_image(
        tmp_path / "a.zarr",
        pixels((2, 16, 512, 512)),
        zarr_format=3,
        levels=1,
        chunks=(2, 8, 256, 256),
        shards=shards,
    )
    zarrtrail.identity(store, threads=threads)
    assert counts["decode"] == 8 + (4 if shards else 0)  # and a shard's index for each slab


@pytest.mark.parametrize("threads", [1, 2])
def test_past_the_budget_decoding_repeats_only_as_often_as_it_must(tmp_path, counts, monkeypatch, threads):
    store = write_image(
        tmp_path / "a.zarr", pixels((32, 256, 256)), axes="zyx", levels=1, chunks=(32, 128, 128)
    )
    monkeypatch.setenv("ZARRTRAIL_MEMORY_MIB", "2")
    zarrtrail.identity(store, threads=threads)
    assert counts["decode"] == 4 * 2


def test_only_a_new_label_is_decoded(raw, result, counts):
    add_label(result)
    snapshot = snapshot_of(raw)
    counts.clear()
    assert zarrtrail.normalize(result, snapshot).artifacts[0].result == "normalized"
    assert counts["decode"] == 4


def loaded_by(code, *arguments):
    listing = "import sys; " + code + "; print(*{name.partition('.')[0] for name in sys.modules})"
    return set(subprocess.check_output([sys.executable, "-c", listing, *arguments], text=True).split())


def test_heavy_libraries_stay_unloaded(raw):
    assert not {"numpy", "pydantic", "snakemake"} & loaded_by("import zarrtrail, zarrtrail.cli")
    assert "numpy" not in loaded_by("import zarrtrail.snakemake.attachment")
    assert not {"zarr", "dask", "iscc_bio"} & loaded_by(
        "import zarrtrail; zarrtrail.identity(sys.argv[1])", raw
    )


def test_threads_default_to_the_jobs_cpus(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    assert workers.granted_cpus() == 64
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    assert workers.granted_cpus() == 3
