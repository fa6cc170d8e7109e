"""Stores that are valid or common, but unusual: each is taken whole, or refused by name."""

import json
import os
import shutil
import zipfile

import numcodecs
import pytest
import zarr
from zarr import codecs
from zarr.metadata.migrate_v3 import migrate_v2_to_v3
from zarr.storage import LocalStore

import zarrtrail
from stores import (
    add_label,
    array,
    attributes,
    contents,
    copy_of,
    edit_json,
    edit_ngff,
    group,
    normalized,
    pixels,
    write_array,
    write_image,
    write_plate,
)
from zarrtrail.ngff.discovery import discover
from zarrtrail.ngff.edit import Edits
from zarrtrail.ngff.finder import enclosing_store, find_stores
from zarrtrail.ngff.hierarchy import open_hierarchy

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(Consolidated|Both zarr.json|Duplicate name|not recognized)"
)


def goes_and_comes_back(raw, image=".", result=None, while_shallow=lambda result: None):
    result = result or copy_of(raw, raw.with_name("result.zarr"))
    full = contents(result, decoded=False)
    assert normalized(result, raw).result == "normalized"
    assert not (result / image / "0").exists()
    assert (zarrtrail.open(result / image)["0"][...] == pixels()).all()
    while_shallow(result)
    restored = contents(zarrtrail.restore(result))
    assert restored.keys() >= full.keys()
    assert all(restored[name] == full[name] for name in full)
    return result


def test_the_consolidated_copy_without_a_dot_stays_true(tmp_path):
    zarr.consolidate_metadata(LocalStore(raw := write_image(tmp_path / "raw.zarr")))
    (raw / ".zmetadata").rename(raw / "zmetadata")
    result = copy_of(raw, tmp_path / "result.zarr")

    def listed():
        return set(json.loads((result / "zmetadata").read_text())["metadata"])

    before = listed()
    assert normalized(result, raw).result == "normalized"
    assert listed() == {".zattrs", ".zgroup"}
    zarrtrail.restore(result)
    assert listed() == before


def test_images_below_plain_folders(tmp_path):
    group(raw := tmp_path / "raw.zarr", "a", zarr_format=2)
    assert enclosing_store(write_image(raw / "scan/em/volume")) == raw
    goes_and_comes_back(raw, "scan/em/volume")


def test_a_field_of_length_0_stays_as_it_is(tmp_path, zarr_format):
    raw = write_plate(tmp_path / "raw.zarr", ["A/1"], zarr_format=zarr_format, levels=1)
    write_array(raw / "A/1/1/0", pixels((0, 16, 20)), zarr_format)
    goes_and_comes_back(raw, "A/1/0", while_shallow=lambda result: array(result / "A/1/1/0"))
    assert [node.node_path for node in zarrtrail.identity(raw)] == ["A/1/0"]


def test_v2_and_v3_metadata_are_taken_while_they_agree(tmp_path):
    migrate_v2_to_v3(input_store=LocalStore(raw := write_image(tmp_path / "raw.zarr")))

    def agree(result):
        assert json.loads((result / ".zattrs").read_text()) == attributes(result)

    agree(goes_and_comes_back(raw, while_shallow=agree))
    for file, change in (
        (".zattrs", {"note": 1}),
        ("0/.zarray", {"order": "F"}),
        ("0/.zarray", {"fill_value": 3}),
    ):
        kept = (raw / file).read_bytes()
        edit_json(raw / file, lambda document, change=change: document.update(change))
        with pytest.raises(zarrtrail.DataError, match="both Zarr v2 and v3"):
            zarrtrail.identity(raw)
        (raw / file).write_bytes(kept)


def test_a_format_number_as_text(tmp_path):
    raw, result = write_image(tmp_path / "raw.zarr"), write_image(tmp_path / "result.zarr", chunks=(1, 4, 20))
    for file in (".zgroup", "0/.zarray"):
        edit_json(result / file, lambda document: document.update(zarr_format="2"))
    goes_and_comes_back(raw, result=result)


