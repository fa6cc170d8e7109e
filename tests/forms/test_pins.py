import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import zarrtrail
from stores import chunk_files, contents, copy_of, files, normalized, pixels, write_image, write_plate
from zarrtrail.forms.links import unshare
from zarrtrail.store.workers import Workers


@pytest.fixture
def pinning(tmp_path):
    (tmp_path / "work").mkdir()
    return {"volatile": tmp_path / "work", "pool": tmp_path / "results/zarrtrail/sources"}


@pytest.fixture
def source(tmp_path, pinning):
    return write_image(tmp_path / "work/source.zarr", pixels((2, 200, 200)), compressors=None)


def test_a_pin_costs_nothing_while_its_source_exists_and_outlives_it(source, pinning, tmp_path):
    whole, before = contents(source), files(source)
    for name in "ab":
        normalized(copy_of(source, tmp_path / f"results/{name}.zarr"), source, **pinning)
    assert files(source) == before
    report = lambda: zarrtrail.report(tmp_path / "results", tmp_path / "report.html")  # noqa: E731
    assert report().bytes_pinned < 1000
    shutil.rmtree(source)
    assert 200_000 < report().bytes_pinned < 201_000
    assert contents(zarrtrail.restore(tmp_path / "results/a.zarr")) == whole
    assert zarrtrail.gc(tmp_path / "results", delete=True).pins == ()
    zarrtrail.restore(tmp_path / "results/b.zarr")
    assert len(zarrtrail.gc(tmp_path / "results").pins) == 2
    assert zarrtrail.gc(tmp_path / "results", delete=True).size > 200_000
    assert report().bytes_pinned == 0


def test_without_a_pin_the_store_stays_full(source, pinning, tmp_path, monkeypatch):
    result = copy_of(source, tmp_path / "results/a.zarr")
    assert "no --pool" in normalized(result, source, volatile=pinning["volatile"]).reason

    def other_device(*_):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    monkeypatch.setattr(os, "link", other_device)
    assert "same file system" in normalized(result, source, **pinning).reason
    assert contents(result) == contents(source)


def test_a_pool_that_would_vanish_or_change_an_input_is_refused(source, pinning, tmp_path):
    result = copy_of(source, tmp_path / "results/a.zarr")
    with pytest.raises(zarrtrail.InputError, match="would vanish"):
        normalized(result, source, volatile=pinning["volatile"], pool=tmp_path / "work/pool")
    with pytest.raises(zarrtrail.RefusedError, match="lies in the store"):
        normalized(result, source, pool=source / "pool")
    assert contents(result) == contents(source)


def test_a_damaged_pin_is_never_used_and_a_good_source_replaces_it(source, pinning, tmp_path):
    whole, twin = contents(source), copy_of(source, tmp_path / "work/twin.zarr")
    normalized(first := copy_of(source, tmp_path / "results/a.zarr"), source, **pinning)
    with open(source / "0/0.0.0", "r+b") as chunk:
        chunk.write(b"through the link")
    assert not zarrtrail.verify(first, deep=True).ok
    normalized(second := copy_of(twin, tmp_path / "results/b.zarr"), twin, **pinning)
    assert contents(zarrtrail.restore(first)) == contents(zarrtrail.restore(second)) == whole


def test_gc_keeps_pins_for_stores_elsewhere_and_refuses_when_unsure(source, pinning, tmp_path):
    normalized(outside := copy_of(source, tmp_path / "elsewhere/a.zarr"), source, **pinning)
    assert zarrtrail.gc(tmp_path / "results").pins == ()
    hidden = tmp_path / "results/.hidden.zarr"
    outside.rename(hidden)
    assert zarrtrail.gc(tmp_path / "results").pins == ()
    (hidden / ".zarrtrail-shallow.json").write_text("{")
    with pytest.raises(zarrtrail.RefusedError, match="cannot tell which pins are needed"):
        zarrtrail.gc(tmp_path / "results", delete=True)


def test_a_dry_run_changes_nothing_and_predicts_the_real_run(source, pinning, tmp_path):
    result = copy_of(source, tmp_path / "results/a.zarr")
    before = files(tmp_path / "results")
    predicted = normalized(tmp_path / "results", source, dry_run=True, **pinning)
    assert files(tmp_path / "results") == before
    real = normalized(result, source, **pinning)
    assert predicted.result == real.result == "normalized"
    assert predicted.bytes_after == pytest.approx(real.bytes_after, abs=1000)


def test_a_link_that_turns_out_symbolic_is_no_pin(source, pinning, tmp_path, monkeypatch):
    result = copy_of(source, tmp_path / "results/a.zarr")
    monkeypatch.setattr(os, "link", lambda source, target: os.symlink(os.path.abspath(source), target))
    assert "symbolic links in place of hard links" in normalized(result, source, **pinning).reason
    assert contents(result) == contents(source)


def test_a_dry_run_that_meets_a_doubt_leaves_another_jobs_work_alone(source, pinning, tmp_path):
    result = copy_of(source, tmp_path / "results/a.zarr")
    (result / ".zarrtrail-work").mkdir()
    (result / ".zarrtrail-work/1").write_text("staged")
    before = files(result)
    assert normalized(result, source, dry_run=True, volatile=pinning["volatile"]).attention
    assert files(result) == before


def test_parallel_jobs_give_one_plate_private_files_while_others_write_there(pinning, tmp_path):
    plate = write_plate(tmp_path / "work/plate.zarr", [f"A/{column}" for column in range(1, 5)])
    full, result = contents(plate), copy_of(plate, tmp_path / "results/a.zarr")
    normalized(result, plate, **pinning)

    def job(column):
        unshare(plate, Workers(1))
        assert all(chunk.stat().st_nlink == 1 for chunk in chunk_files(plate / f"A/{column}"))
        for number in range(50):
            (scratch := plate / f"A/{column}/scratch-{number}").touch()
            scratch.unlink()

    with ThreadPoolExecutor(4) as jobs:
        list(jobs.map(job, range(1, 5)))
    assert contents(plate) == contents(zarrtrail.restore(result)) == full


def test_the_copy_that_an_outer_run_has_staged_is_no_source(tmp_path):
    staged = write_image(tmp_path / ".zarrtrail-input-0/a.zarr")
    assert "temporary copy" in normalized(copy_of(staged, tmp_path / "b.zarr"), staged).reason
