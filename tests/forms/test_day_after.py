"""What people do with results later: restore a folder, by links or in part, and find moved sources."""

import functools
import itertools
import shutil
from types import SimpleNamespace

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
    ngff,
    normalized,
    pins_in,
    pixels,
    read_only,
    referring,
    write_array,
    write_image,
    write_plate,
)
from zarrtrail.files import limits
from zarrtrail.files.digests import blake3
from zarrtrail.files.workers import Workers
from zarrtrail.forms import portions
from zarrtrail.forms.election import Election
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.ngff.hierarchy import open_hierarchy


@pytest.fixture
def results(tmp_path):
    """raw -> a, which is rechunked -> b. b was made shallow first, so it refers to a."""
    raw = write_image(tmp_path / "data/raw.zarr", levels=1)
    a = copy_of(raw, tmp_path / "results/a.zarr")
    write_array(a / "0", pixels(), chunks=(2, 4, 4))
    b = copy_of(a, tmp_path / "results/deep/b.zarr")
    add_label(b)
    full = {store: contents(store, decoded=True) for store in (a, b)}
    referring(b, a), referring(a, raw)
    return SimpleNamespace(folder=tmp_path / "results", raw=raw, a=a, b=b, full=full)


def test_one_command_restores_a_folder(results, tmp_path):
    linked = copy_of(read_only(results.raw), results.folder / "linked.zarr")
    normalized(linked, results.raw, mode="linked")
    zarrtrail.restore(results.folder, tmp_path / "copies")
    assert contents(tmp_path / "copies/deep/b.zarr", decoded=True) == results.full[results.b]
    cli("restore", results.folder)
    assert {store: contents(store, decoded=True) for store in results.full} == results.full
    assert all(chunk.stat().st_nlink == 1 for chunk in chunk_files(linked))


def test_a_folder_is_not_restored_without_the_space(results, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda place: SimpleNamespace(free=100))
    before = files(results.folder)
    with pytest.raises(zarrtrail.RefusedError, match="100 B is free"):
        zarrtrail.restore(results.folder)
    assert files(results.folder) == before


def test_one_lost_source_does_not_stop_the_other_stores(results, tmp_path):
    lost = write_image(tmp_path / "lost.zarr", pixels(seed=5))
    referring(copy_of(lost, results.folder / "0.zarr"), lost)
    shutil.rmtree(lost)
    assert "1 of 3 stores could not be restored" in cli("restore", results.folder, status=1).stderr
    assert not is_shallow(results.a) and not is_shallow(results.b)


def test_restore_points_to_export_for_a_zip(results, tmp_path):
    assert "zarrtrail export" in cli("restore", results.a, "-o", tmp_path / "a.ozx", status=2).stderr
    assert not (tmp_path / "a.ozx").exists()


def test_restore_link_never_links_to_stable_data(raw, result, caplog):
    full = contents(result)
    referring(result, read_only(raw))
    assert contents(zarrtrail.restore(result, link=True)) == full
    assert inodes(result).isdisjoint(inodes(raw))
    assert "B were copied" in caplog.text


def test_restore_link_refuses_a_changed_source(raw, result):
    normalized(result, raw)
    shutil.rmtree(raw)
    chunk = chunk_files(pins_in(result.parent)[0])[0]
    chunk.chmod(0o644)
    chunk.write_bytes(chunk.read_bytes()[::-1])
    with pytest.raises(zarrtrail.RefusedError, match="has changed"):
        zarrtrail.restore(result, link=True)
    assert is_shallow(result)


@pytest.fixture
def pinned(tmp_path):
    """A plate, and two shallow results of it."""
    plate = write_plate(tmp_path / "plate.zarr")
    stores = [copy_of(plate, tmp_path / f"results/{name}.zarr") for name in "ab"]
    for store in stores:
        normalized(store, plate)
    return plate, *stores


def make_one_full(stores, vanishing=lambda store: False):
    election = Election(stores, Workers(1), vanishing)
    return [store for store in stores if election.make_full_if_needed(store)]


def test_restore_link_shares_read_only_files_with_the_pool(pinned):
    _, a, _ = pinned
    zarrtrail.restore(a, link=True)
    assert all(chunk.stat().st_nlink == 2 and not chunk.stat().st_mode & 0o222 for chunk in chunk_files(a))
    zarrtrail.restore(a)
    assert all(chunk.stat().st_nlink == 1 and chunk.stat().st_mode & 0o200 for chunk in chunk_files(a))


def test_when_only_a_pin_holds_the_pixels_one_result_becomes_full(pinned, tmp_path):
    plate, a, b = pinned
    full = contents(plate)
    assert make_one_full([b, a]) == []
    shutil.rmtree(plate)
    assert make_one_full([b, a]) == [b]
    assert make_one_full([a, b]) == []
    assert contents(b) == full
    assert all(chunk.stat().st_nlink == 2 and not chunk.stat().st_mode & 0o222 for chunk in chunk_files(b))
    summary = zarrtrail.report(tmp_path / "results", tmp_path / "report.html")
    assert [found.result for found in summary.artifacts] == ["normalized", "kept-full"]
    assert (summary.bytes_pinned, summary.problems) == (0, ())


