"""The modes `full`, `linked` and `smallest`."""

import itertools
import json
import os
import shutil
import stat
import subprocess
import sys
import time

import pytest
import zarr

import zarrtrail
from crashes import full_disk_at, killed_at
from stores import (
    add_label,
    array,
    as_ordinary_user,
    chunk_files,
    cli,
    contents,
    copy_of,
    files,
    group,
    inodes,
    ngff,
    normalized,
    pixels,
    read_only,
    snapshot_of,
    write_image,
    write_plate,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def corrected_plate(folder, zarr_format=2):
    """A plate, and a copy of it with one changed field. Both fields of A/1 have an inherited label."""
    raw = write_plate(folder / "raw.zarr", zarr_format=zarr_format)
    for field in "01":
        add_label(raw / "A/1" / field, seed=int(field) + 50)
    result = copy_of(raw, folder / "results/result.zarr")
    array(result / "A/1/0/0", "r+")[0, 0, 0] = 200
    return raw, result


def test_shallow_says_what_smallest_would_save_and_full_keeps_copies(tmp_path):
    raw, result = corrected_plate(tmp_path)
    done = cli("normalize", result, "--snapshot", snapshot_of(raw), "--json")
    assert "--stable for the raw data, with --mode smallest, would save about" in done.stderr
    size = sum(chunk.stat().st_size for chunk in chunk_files(result))
    changed = sum(chunk.stat().st_size for level in "01" for chunk in chunk_files(result / "A/1/0" / level))
    assert json.loads(done.stdout)["stableCouldSave"] == size - changed
    copy = copy_of(raw, tmp_path / "copy.zarr")
    assert normalized(copy, raw).result == "normalized"
    assert normalized(copy, raw, mode="full").result == "kept-full"
    assert contents(copy) == contents(raw)
    with pytest.raises(zarrtrail.InputError, match="mode must be one of"):
        normalized(copy, raw, mode="small")


@pytest.mark.parametrize("consolidated", [False, True])
def test_smallest_drops_image_by_image_and_hides_what_lists_them(tmp_path, zarr_format, consolidated):
    raw, result = corrected_plate(tmp_path, zarr_format)
    if consolidated:
        zarr.consolidate_metadata(result)
    full, before = contents(result), files(raw)
    outcome = normalized(result, raw, mode="smallest")
    assert (outcome.result, outcome.contract, outcome.attention) == ("normalized", None, False)
    assert {file.relative_to(result).parts[:3] for file in chunk_files(result)} == {("A", "1", "0")}
    assert not any((result / "A/1/0/labels/nuclei").iterdir())
    for path, key in {".": "plate", "A/1": "well", "A/1/0": "multiscales", "A/1/1": "multiscales"}.items():
        assert key not in ngff(result / path)
        seen = dict(zarr.open_group(result, mode="r")[path].attrs if path != "." else group(result).attrs)
        assert key not in seen.get("ome", seen)
    assert json.loads((result / ".zarrtrail-shallow.json").read_text())["schema"] == 3
    assert normalized(result, raw, mode="smallest") == outcome
    assert zarrtrail.verify(result, deep=True).ok
    assert zarrtrail.open(result)["A/1/0/0"][0, 0, 0] == 200
    assert contents(zarrtrail.restore(result)) == full
    assert files(raw) == before


@pytest.mark.parametrize("mode", ["shallow", "smallest"])
def test_labels_beside_the_images_are_inherited_and_new_images_stay(tmp_path, mode):
    raw = tmp_path / "raw.zarr"
    for path in (raw, raw / "images", raw / "labels"):
        group(path, "a", zarr_format=3)
    write_image(raw / "images/stain", zarr_format=3)
    write_image(raw / "labels/old", pixels((16, 20), seed=1), zarr_format=3, extra={"image-label": {}})
    result = copy_of(raw, tmp_path / "result.zarr")
    extra = {"image-label": {}} if mode == "shallow" else None
    write_image(result / "labels/new", pixels((16, 20), seed=2), zarr_format=3, extra=extra)
    full = contents(result)
    outcome = normalized(result, raw, mode=mode)
    assert outcome.nodes == {"images/stain": "unchanged", "labels/old": "inherited", "labels/new": "new"}
    assert {file.relative_to(result).parts[:2] for file in chunk_files(result)} == {("labels", "new")}
    assert "multiscales" not in ngff(result / "labels/old")
    assert contents(zarrtrail.restore(result)) == full


def test_smallest_keeps_only_the_field_whose_source_is_in_doubt(tmp_path):
    raw, result = corrected_plate(tmp_path)
    snapshot, full = snapshot_of(raw), contents(result)
    array(raw / "B/2/1/0", "r+")[0, 0, 0] = 201
    (outcome,) = zarrtrail.normalize(result, snapshot, mode="smallest").artifacts
    assert outcome.attention and "B/2/1 equals its input, but its input" in outcome.reason
    assert [(result / field / "0").exists() for field in ("B/2/0", "B/2/1")] == [False, True]
    assert contents(zarrtrail.restore(result)) == full


def test_linked_shares_each_equal_chunk_and_restore_makes_it_private(tmp_path, zarr_format):
    raw, result = corrected_plate(tmp_path, zarr_format)
    first = copy_of(raw, tmp_path / "results/first.zarr")
    full, before = contents(result), files(raw)
    assert normalized(first, raw, mode="linked").bytes_linked == 0
    predicted = normalized(result, raw, mode="linked", dry_run=True)
    assert inodes(result).isdisjoint(inodes(first))
    summary = zarrtrail.normalize(result, snapshot_of(raw), mode="linked")
    assert summary.artifacts[0].result == "kept-full"
    assert summary.bytes_saved == summary.bytes_linked >= predicted.bytes_linked > 0
    assert len(inodes(result) - inodes(first)) == 1
    assert all(
        file.stat().st_nlink == 1 for file in result.rglob("*") if file.name.startswith((".z", "zarr."))
    )
    assert not any(file.stat().st_mode & 0o222 for file in chunk_files(result) if file.stat().st_nlink > 1)
    assert contents(result) == full
    assert zarrtrail.status(result).stores[0].linked
    assert contents(zarrtrail.restore(result)) == full
    assert all(
        file.stat().st_nlink == 1 and file.stat().st_mode & stat.S_IWUSR for file in chunk_files(result)
    )
    assert not zarrtrail.status(result).stores[0].linked
    assert files(raw) == before


@pytest.mark.parametrize("prepare", [read_only, str], ids=["read-only", "writable"])
def test_linked_never_links_to_raw_data_nor_changes_its_mode(tmp_path, raw, prepare):
    prepare(raw)
    modes = [file.stat().st_mode for file in chunk_files(raw)]
    first, second = (copy_of(raw, tmp_path / f"results/{name}.zarr") for name in "ab")
    sneaky = shutil.copytree(raw, tmp_path / "results/c.zarr", copy_function=os.link)
    normalized(sneaky, raw, mode="linked")
    for result in (first, second):
        normalized(result, raw, mode="linked", pool=tmp_path / "results/zarrtrail/sources")
    assert inodes(first) == inodes(second)
    assert inodes(first).isdisjoint(inodes(raw))
    assert [file.stat().st_mode for file in chunk_files(raw)] == modes


def test_no_two_chunks_of_one_store_become_one_file(tmp_path):
    raw = write_plate(tmp_path / "raw.zarr", ["A/1"], levels=1)
    shutil.rmtree(raw / "A/1/1")
    copy_of(raw / "A/1/0", raw / "A/1/1")
    first, second = (copy_of(raw, tmp_path / f"results/{name}.zarr") for name in "ab")
    normalized(first, raw, mode="linked")
    normalized(second, raw)
    zarrtrail.restore(second, link=True)
    for store in (first, second):
        assert len(inodes(store)) == len(chunk_files(store))
    assert inodes(first) & inodes(second)


@pytest.mark.slow
@pytest.mark.parametrize("interrupted", [killed_at, full_disk_at])
@pytest.mark.parametrize("name", ["give", "link", "unlink", "restore-by-links", "smallest"])
def test_an_interruption_at_every_write(tmp_path, name, interrupted):
    raw = write_plate(tmp_path / "raw.zarr", ["A/1"], levels=1, chunks=(1, 16, 20))
    snapshot, before = snapshot_of(raw), files(raw)
    result = copy_of(raw, tmp_path / "results/result.zarr")
    array(result / "A/1/0/0", "r+")[0, 0, 0] = 200
    full = contents(result)

    def link(store=result):
        zarrtrail.normalize(store, snapshot, mode="linked", threads=1)

    operation = {
        "give": link,
        "link": link,
        "smallest": lambda: zarrtrail.normalize(result, snapshot, mode="smallest", threads=1),
        "unlink": lambda: zarrtrail.restore(result, threads=1),
        "restore-by-links": lambda: zarrtrail.restore(result, link=True, threads=1),
    }
    other = copy_of(raw, result.with_name("other.zarr"))
    if name in ("link", "unlink"):
        link(other)
    if name in ("unlink", "restore-by-links"):
        operation["link" if name == "unlink" else "smallest"]()
    subprocess.run(["cp", "-a", result.parent, tmp_path / "start"], check=True)
    for number in itertools.count(1):
        shutil.rmtree(result.parent)
        subprocess.run(["cp", "-a", tmp_path / "start", result.parent], check=True)
        if not interrupted(number, operation[name]):
            break
        if name in ("give", "link", "unlink"):
            assert (array(result / "A/1/1/0")[...] == pixels(seed=1)).all()
        assert not any(
            file.stat().st_nlink > 1 and file.stat().st_mode & 0o222 for file in chunk_files(other)
        )
        operation[name]()
        if name == "unlink":
            assert inodes(result).isdisjoint(inodes(other))
        assert contents(zarrtrail.restore(result, threads=1)) == full
        assert all(file.stat().st_nlink == 1 and file.stat().st_mode & 0o200 for file in chunk_files(result))
        assert contents(other) == contents(raw)
    assert number > 10
    assert files(raw) == before


def test_an_ordinary_user_cannot_write_through_a_link_until_it_is_restored(tmp_path):
    raw, result = corrected_plate(tmp_path)
    before, chunk = files(raw), result / "B/2/0/0/0.0.0"

    def succeeds(*command):
        return not subprocess.run(as_ordinary_user(*command), capture_output=True).returncode

    command = [sys.executable, "-m", "zarrtrail"]
    assert succeeds(*command, "normalize", result, "--snapshot", snapshot_of(raw), "--mode", "linked")
    assert chunk.stat().st_nlink == 2
    assert not succeeds("sh", "-c", f"echo x >> {chunk}")
    assert succeeds(*command, "restore", result)
    assert succeeds("sh", "-c", f"echo x >> {chunk}")
    assert files(raw) == before


def test_a_write_that_defeats_the_mode_is_refused_but_a_replaced_chunk_is_not(tmp_path, raw):
    first, second = (copy_of(raw, tmp_path / f"results/{name}.zarr") for name in "ab")
    for store in (first, second):
        zarrtrail.record(store, "tool", "1", inputs=raw)
        normalized(store, raw, mode="linked")
    edited, other = chunk_files(first)[:2]
    later = time.time() + 5
    os.utime(other, (later, later))
    zarrtrail.restore(second, tmp_path / "touched.zarr")
    os.utime(other, (1, 1))

    edited.unlink()
    edited.write_bytes(other.read_bytes())
    zarrtrail.restore(first, tmp_path / "edited.zarr")

    other.chmod(0o644)
    other.write_bytes(other.read_bytes()[::-1])
    os.utime(other, (later, later))
    assert not zarrtrail.verify(second, deep=True).ok
    with pytest.raises(zarrtrail.RefusedError, match="was overwritten"):
        zarrtrail.restore(second)
