"""The pool owns what results need, and a store gives it only its own files."""

import errno
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

import zarrtrail
from stores import (
    METADATA,
    chunk_files,
    cli,
    contents,
    copy_of,
    files,
    inodes,
    is_shallow,
    normalized,
    pins_in,
    pixels,
    referring,
    snapshot_of,
    write_array,
    write_image,
    write_plate,
)
from zarrtrail.files.workers import Workers
from zarrtrail.forms.private import make_private
from zarrtrail.pool.pins import Pool


@pytest.fixture
def source(tmp_path):
    return write_image(tmp_path / "data/source.zarr", pixels((2, 200, 200)), compressors=None)


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


def statuses(store):
    return [
        (file.stat().st_mode, file.stat().st_nlink, file.stat().st_ctime_ns) for file in chunk_files(store)
    ]


def test_the_first_result_moves_its_own_chunks_into_the_pool(source, results, tmp_path):
    whole, before = contents(source), (files(source), statuses(source))
    first, second = (copy_of(source, results / f"{name}.zarr") for name in "ab")
    own = inodes(first)
    for store in (first, second):
        normalized(store, source)
    assert (files(source), statuses(source)) == before
    assert {inode for pin in pins_in(results) for inode in inodes(pin)} == own
    assert not any(file.stat().st_mode & 0o222 for pin in pins_in(results) for file in chunk_files(pin))
    summary = zarrtrail.report(results, tmp_path / "report.html")
    assert summary.bytes_pinned == summary.stable_could_save == 200_000
    shutil.rmtree(source)
    assert contents(zarrtrail.restore(first)) == whole
    assert zarrtrail.gc(results, delete=True).pins == ()
    zarrtrail.restore(second)
    assert len(zarrtrail.gc(results).pins) == 2
    assert zarrtrail.gc(results, delete=True).size == 200_000


def test_a_result_of_stable_data_needs_no_pool(source, results):
    result = copy_of(source, results / "a.zarr")
    cli("normalize", result, "--snapshot", snapshot_of(source), "--stable", source.parent)
    assert (zarrtrail.status(result).stores[0].sources, os.listdir(results)) == ((str(source),), ["a.zarr"])


def test_a_stable_place_that_holds_the_result_is_refused_unless_that_is_volatile(source, results, tmp_path):
    result = copy_of(source, results / "a.zarr")
    with pytest.raises(zarrtrail.InputError, match="holds the result"):
        normalized(result, source, stable=tmp_path)
    assert normalized(result, source, stable=tmp_path, volatile=results).sources == (str(source),)


def test_a_volatile_folder_is_excepted_from_a_stable_place(source, results):
    outcome = referring(copy_of(source, results / "a.zarr"), source, volatile=source.parent)
    assert outcome.sources == (str(results / "zarrtrail/sources"),)


def test_other_chunks_of_the_same_values_need_no_second_pin(source, results):
    normalized(copy_of(source, results / "a.zarr"), source)
    rechunked = copy_of(source, results / "b.zarr")
    write_array(rechunked / "0", pixels((2, 200, 200)), chunks=(2, 50, 50))
    whole = contents(rechunked, decoded=True)
    normalized(rechunked, source)
    assert len(pins_in(results)) == 2
    shutil.rmtree(source)
    assert contents(zarrtrail.restore(rechunked), decoded=True) == whole


def test_a_pool_further_up_is_never_written_to(source, results, tmp_path):
    normalized(copy_of(source, tmp_path / "theirs.zarr"), source)
    before = files(tmp_path / "zarrtrail")
    assert normalized(copy_of(source, results / "a.zarr"), source).sources == (
        str(results / "zarrtrail/sources"),
    )
    assert files(tmp_path / "zarrtrail") == before


def other_device(*_):
    raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))


def too_many_links(*_):
    raise OSError(errno.EMLINK, os.strerror(errno.EMLINK))


def symbolic(source, target):
    os.symlink(os.path.abspath(source), target)