def test_an_input_that_is_about_to_vanish_holds_no_pixels(pinned):
    plate, a, b = pinned
    assert make_one_full([a, b], vanishing=lambda store: store == plate) == [a]
    assert contents(a) == contents(plate)


def test_a_lost_pin_falls_back_on_its_origin_until_it_is_protected(pinned, tmp_path):
    plate, a, b = pinned
    full = contents(plate)
    shutil.rmtree(tmp_path / "results/zarrtrail")
    assert zarrtrail.status(a).stores[0].unprotected == (str(plate),)
    assert contents(zarrtrail.restore(a)) == full
    assert zarrtrail.protect(tmp_path / "results").protected == (str(b),)
    shutil.rmtree(plate)
    assert contents(zarrtrail.restore(b)) == full


def test_a_folder_is_not_done_while_a_store_outside_needs_its_pool(pinned, tmp_path):
    plate, a, _ = pinned
    outside = copy_of(plate, tmp_path / "work/c.zarr")
    normalized(outside, plate, pool=tmp_path / "results/zarrtrail/sources")
    assert str(outside) in cli("restore", tmp_path / "results", status=1).stderr
    assert not is_shallow(a)
    cli("restore", outside)
    cli("restore", tmp_path / "results")


def test_relink_finds_proves_and_remembers(results, tmp_path):
    moved = tmp_path / "archive/2026/renamed.zarr"
    array(copy_of(results.raw, tmp_path / "archive/2025/decoy.zarr") / "0", "r+")[0, 0, 0] = 200
    moved.parent.mkdir()
    results.raw.rename(moved)
    before = files(tmp_path / "archive")
    assert (
        "still lacks" in cli("relink", results.folder, "--source", tmp_path / "archive/2025", status=1).stdout
    )
    assert f"found {moved}" in cli("relink", results.folder, "--source", tmp_path / "archive").stdout
    assert files(tmp_path / "archive") == before
    assert zarrtrail.verify(results.folder, deep=True).ok
    assert len(zarrtrail.status(results.folder, source=moved).stores) == 2
    assert str(moved) in (results.a / "PIXELS-ARE-ELSEWHERE.txt").read_text()
    assert [store.sources for store in zarrtrail.relink(results.folder, tmp_path).stores] == [(), ()]
    assert contents(zarrtrail.restore(results.b), decoded=True) == results.full[results.b]


def test_relink_copies_into_the_pool_what_is_not_stable(pinned, tmp_path):
    plate, a, b = pinned
    full, copy = contents(plate), copy_of(plate, tmp_path / "copy.zarr")
    for gone in (plate, b, *(tmp_path / "results/zarrtrail/sources").glob("[0-9a-f]" * 64)):
        shutil.rmtree(gone)
    assert zarrtrail.relink(a, copy).stores[0].sources == (str(copy),)
    shutil.rmtree(copy)
    moved = a.rename(tmp_path / "moved.zarr")
    assert zarrtrail.gc(tmp_path / "results", delete=True).pins == ()
    assert contents(zarrtrail.restore(moved)) == full


def test_a_shallow_store_says_what_it_is_until_it_is_restored(raw, result):
    referring(result, raw)
    (note,) = result.glob("*.txt")
    assert str(raw) in note.read_text() and "zarrtrail restore ." in note.read_text()
    assert f"needs {raw}\n" in cli("status", ".", cwd=result).stdout
    cli("restore", ".", cwd=result)
    assert not note.exists()


def test_the_chunks_of_a_large_source_can_be_checked_one_by_one(raw, result, monkeypatch):
    monkeypatch.setattr(limits, "QUICK_TO_CHECK", 0)
    normalized(result, raw)

    def listed():
        store = ShallowStore(open_hierarchy(result), Identifier(Workers(1)))
        return store.chunk_digests(store.hierarchy.dropped["0"].source_digest, store.hierarchy.layout("0"))

    expected = {
        str(file.relative_to(raw / "0")): blake3([file.read_bytes()]) for file in chunk_files(raw / "0")
    }
    assert listed() == expected
    sidecar = result / ".zarrtrail-chunks.json"
    sidecar.write_text(sidecar.read_text().replace(min(expected.values()), "0" * 64))
    assert listed() is None


def test_a_full_result_that_has_lost_chunks_is_a_problem(raw, result, tmp_path):
    normalized(result, raw, mode="full")
    chunk_files(result)[0].unlink()
    (problem,) = zarrtrail.report(result, tmp_path / "report.html").problems
    assert "lost 1 of its 16 chunk files" in problem.message


