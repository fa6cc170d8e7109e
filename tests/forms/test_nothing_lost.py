"""Whatever a step did, its result either stays full with a reason or restores exactly."""

import os
import shutil
import threading

import numcodecs
import pytest

import zarrtrail
from stores import (
    add_label,
    array,
    cli,
    contents,
    copy_of,
    edit_json,
    edit_ngff,
    files,
    inodes,
    is_shallow,
    ngff,
    normalized,
    pins_in,
    pixels,
    referring,
    snapshot_of,
    write_array,
    write_image,
    write_plate,
)
from zarrtrail.forms import apply


def stays_full(result, *sources, because, snapshot=None, **options):
    whole = contents(result)
    (outcome,) = zarrtrail.normalize(result, snapshot or snapshot_of(*sources), **options).artifacts
    assert (outcome.result, outcome.decision) == ("kept-full", "keep-full")
    assert because in outcome.reason
    assert contents(result) == whole


def comes_back(result, *sources, decoded=False, while_shallow=lambda: True):
    whole = contents(result, decoded=decoded)
    outcome = normalized(result, *sources)
    assert outcome.result == "normalized", outcome.reason
    assert while_shallow()
    assert zarrtrail.verify(result, deep=True).ok
    assert contents(zarrtrail.restore(result), decoded=decoded) == whole
    return outcome


def first_chunk(folder):
    return min(path for path in folder.rglob("*") if path.is_file() and path.name[0].isdigit())


def flip_a_byte_in_secret(folder):
    chunk = first_chunk(folder)
    status, data = chunk.stat(), bytearray(chunk.read_bytes())
    data[-6] ^= 1
    chunk.write_bytes(data)
    os.utime(chunk, ns=(status.st_atime_ns, status.st_mtime_ns))


DAMAGE = {
    "changed with size and mtime kept": flip_a_byte_in_secret,
    "truncated": lambda folder: first_chunk(folder).write_bytes(first_chunk(folder).read_bytes()[:20]),
    "a chunk deleted": lambda folder: first_chunk(folder).unlink(),
    "deleted": lambda folder: shutil.rmtree(folder.parent),
}


@pytest.mark.parametrize("position", [(0, 0, 0), (1, 15, 19), (1, 7, 10)])
def test_one_changed_pixel(raw, result, position):
    array(result / "0", "r+")[position] += 1
    stays_full(result, raw, because="in pixel values")


def test_one_changed_pixel_far_along_a_custom_axis(tmp_path):
    raw = write_image(tmp_path / "raw.zarr", pixels((3, 16, 20)), axes=["angle", "y", "x"])
    result = copy_of(raw, tmp_path / "result.zarr")
    array(result / "0", "r+")[2, 3, 4] += 1
    stays_full(result, raw, because="pixel values")


def test_a_changed_pixel_size(raw, result):
    edit_ngff(
        result,
        lambda m: m["multiscales"][0]["datasets"][0]["coordinateTransformations"][0].update(scale=[1, 2, 2]),
    )
    stays_full(result, raw, because="in pixel size or position")


def test_edited_metadata_comes_back(raw, tmp_path):
    add_label(raw)
    result = copy_of(raw, tmp_path / "result.zarr")
    label = result / "labels/nuclei"
    edit_ngff(result, lambda m: m.update(omero={"channels": [{"color": "00FF00"}]}))
    edit_ngff(result, lambda m: m["multiscales"][0]["axes"][-1].update(unit="nanometer"))
    edit_ngff(result, lambda m: m["multiscales"][0].update(coordinateTransformations=[{"type": "identity"}]))
    edit_ngff(label, lambda m: m["image-label"].update(colors=[], properties=[{"label-value": 1, "area": 3}]))
    array(result / "0", "r+").attrs["note"] = "mine"
    zarrtrail.record(label, "proofreader", "1")
    comes_back(result, raw, while_shallow=lambda: not any(label.iterdir()))


def test_edits_made_while_shallow_survive_a_restore(raw, result):
    normalized(result, raw)
    edit_ngff(result, lambda m: m.update(omero={"name": "later"}))
    zarrtrail.restore(result)
    assert ngff(result).items() >= (ngff(raw) | {"omero": {"name": "later"}}).items()


