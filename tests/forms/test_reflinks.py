"""Reflinks, on a real XFS."""

import itertools
import os
import shutil
import subprocess
from contextlib import suppress

import pytest

import zarrtrail
from stores import array, chunk_files, contents, copy_of, files, normalized, pins_in, pixels, write_image
from zarrtrail.pool.reflinks import is_reflinked


@pytest.fixture
def xfs(tmp_path):
    image, folder = tmp_path / "xfs.img", tmp_path / "xfs"
    folder.mkdir()
    with image.open("wb") as file:
        file.truncate(320 * 2**20)
    script = 'PATH=$PATH:/usr/sbin; mkfs.xfs -q -m reflink=1 "$0" && mount -o loop "$0" "$1"'
    if (
        done := subprocess.run(["sh", "-c", script, image, folder], capture_output=True, text=True)
    ).returncode:
        pytest.skip(f"cannot mount an XFS image: {done.stderr.strip()}")
    yield folder
    subprocess.run(["umount", folder], check=True)
    image.unlink()


@pytest.fixture
def raw(xfs):
    return write_image(xfs / "work/raw.zarr", pixels((2, 200, 200)), levels=1, compressors=None)


def test_a_pin_is_a_reflink_that_nothing_can_write_through(xfs, raw):
    full, result = contents(raw), copy_of(raw, xfs / "results/a.zarr")
    normalized(result, raw, volatile=raw.parent, pool=xfs / "results/zarrtrail/sources")
    assert zarrtrail.report(xfs / "results", xfs / "report.html").bytes_pinned < 1000
    for chunk in chunk_files(raw):
        assert chunk.stat().st_nlink == 1
        with chunk.open("r+b") as file:
            file.write(b"overwritten")
    assert contents(zarrtrail.restore(result, link=True)) == full
    assert all(map(is_reflinked, chunk_files(result)))


@pytest.mark.parametrize("mode", ["full", "shallow", "smallest", "linked"])
def test_equal_chunks_that_stay_share_their_blocks_unnoticed(xfs, raw, mode):
    result = copy_of(raw, xfs / "result.zarr")
    array(result / "0", "r+")[0, 0, 0] = 200
    os.sync()
    before = files(raw), files(result / "0")
    assert normalized(result, raw, mode=mode).bytes_linked == 7 * 100 * 100 * 2
    assert (files(raw), files(result / "0")) == before
    assert sum(map(is_reflinked, chunk_files(result))) == 7
    assert all(
        os.stat(chunk).st_nlink == 1 and os.stat(chunk).st_mode & 0o200 for chunk in chunk_files(result)
    )


def test_a_source_on_another_file_system_is_copied_by_restore_link(xfs, raw, tmp_path, caplog):
    full, result = contents(raw), shutil.copytree(raw, tmp_path / "result.zarr")
    normalized(result, raw, pool=xfs / "pool")
    assert contents(zarrtrail.restore(result, link=True)) == full
    assert "160.0 kB were copied" in caplog.text


def test_gc_works_on_a_full_disk(xfs, raw):
    result = copy_of(raw, xfs / "results/a.zarr")
    normalized(result, raw)
    shutil.rmtree(result)
    shutil.rmtree(raw)
    with suppress(OSError), open(xfs / "filler", "wb", buffering=0) as filler:
        os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(xfs).free - 2**20)
    with suppress(OSError):
        for number in itertools.count():
            (xfs / f"filler-{number}").write_bytes(bytes(4096))
    assert len(zarrtrail.gc(xfs / "results", delete=True).pins) == 1
    assert pins_in(xfs / "results") == []