def test_one_damaged_field_does_not_hold_the_other_wells_hostage(tmp_path, zarr_format):
    raw = write_plate(tmp_path / "raw.zarr", zarr_format=zarr_format)
    referring(result := copy_of(raw, tmp_path / "result.zarr"), raw)
    array(raw / "B/2/0/0", "r+")[0, 0, 0] = 200
    assert "--only NODE -o DEST" in cli("restore", result, status=1).stderr
    part = zarrtrail.restore(result, tmp_path / "part.zarr", only="A/1")
    assert [well["path"] for well in ngff(part)["plate"]["wells"]] == ["A/1"]
    assert contents(part / "A/1") == contents(raw / "A/1")
    assert not (part / "B").exists()
    with pytest.raises(zarrtrail.InputError, match="give -o DEST"):
        zarrtrail.restore(result, only=["A/1"])


def test_a_shallow_store_that_was_zipped_is_checked_and_restored_to_a_folder(raw, result, tmp_path):
    referring(result, raw)
    zipped = shutil.make_archive(tmp_path / "sent.zarr", "zip", result)
    (verdict,) = zarrtrail.verify(zipped, deep=True).stores
    assert (verdict.ok, verdict.shallow, verdict.notes) == (True, True, ())
    assert zarrtrail.status(zipped).stores[0].sources == (str(raw),)
    with pytest.raises(zarrtrail.InputError, match="give -o DEST"):
        zarrtrail.restore(zipped)
    assert contents(zarrtrail.restore(zipped, tmp_path / "full.zarr")) == contents(raw)
    archive = shutil.make_archive(tmp_path / "raw.zarr", "zip", raw)
    full = contents(raw)
    shutil.rmtree(raw)
    assert not zarrtrail.verify(zipped).ok
    assert zarrtrail.relink(result, archive).ok
    assert contents(zarrtrail.restore(result, link=True)) == full


def test_a_folder_restore_names_the_shallow_stores_that_it_must_leave(results, tmp_path):
    (published := tmp_path / "published").mkdir()
    (published / "a.zarr").symlink_to(results.a)
    shutil.make_archive(published / "b.zarr", "zip", results.b)
    assert cli("restore", published, status=1).stderr.count("stays shallow; run: zarrtrail restore") == 2
    with pytest.raises(zarrtrail.InputError, match="part of the shallow store"):
        zarrtrail.restore(results.b / "labels", tmp_path / "labels")


def test_restoring_shows_an_engine_no_newer_document(raw, result):
    normalized(result, raw)
    named = [result, result / (".zattrs" if (result / ".zattrs").exists() else "zarr.json")]
    before = [path.stat().st_mtime_ns for path in named]
    zarrtrail.restore(result)
    assert [path.stat().st_mtime_ns for path in named] == before


@pytest.mark.parametrize("mode", ["shallow", "smallest"])
def test_swapped_wells_are_refused_and_an_edited_label_is_not(tmp_path, mode):
    raw = write_plate(tmp_path / "raw.zarr", fields=1)
    result = copy_of(raw, tmp_path / "result.zarr")
    add_label(result / "A/1/0", shape=(8, 10)), add_label(result / "B/2/0")
    normalized(result, raw, mode=mode)

    def swap():
        for old, new in (("A/1", "aside"), ("B/2", "A/1"), ("aside", "B/2")):
            (result / old).rename(result / new)

    swap()
    assert not zarrtrail.verify(result).ok
    with pytest.raises(zarrtrail.RefusedError, match="another image's pixels"):
        zarrtrail.restore(result)
    swap()
    array(result / "A/1/0/labels/nuclei/0", "r+")[...] = 7
    assert not is_shallow(zarrtrail.restore(result))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_killed_restore_that_looks_complete_is_never_undone(tmp_path):
    raw = write_image(tmp_path / "raw.zarr", levels=1, chunks=(2, 16, 20))
    normalized(start := copy_of(raw, tmp_path / "start.zarr"), raw)
    for number in itertools.count(1):
        result = copy_of(start, tmp_path / f"{number}.zarr")
        assert killed_at(number, functools.partial(zarrtrail.restore, result, threads=1))
        if "multiscales" in ngff(result):
            break
    shutil.rmtree(raw)
    array(result / "0", "r+")[0, 0, 0] = 200
    assert array(zarrtrail.restore(result) / "0")[0, 0, 0] == 200
    assert not [*result.glob(".zarrtrail-*")]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_killed_restore_keeps_the_arrays_that_it_has_built(tmp_path, monkeypatch):
    monkeypatch.setattr(portions, "_PORTION_ITEMS", 1)
    raw = write_plate(tmp_path / "raw.zarr", levels=1)
    start = copy_of(raw, tmp_path / "start.zarr")
    normalized(start, raw)
    for number in itertools.count(1, 5):
        result = copy_of(start, tmp_path / f"{number}.zarr")
        assert killed_at(number, functools.partial(zarrtrail.restore, result, threads=1))
        built = list(result.glob(".zarrtrail-restoring/" + "[0-9a-f]" * 24))
        if len(built) == 2:
            break
    kept = set().union(*map(inodes, built))
    assert contents(zarrtrail.restore(result)) == contents(raw)
    assert kept < inodes(result)