def test_what_the_source_lacks_stays(raw, result, zarr_format):
    write_array(result / "1", pixels((2, 8, 10), seed=9), zarr_format)
    write_array(result / "2", pixels((2, 4, 5)), zarr_format)
    edit_ngff(result, lambda m: m["multiscales"][0]["datasets"].append({"path": "2"}))
    comes_back(
        result, raw, while_shallow=lambda: [(result / n).exists() for n in "012"] == [False, True, True]
    )


def test_only_wholly_inherited_labels_are_dropped(raw, tmp_path, zarr_format):
    for name in ("same", "changed", "recomputed", "annotated"):
        add_label(raw, name)
    result = copy_of(raw, tmp_path / "result.zarr")
    add_label(result, "changed", seed=1)
    add_label(result, "new")
    write_array(result / "labels/recomputed/1", pixels((8, 10), "uint32", 4), zarr_format)
    (result / "labels/annotated/notes.txt").write_text("mine")

    def on_disk():
        return {path.name for path in (result / "labels").iterdir() if path.is_dir() and any(path.iterdir())}

    outcome = comes_back(
        result, raw, while_shallow=lambda: on_disk() == {"changed", "new", "recomputed", "annotated"}
    )
    assert [outcome.nodes[f"labels/{name}"] for name in ("same", "changed", "new")] == [
        "inherited",
        "changed",
        "new",
    ]


def test_a_rechunked_result_is_restored_in_its_own_layout(raw, result, zarr_format):
    write_array(result / "0", pixels(), zarr_format, chunks=(2, 5, 7), compressors=None)
    comes_back(result, raw, while_shallow=lambda: not (result / "0").exists())


def test_a_lossy_encoding_is_never_redone(tmp_path):
    values = pixels(dtype="float32")
    raw = write_image(tmp_path / "raw.zarr", values)
    result = write_image(tmp_path / "result.zarr", values, filters=[numcodecs.Quantize(1, "f4")])
    stays_full(result, raw, because="could not repeat exactly")


@pytest.mark.parametrize("stray", ["notes.txt", "9.9.9", "c/9/9/9", "deep/er/file", "00.0.0x"])
def test_other_files_in_an_arrays_folder_come_back(raw, result, stray):
    (result / "0" / stray).parent.mkdir(parents=True, exist_ok=True)
    (result / "0" / stray).write_text("mine")
    comes_back(result, raw)
    assert not list(result.glob(".zarrtrail*"))


def test_an_input_is_never_touched(raw, tmp_path):
    (tmp_path / "link.zarr").symlink_to(raw)
    shallow = copy_of(raw, tmp_path / "shallow.zarr")
    normalized(shallow, raw)
    before = files(raw)
    for result, source in [
        (raw, raw),
        (tmp_path / "link.zarr", raw),
        (raw, tmp_path / "link.zarr"),
        (raw, shallow),
    ]:
        assert normalized(result, source).result == "kept-full"
    assert zarrtrail.normalize(tmp_path, snapshot_of(raw)).artifacts
    assert files(raw) == before


def test_a_result_that_holds_its_source_or_lies_in_it(raw, result):
    inner = copy_of(raw, result / "inner.zarr")
    before = files(result)
    outer_snapshot, inner_snapshot = snapshot_of(result), result.with_name("inner.json")
    zarrtrail.snapshot(inner, inner_snapshot)
    stays_full(result, because="overlaps the input", snapshot=inner_snapshot)
    stays_full(inner, because="overlaps the input", snapshot=outer_snapshot)
    assert files(result) == before


@pytest.mark.parametrize("linked", ["0", "chunk"])
@pytest.mark.parametrize("side", ["result", "source"])
def test_symbolic_links_on_either_side(raw, result, linked, side):
    here, there = (result, raw) if side == "result" else (raw, result)
    path = "0" if linked == "0" else first_chunk(here / "0").relative_to(here)
    shutil.rmtree(here / path) if linked == "0" else (here / path).unlink()
    (here / path).symlink_to(there / path)
    before = files(raw)
    if side == "result":
        stays_full(result, raw, because="symbolic link")
    else:  # a link may come to lead elsewhere, so the pool keeps that array
        assert str(result.parent / "zarrtrail/sources") in referring(result, raw).sources
        assert array(zarrtrail.restore(result) / "0")[...].tobytes() == pixels().tobytes()
    assert files(raw) == before