def test_transposes(tmp_path):
    raw = write_image(tmp_path / "raw.zarr", zarr_format=3, filters=[codecs.TransposeCodec(order=(2, 1, 0))])

    def declare(order):
        edit_json(raw / "0/zarr.json", lambda d: d["codecs"][0]["configuration"].update(order=order))

    declare("F")
    assert zarrtrail.diff(goes_and_comes_back(raw), write_image(tmp_path / "plain.zarr")).same
    for order in ("X", [0, 1], [0, 1, 1], None):
        declare(order)
        with pytest.raises(zarrtrail.DataError, match=r"0/zarr\.json.*transpose order"):
            zarrtrail.identity(raw)


@pytest.mark.parametrize("file", ["zarr.json", "0/zarr.json"])
def test_a_field_that_must_be_understood(tmp_path, file):
    raw = write_image(tmp_path / "raw.zarr", zarr_format=3)
    result = copy_of(raw, tmp_path / "result.zarr")
    for value in ({"must_understand": True}, 7):
        edit_json(result / file, lambda document, value=value: document.update(offset=value))
        outcome = normalized(result, raw)
        assert outcome.result == "kept-full" and f"{file} has the field 'offset'" in outcome.reason
    edit_json(result / file, lambda document: document.update(offset={"must_understand": False}))
    assert zarrtrail.diff(raw, result).same


def test_a_copy_has_real_files_where_the_store_has_links(tmp_path):
    raw, published = write_image(tmp_path / "raw.zarr"), tmp_path / "published.zarr"
    published.mkdir()
    for entry in raw.iterdir():
        (published / entry.name).symlink_to(f"../raw.zarr/{entry.name}")
    full = contents(raw)
    for name, target in (("dangling", "nowhere"), ("outer", "..")):
        (published / name).symlink_to(target)
        with pytest.raises(zarrtrail.DataError, match=name):
            zarrtrail.restore(published, tmp_path / "sub/copy.zarr")
        (published / name).unlink()
    (published / "self").symlink_to(published)
    copy = zarrtrail.restore(published, tmp_path / "sub/copy.zarr")
    shutil.rmtree(raw)
    assert os.readlink(copy / "self") == "."
    assert contents(copy) == full


def test_one_scope_is_found_and_edited_without_listing_the_rest(tmp_path, zarr_format, monkeypatch):
    plate = write_plate(tmp_path / "plate.zarr", ["A/1", "A/2", "B/1"], zarr_format=zarr_format, levels=1)
    zarr.consolidate_metadata(LocalStore(plate))
    add_label(plate / "A/1/0", levels=1)
    listed, scandir, label = [], os.scandir, "A/1/0/labels/nuclei"
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(str(path)) or scandir(path))
    store = open_hierarchy(plate)
    for scope, expected in {
        "A/1": [("A/1/0", None), (label, "A/1/0"), ("A/1/1", None)],
        "A/1/0/0": [("A/1/0", None)],
        "A/1/9": [],
        **{scope: [(label, "A/1/0")] for scope in ("A/1/0/labels", label, f"{label}/0")},
    }.items():
        assert [(node.path, node.image) for node in discover(store, scope)] == expected
    edits = Edits(store.tree)
    edits.set_attributes("A/1/1", edits.attributes("A/1/1") | {"note": 1})
    edits.consolidate(scopes=["A/1"])
    monkeypatch.undo()
    assert not [path for path in listed if "/B" in path or "/A/2" in path]
    for path, data in edits.files().items():
        (plate / path).write_bytes(data)
    opened = (zarr.open_group(LocalStore(plate), mode="r", use_consolidated=use) for use in (True, False))
    copy, real = ({name: dict(node.attrs) for name, node in root.members(max_depth=None)} for root in opened)
    assert copy == real


