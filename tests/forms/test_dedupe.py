import functools
import itertools
import json
import os
import shutil
import time

import pytest

import zarrtrail
from crashes import killed_at
from stores import (
    add_label,
    array,
    chunk_files,
    cli,
    contents,
    copy_of,
    files,
    inodes,
    is_shallow,
    pixels,
    referring,
    steps,
    write_array,
    write_image,
    write_plate,
)
from zarrtrail.ngff.array import StoredArray


@pytest.fixture
def old(tmp_path):
    """A plate, a copy with a label, one with a changed field, one rechunked, and an unrelated image."""
    folder = tmp_path / "old"
    plate = write_plate(folder / "z-plate.zarr", levels=1)
    add_label(copy_of(plate, folder / "2024/labelled.zarr") / "A/1/0")
    array(copy_of(plate, folder / "corrected.zarr") / "B/2/1/0", "r+")[0, 0, 0] = 200
    write_array(copy_of(plate, folder / "rechunked.zarr") / "A/1/0/0", pixels(), chunks=(2, 4, 4))
    write_image(folder / "alone.zarr", pixels((9, 9)))
    os.utime(plate, (0, 0))
    return folder


def shallow_in(folder):
    return sorted(store.stem for store in folder.rglob("*.zarr") if is_shallow(store))


def test_without_apply_it_only_tells_and_never_reads_an_image_without_a_twin(old, monkeypatch):
    read, blocks, before = set(), StoredArray.blocks, files(old)
    monkeypatch.setattr(
        StoredArray, "blocks", lambda self, key: (read.add(self.folder), blocks(self, key))[1]
    )
    found = zarrtrail.dedupe(old, mode="shallow")
    assert read and not any("alone" in folder or "labels" in folder for folder in read)
    assert found.groups[0].source == "z-plate.zarr/A/1/0"
    assert set(found.groups[0].copies) == {"2024/labelled.zarr/A/1/0", "rechunked.zarr/A/1/0"}
    assert 0 < found.could_save["shallow"] < found.could_save["linked"] < found.could_save["smallest"]
    assert json.loads(cli("dedupe", old, "--mode", "shallow", "--json").stdout) == found.to_dict()
    assert "--mode smallest would save about" in cli("dedupe", old).stdout
    assert files(old) == before


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("shallow", ["labelled", "rechunked"]),
        ("smallest", ["corrected", "labelled", "rechunked"]),
        ("linked", []),
    ],
)
def test_apply_loses_nothing_and_invents_no_history(old, mode, expected):
    full = {store: contents(store, decoded=True) for store in old.rglob("*.zarr")}
    summary = zarrtrail.dedupe(old, mode=mode, apply=True).summary
    assert (shallow_in(old), summary.problems) == (expected, ())
    assert not any(steps(store) for store in full) and not any(found.inputs for found in summary.artifacts)
    if mode == "linked":
        assert chunk_files(old / "z-plate.zarr/A/1/1")[0].stat().st_nlink >= 4
    assert zarrtrail.dedupe(old, mode=mode).could_save[mode] == 0
    shutil.rmtree(old / "z-plate.zarr")
    del full[old / "z-plate.zarr"]
    zarrtrail.restore(old)
    assert {store: contents(store, decoded=True) for store in full} == full


def test_stores_that_cannot_be_written_or_that_others_lead_into_are_left_alone(old):
    (old / "rechunked.zarr").chmod(0o555)
    referring(copy_of(old / "z-plate.zarr", old / "dependent.zarr"), old / "z-plate.zarr")
    (old / "view").symlink_to(old / "corrected.zarr/A/1/0/0")
    copy_of(old / "z-plate.zarr", old / "again.zarr")
    hidden = copy_of(old / "z-plate.zarr", old / ".snapshot/monday/plate.zarr")
    spared = [hidden, *(old / f"{name}.zarr" for name in ("rechunked", "z-plate", "corrected"))]
    before = list(map(files, spared))
    zarrtrail.dedupe(old, mode="smallest", apply=True)
    assert shallow_in(old) == ["dependent", "labelled"]
    assert list(map(files, spared)) == before
    assert all(chunk.stat().st_nlink == 1 for store in spared for chunk in chunk_files(store))


def test_by_default_every_store_still_opens_in_any_tool(old):
    full = {store: contents(store) for store in old.rglob("*.zarr")}
    cli("dedupe", old, "--apply")
    assert {store: contents(store) for store in full} == full
    assert inodes(old / "z-plate.zarr") < inodes(old / "2024/labelled.zarr")


@pytest.mark.parametrize("mode", ["shallow", "linked"])
def test_stable_data_is_referred_to_and_never_changed(old, tmp_path, mode):
    raw = copy_of(old / "z-plate.zarr", tmp_path / "raw/plate.zarr")
    before = files(raw), files(old / "z-plate.zarr")
    cli("dedupe", old, "--apply", "--mode", mode, "--stable", raw.parent, "--stable", old / "z-plate.zarr")
    assert (files(raw), files(old / "z-plate.zarr")) == before
    assert {
        chunk.stat().st_nlink for store in (raw, old / "z-plate.zarr") for chunk in chunk_files(store)
    } == {1}
    assert shallow_in(old) == (["labelled", "rechunked"] if mode == "shallow" else [])
    assert (old / "zarrtrail").exists() == (mode == "linked")


def test_a_damaged_store_is_left_out_and_a_store_is_no_folder(old):
    (old / "rechunked.zarr/A/1/0/0/.zarray").write_text("{")
    found = zarrtrail.dedupe(old, mode="shallow", apply=True)
    assert [problem.path for problem in found.problems] == ["rechunked.zarr"]
    assert shallow_in(old) == ["labelled"]
    assert "name a folder of stores" in cli("dedupe", old / "alone.zarr", status=2).stderr


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", ["dedupe", "relink"])
@pytest.mark.slow
def test_the_same_command_again_completes_one_that_was_killed(tmp_path, name):
    start, folder = tmp_path / "start", tmp_path / "old"
    source = write_image(start / "a.zarr", levels=1, chunks=(2, 16, 20))
    add_label(copy_of(source, start / "b.zarr"), levels=1, chunks=(16, 20))
    operation = functools.partial(zarrtrail.dedupe, folder, mode="shallow", apply=True, threads=1)
    if name == "relink":
        referring(start / "b.zarr", source)
        source.rename(start / "moved.zarr")
        operation = functools.partial(zarrtrail.relink, folder, folder, threads=1)
    for number in itertools.count(1, 2):
        shutil.rmtree(folder, ignore_errors=True)
        copy_of(start, folder)
        if not killed_at(number, operation):
            break
        operation()
        assert shallow_in(folder) == ["b"] and zarrtrail.verify(folder, threads=1).ok
    assert number > 10


def test_a_shared_chunk_that_root_has_overwritten_is_found_without_a_history(old):
    zarrtrail.dedupe(old, apply=True)
    chunk, later = chunk_files(old / "z-plate.zarr")[0], time.time() + 5
    chunk.chmod(0o644)
    chunk.write_bytes(chunk.read_bytes()[::-1])
    os.utime(chunk, (later, later))
    assert "was overwritten" in cli("verify", old / "2024/labelled.zarr", "--deep", status=1).stderr
    assert "was overwritten" in cli("restore", old / "2024/labelled.zarr", status=1).stderr