def test_a_hard_linked_copy_gives_the_pool_no_file_of_its_input(raw, tmp_path):
    result = shutil.copytree(raw, tmp_path / "result.zarr", copy_function=os.link)
    before = files(raw)
    zarrtrail.record(result, "tool", "1")
    stays_full(result, raw, because="hard link")
    assert inodes(raw).isdisjoint(inodes(tmp_path / "zarrtrail"))
    assert files(raw) == before


def test_a_reference_cycle(raw, result):
    of_result = snapshot_of(result)
    assert referring(result, raw).result == "normalized"
    stays_full(raw, because="this store itself", snapshot=of_result, stable=result)
    assert zarrtrail.verify(result, deep=True).ok


def test_two_stores_that_take_each_other_as_source_at_once(raw, result, monkeypatch):
    whole, both_have_proved, stage = contents(raw), threading.Barrier(2, timeout=60), apply.stage_removals
    monkeypatch.setattr(
        apply, "stage_removals", lambda *arguments: (both_have_proved.wait(), stage(*arguments))[1]
    )
    threads = [
        threading.Thread(target=zarrtrail.normalize, args=(one, snapshot_of(other)), kwargs={"stable": other})
        for one, other in ((raw, result), (result, raw))
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not (is_shallow(raw) and is_shallow(result))
    assert contents(zarrtrail.restore(raw)) == contents(zarrtrail.restore(result)) == whole


@pytest.mark.parametrize("side", ["result", "source"])
def test_a_write_between_proof_and_drop_is_noticed(raw, result, monkeypatch, side):
    stage = apply.stage_removals

    def write_first(*arguments):
        array((result if side == "result" else raw) / "0", "r+")[0, 0, 0] = 999
        return stage(*arguments)

    monkeypatch.setattr(apply, "stage_removals", write_first)
    assert "changed while it was being checked" in referring(result, raw).reason
    assert array(result / "0")[0, 0, 0] == (999 if side == "result" else pixels()[0, 0, 0])


@pytest.mark.parametrize("path", ["../../raw.zarr/0", "/etc", ".", "1/../.."])
def test_a_metadata_path_that_leaves_its_group(raw, result, path):
    edit_ngff(result, lambda m: m["multiscales"][0]["datasets"][1].update(path=path))
    stays_full(result, raw, because="does not lie below its group")


def test_a_record_that_names_a_path_outside_the_store_is_refused(raw, result):
    normalized(result, raw)
    edit_json(
        result / ".zarrtrail-shallow.json", lambda record: record["documents"].update({"0/../../x": "{}"})
    )
    with pytest.raises(zarrtrail.DataError, match="stays inside"):
        zarrtrail.restore(result)


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_source_damaged_after_the_snapshot(raw, result, damage):
    snapshot = snapshot_of(raw)
    damage(raw / "0")
    stays_full(result, because="raw.zarr", snapshot=snapshot)


@pytest.mark.parametrize("rechunked", [False, True])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_source_damaged_after_normalize(raw, result, damage, rechunked, zarr_format):
    if rechunked:
        write_array(result / "0", pixels(), zarr_format, chunks=(2, 5, 7))
    referring(result, raw)
    before = contents(result)
    damage(raw / "0")
    assert str(result / "0") in zarrtrail.verify(result, deep=True).stores[0].problems[0]
    for output in (None, result.with_name("copy.zarr")):
        with pytest.raises(zarrtrail.RefusedError, match=r"result\.zarr/0: its source"):
            zarrtrail.restore(result, output)
    assert contents(result) == before
    assert os.listdir(result.parent) == ["result.zarr"]


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_an_input_that_is_not_stable_may_be_damaged_afterwards(raw, result, damage):
    whole = contents(result)
    normalized(result, raw)
    damage(raw / "0")
    assert zarrtrail.verify(result, deep=True).ok
    assert contents(zarrtrail.restore(result)) == whole


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_pin_is_refused(raw, result, damage):
    normalized(result, raw)
    shutil.rmtree(raw)
    for chunk in result.parent.glob("zarrtrail/sources/*/**/[0-9]*"):
        chunk.chmod(0o755)
    damage(pins_in(result.parent)[0])
    assert not zarrtrail.verify(result, deep=True).ok
    with pytest.raises(zarrtrail.RefusedError, match=r"or else .*raw.zarr"):
        zarrtrail.restore(result)


def test_the_commands_exit_1_for_a_damaged_source(tmp_path):
    raw = write_image(tmp_path / "raw.zarr")
    referring(result := copy_of(raw, tmp_path / "result.zarr"), raw)
    flip_a_byte_in_secret(raw / "1")
    assert "result.zarr/1" in cli("verify", result, "--deep", status=1).stderr
    assert "result.zarr/1" in cli("restore", result, status=1).stderr


def test_a_copy_of_a_full_store_with_an_earlier_steps_records(raw, result, tmp_path):
    array(result / "0", "r+")[0, 0, 0] += 1
    normalized(result, raw)
    assert comes_back(copy_of(result, tmp_path / "next.zarr"), result).inputs == (str(result),)


def test_a_copy_of_a_shallow_store_gets_records_of_its_own(raw, result, tmp_path):
    referring(result, raw)
    copy = copy_of(result, tmp_path / "deeper/still/next.zarr")
    add_label(copy)
    outcome = normalized(copy, result, stable=raw)
    assert (outcome.nodes, outcome.sources) == ({".": "unchanged", "labels/nuclei": "new"}, (str(raw),))
    shutil.rmtree(result)
    add_label(expected := copy_of(raw, tmp_path / "expected.zarr"))
    assert contents(zarrtrail.restore(copy)) == contents(expected)


def test_pixels_written_into_a_copy_of_a_shallow_store_win(raw, result, zarr_format):
    normalized(result, raw)
    write_image(result, pixels(seed=8), zarr_format=zarr_format, levels=1)
    assert normalized(result, raw).result == "kept-full"
    assert (array(result / "0")[...] == pixels(seed=8)).all()
    assert not (result / "1").exists()


@pytest.mark.parametrize("path", ["0", "labels/nuclei"])
def test_an_empty_node_made_in_place_of_an_omitted_one_never_passes_for_it(raw, tmp_path, zarr_format, path):
    add_label(raw)
    normalized(result := copy_of(raw, tmp_path / "result.zarr"), raw)
    write_array(result / path, pixels() * 0, zarr_format)
    assert "move it away" in zarrtrail.verify(result).stores[0].problems[0]
    with pytest.raises(zarrtrail.RefusedError, match="move it away"):
        zarrtrail.restore(result)
    shutil.rmtree(result / path)
    assert contents(zarrtrail.restore(result)) == contents(raw)


def test_a_renamed_store_a_moved_project_and_a_moved_source(tmp_path):
    raw = write_plate(tmp_path / "project/raw.zarr")
    result = copy_of(raw, tmp_path / "project/results/result.zarr")
    whole = contents(result)
    referring(result, raw)
    project = (tmp_path / "project").rename(tmp_path / "moved")
    result = (project / "results/result.zarr").rename(project / "results/renamed.zarr")
    assert contents(zarrtrail.restore(result, tmp_path / "first.zarr")) == whole
    (tmp_path / "archive").mkdir()
    (project / "raw.zarr/A/1").rename(tmp_path / "archive/well")
    assert "--source" in cli("restore", result, status=1).stderr
    cli("restore", result, "--source", tmp_path / "archive")
    assert contents(result) == whole


@pytest.mark.parametrize("rechunked", [False, True])
def test_a_source_that_later_became_shallow_or_was_then_restored(
    raw, result, tmp_path, rechunked, zarr_format
):
    if rechunked:
        for level, values in (("0", pixels()), ("1", pixels()[:, ::2, ::2])):
            write_array(
                result / level, values * 0, zarr_format, chunks=(2, 5, 7), config={"write_empty_chunks": True}
            )
            array(result / level, "r+")[...] = values
    last = copy_of(result, tmp_path / "last.zarr")
    whole = contents(last, decoded=True)
    referring(last, result)
    referring(result, raw)
    assert contents(zarrtrail.restore(last, tmp_path / "copy.zarr"), decoded=True) == whole
    zarrtrail.restore(result)
    assert contents(zarrtrail.restore(last), decoded=True) == whole


def test_references_skip_a_shallow_input(raw, result, tmp_path):
    add_label(result)
    snapshot, last = snapshot_of(result), copy_of(result, tmp_path / "last.zarr")
    referring(result, raw)
    (outcome,) = zarrtrail.normalize(last, snapshot, stable=raw).artifacts
    assert outcome.sources == (str(raw), str(tmp_path / "zarrtrail/sources"))
    assert not any((last / "labels/nuclei").iterdir())


def test_a_subset_of_wells_with_renamed_fields(tmp_path):
    raw = write_plate(tmp_path / "raw.zarr")
    result = copy_of(raw, tmp_path / "result.zarr")
    shutil.rmtree(result / "B")
    (result / "A/1/0").rename(result / "A/1/renamed")
    edit_ngff(result / "A/1", lambda m: m["well"]["images"][0].update(path="renamed"))
    stays_full(result, raw, because="contract 1 cannot describe it", contract=1)
    assert comes_back(result, raw).contract is None


def test_one_changed_field_keeps_the_plate_full_and_is_named(tmp_path):
    raw = write_plate(tmp_path / "raw.zarr")
    result = copy_of(raw, tmp_path / "result.zarr")
    array(result / "B/2/1/0", "r+")[0, 0, 0] += 1
    stays_full(result, raw, because="image B/2/1 differs")


def test_equal_inputs_are_told_apart_by_name_or_share_a_source(raw, result, tmp_path):
    twin = copy_of(raw, tmp_path / "twin.zarr")
    stays_full(result, raw, twin, because="ambiguous")
    assert referring(copy_of(raw, tmp_path / "out/twin.zarr"), raw, twin).sources == (str(twin),)
    normalized(other := copy_of(raw, tmp_path / "other.zarr"), raw)
    assert referring(result, raw, other).sources == (str(raw),)


@pytest.mark.parametrize("text", [b"", b"null", '{"unit": "µm"}'.encode("latin-1")])
def test_an_unreadable_document_in_an_array_never_makes_a_store_unrestorable(tmp_path, text):
    raw = write_image(tmp_path / "raw.zarr")
    result, earlier = (copy_of(raw, tmp_path / name) for name in ("result.zarr", "earlier.zarr"))
    (result / "0/.zattrs").write_bytes(text)
    outcome = normalized(result, raw)
    assert outcome.result == "kept-full" and "0/.zattrs" in outcome.reason
    # Release 0.1.0 did make such stores shallow.
    normalized(earlier, raw)
    stored = {"0/.zattrs": text.decode(errors="surrogateescape")}
    edit_json(earlier / ".zarrtrail-shallow.json", lambda sidecar: sidecar["documents"].update(stored))
    assert not zarrtrail.verify(earlier).ok
    edit_json(earlier / ".zarrtrail-shallow.json", lambda sidecar: sidecar.update(schema=1))
    assert zarrtrail.verify(earlier, deep=True).ok
    assert (zarrtrail.restore(earlier) / "0/.zattrs").read_bytes() == text


def test_a_store_that_a_link_in_the_folder_leads_into_stays_full(raw, result):
    other = copy_of(raw, result.with_name("other.zarr"))
    result.with_name("view").symlink_to(result / "0")
    result.with_name("latest").symlink_to(other)
    summary = zarrtrail.normalize(result.parent, snapshot_of(raw))
    assert (is_shallow(result), is_shallow(other)) == (False, True)
    assert "view leads into it" in next(a.reason for a in summary.artifacts if a.path == result.name)