def zipped(store, target, compression=zipfile.ZIP_STORED, top=""):
    with zipfile.ZipFile(target, "w", compression) as archive:
        archive.writestr(f"{top}zarr.json" if (store / "zarr.json").exists() else f"{top}.zgroup", "older")
        for file in store.rglob("*"):
            archive.write(file, top + str(file.relative_to(store)))
        if top:
            archive.writestr(f"__MACOSX/{top}._0", "")
    return target


ENCODINGS = {
    "plain": {},
    "sharded": {"zarr_format": 3, "chunks": (1, 8, 10), "shards": (1, 16, 20)},
    "rare codec": {"filters": [numcodecs.Delta("u2")]},
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("how", [("a.ozx",), ("a.ZIP", zipfile.ZIP_DEFLATED, "raw.zarr/")])
def test_a_zipped_store_is_read_like_a_folder(tmp_path, encoding, how):
    raw = write_image(tmp_path / "raw.zarr", **ENCODINGS[encoding])
    add_label(raw)
    zarrtrail.record(raw, "tool", "1")
    normalized(result := copy_of(raw, tmp_path / "result.zarr"), raw)
    archive = zipped(raw, tmp_path / how[0], *how[1:])
    shutil.make_archive(tmp_path / "other", "zip", raw / "0", "0.0.0" if encoding != "sharded" else "c")
    assert find_stores(tmp_path) == [archive, raw, result]
    assert zarrtrail.identity(archive) == zarrtrail.identity(raw)
    assert zarrtrail.log(archive / "labels/nuclei") == zarrtrail.log(raw / "labels/nuclei")
    assert zarrtrail.diff(archive / "labels/nuclei", raw / "labels/nuclei").same
    assert zarrtrail.diff(zipped(result, tmp_path / "shallow.ozx"), archive).same
    shutil.rmtree(raw)
    assert zarrtrail.diff(result, archive, source=archive).same
    for opened in (zarrtrail.open(archive), zarrtrail.open(result, source=archive)):
        assert (opened["0"][...] == pixels()).all()


def test_a_damaged_zip_is_named(tmp_path):
    raw = write_image(tmp_path / "raw.zarr", compressors=None)
    data = (archive := zipped(raw, tmp_path / "a.ozx")).read_bytes()
    chunk = (raw / "0/0.0.0").read_bytes()
    for damaged, message in (
        (data[:-30], r"a\.ozx cannot be unzipped"),
        (data.replace(chunk, chunk[::-1]), r"a\.ozx/0/0\.0\.0 cannot be unzipped"),
        (data.replace(b"1/0.0.0", b"../0.00") + b"\0", "not a plain path"),
    ):
        archive.write_bytes(damaged)
        with pytest.raises(zarrtrail.DataError, match=message):
            zarrtrail.identity(archive)


def second_position(store):
    write_array(store / "p1", pixels(seed=5))
    scales = {"datasets": [{"path": "p1"}]}
    edit_ngff(store, lambda ngff: ngff["multiscales"].append(ngff["multiscales"][0] | scales))
    return "p1"


def unlisted_label(store):
    add_label(store)
    edit_ngff(store / "labels", lambda ngff: ngff.update(labels=[]))
    return "labels/nuclei"


@pytest.mark.parametrize(
    "add", [second_position, unlisted_label, lambda store: write_image(store / "tiles/t0") and "tiles/t0"]
)
def test_diff_overlooks_no_image(tmp_path, command, add):
    path = add(a := write_image(tmp_path / "a.zarr"))
    b = copy_of(a, tmp_path / "b.zarr")
    assert zarrtrail.diff(a, b).same
    array(b / path if path == "p1" else b / path / "0", "r+")[0] = 777
    assert f" {path}\n           instanceCode" in command("diff", a, b, status=1).stdout


def test_diff_compares_the_scale_that_all_levels_share(raw, result):
    for factor in (1, 2):
        shared = {"coordinateTransformations": [{"type": "scale", "scale": [1, 1, factor]}]}
        edit_ngff(result, lambda ngff, shared=shared: ngff["multiscales"][0].update(shared))
        assert zarrtrail.diff(raw, result).nodes[0].keys == ("coordinateTransformations",) * (factor - 1)