@pytest.mark.parametrize("link", [other_device, too_many_links, symbolic])
def test_a_link_that_fails_becomes_a_copy(source, results, monkeypatch, link):
    whole, result = contents(source), copy_of(source, results / "a.zarr")
    monkeypatch.setattr(os, "link", link)
    assert normalized(result, source).result == "normalized"
    shutil.rmtree(source)
    assert contents(zarrtrail.restore(result, link=True)) == whole


def test_without_a_pool_the_store_stays_full(source, results):
    result = copy_of(source, results / "a.zarr")
    assert "no --pool" in normalized(result, source, volatile=results).reason
    assert contents(result) == contents(source)


def test_a_pool_that_would_vanish_or_change_an_input_is_refused(source, results):
    result = copy_of(source, results / "a.zarr")
    with pytest.raises(zarrtrail.InputError, match="would vanish"):
        normalized(result, source, volatile=source.parent, pool=source.with_name("pool"))
    with pytest.raises(zarrtrail.RefusedError, match="lies in the store"):
        normalized(result, source, pool=source / "pool")
    assert contents(result) == contents(source)


def test_a_damaged_pin_is_never_used_and_the_next_result_mends_it(source, results):
    whole, first = contents(source), copy_of(source, results / "a.zarr")
    normalized(first, source)
    moved = source.rename(source.with_name("moved.zarr"))
    for chunk in (pin / "0.0.0" for pin in pins_in(results)):
        chunk.chmod(0o644)
        with chunk.open("r+b") as file:
            file.write(b"defeats the mode")
    assert not zarrtrail.verify(first, deep=True).ok
    second = copy_of(moved, results / "b.zarr")
    normalized(second, moved)
    assert contents(zarrtrail.restore(first)) == contents(zarrtrail.restore(second)) == whole


def test_a_pin_is_as_readable_as_the_stores_that_need_it(source, results):
    def open_to_others():
        return {bool(pin.stat().st_mode & stat.S_IXOTH) for pin in pins_in(results)}

    private, public = (copy_of(source, results / f"{name}.zarr") for name in "ab")
    private.chmod(0o700)
    normalized(private, source)
    assert open_to_others() == {False}
    normalized(public, source)
    assert open_to_others() == {True}
    shutil.rmtree(public)
    zarrtrail.gc(results, delete=True)
    assert open_to_others() == {False}


def test_a_page_is_as_readable_as_its_least_readable_store(source, results):
    copy_of(source, results / "a.zarr")
    page = results / "report.html"
    zarrtrail.report(results, page)
    assert page.stat().st_mode & stat.S_IROTH
    copy_of(source, results / "b.zarr").chmod(0o700)
    zarrtrail.report(results, page)
    assert not page.stat().st_mode & (stat.S_IROTH | stat.S_IRGRP)


def test_gc_keeps_pins_for_stores_elsewhere_and_refuses_when_unsure(source, results, tmp_path):
    outside = copy_of(source, tmp_path / "elsewhere/a.zarr")
    normalized(outside, source, pool=results / "zarrtrail/sources")
    assert zarrtrail.gc(results).pins == ()
    hidden = outside.rename(results / ".hidden.zarr")
    assert zarrtrail.gc(results).pins == ()
    (hidden / ".zarrtrail-shallow.json").write_text("{")
    with pytest.raises(zarrtrail.RefusedError, match="cannot tell which pins are needed"):
        zarrtrail.gc(results, delete=True)


def test_a_dry_run_changes_nothing_and_predicts_the_real_run(source, results):
    for name in "ab":
        copy_of(source, results / f"{name}.zarr")
    before = files(results)
    predicted = zarrtrail.normalize(results, snapshot_of(source), dry_run=True)
    assert files(results) == before
    real = zarrtrail.normalize(results, snapshot_of(source))
    assert [outcome.result for outcome in (*predicted.artifacts, *real.artifacts)] == ["normalized"] * 4
    assert predicted.bytes_pinned == real.bytes_pinned
    assert predicted.bytes_saved == pytest.approx(real.bytes_saved, abs=3000)


def test_a_dry_run_that_meets_a_doubt_leaves_another_jobs_work_alone(source, results):
    result = copy_of(source, results / "a.zarr")
    (result / ".zarrtrail-work").mkdir()
    (result / ".zarrtrail-work/1").write_text("staged")
    before = files(result)
    assert normalized(result, source, dry_run=True, volatile=results).attention
    assert files(result) == before


def test_parallel_jobs_give_one_plate_private_files_while_others_write_there(results, tmp_path):
    raw = write_plate(tmp_path / "raw.zarr", [f"A/{column}" for column in range(1, 5)])
    plate, shallow = (copy_of(raw, results / f"{name}.zarr") for name in "ab")
    normalized(plate, raw, mode="linked")
    normalized(shallow, raw)
    assert is_shallow(shallow)

    def job(column):
        make_private(plate, Workers(1))
        assert all(chunk.stat().st_nlink == 1 for chunk in chunk_files(plate / f"A/{column}"))
        for number in range(50):
            scratch = plate / f"A/{column}/scratch-{number}"
            scratch.touch()
            scratch.unlink()

    with ThreadPoolExecutor(4) as jobs:
        list(jobs.map(job, range(1, 5)))
    assert contents(plate) == contents(zarrtrail.restore(shallow)) == contents(raw)


def test_the_copy_that_an_outer_run_has_staged_is_never_stable(results, tmp_path):
    staged = write_image(tmp_path / ".zarrtrail-input-0/a.zarr")
    assert referring(copy_of(staged, results / "b.zarr"), staged).sources == (
        str(results / "zarrtrail/sources"),
    )


def test_a_write_protected_store_keeps_its_form(source, results):
    result = copy_of(source, results / "a.zarr")
    result.chmod(0o555)
    before = files(result)
    assert "write-protected" in normalized(result, source).reason
    assert files(result) == before


def test_protect_leaves_a_pool_further_up_alone(source, results, tmp_path):
    normalized(copy_of(source, results / "a.zarr"), source)
    shutil.rmtree(results / "zarrtrail")
    other = write_image(tmp_path / "data/other.zarr")
    normalized(copy_of(other, tmp_path / "theirs.zarr"), other)
    before = files(tmp_path / "zarrtrail")
    assert zarrtrail.protect(results).protected
    assert (files(tmp_path / "zarrtrail"), len(pins_in(results))) == (before, 2)


def test_a_copied_folder_is_done_unless_a_store_has_left_it(source, results, tmp_path):
    for name in "ab":
        normalized(copy_of(source, results / f"{name}.zarr"), source)
    whole, lacking = (copy_of(results, tmp_path / f"{name}/results") for name in ("whole", "lacking"))
    shutil.rmtree(results)
    (lacking / "a.zarr").rename(tmp_path / "kept.zarr")
    for _ in range(2):
        cli("restore", whole)
        assert "a.zarr" in cli("restore", lacking, status=1).stderr


def test_gc_keeps_a_pin_that_stands_in_for_a_lost_stable_source(raw, result):
    pinned = copy_of(raw, result.with_name("pinned.zarr"))
    referring(result, raw)
    normalized(pinned, raw)
    shutil.rmtree(pinned)
    assert zarrtrail.gc(result.parent).pins
    shutil.rmtree(raw)
    assert zarrtrail.gc(result.parent, delete=True).pins == ()
    assert zarrtrail.verify(result, deep=True).ok


def test_a_store_links_to_the_pin_that_another_has_made_meanwhile(raw, result, monkeypatch):
    rival, take = copy_of(raw, result.with_name("rival.zarr")), Pool.take

    def take_after_the_rival(*arguments, **keywords):
        monkeypatch.setattr(Pool, "take", take)
        normalized(rival, raw, mode="linked")
        return take(*arguments, **keywords)

    monkeypatch.setattr(Pool, "take", take_after_the_rival)
    normalized(result, raw, mode="linked")
    chunks = [file for file in result.glob("[01]/**/*") if file.is_file() and file.name not in METADATA]
    assert chunks and all(file.samefile(rival / file.relative_to(result)) for file in chunks)
