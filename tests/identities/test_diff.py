import json
import shutil

import pytest

import zarrtrail
from stores import (
    add_label,
    array,
    cli,
    copy_of,
    edit_json,
    edit_ngff,
    group,
    normalized,
    pixels,
    referring,
    write_image,
    write_plate,
)


def found(a, b):
    return {(n.a or n.b).node_path: (n.status, *n.keys) for n in zarrtrail.diff(a, b).nodes}


def test_encoding_and_pyramid_do_not_count(raw, tmp_path):
    other = write_image(tmp_path / "other.zarr", zarr_format=3, chunks=(2, 4, 4), levels=1)
    assert "The pixels are the same in 1 image(s)" in cli("diff", raw, other).stdout


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ({"values": pixels(seed=1)}, ["instanceCode"]),
        ({"values": pixels().reshape(2, 20, 16)}, ["shape"]),
        ({"values": pixels().view("int16")}, ["dtype"]),
        ({"axes": "zyx"}, ["axes"]),
    ],
)
def test_the_key_that_differs_is_named(raw, tmp_path, command, options, keys):
    other = write_image(tmp_path / "other.zarr", **options)
    printed = json.loads(command("diff", raw, other, "--json", status=1).stdout)
    assert (printed["same"], printed["nodes"][0]["keys"]) == (False, keys)
    assert f" {keys[0]}: " in command("diff", raw, other, status=1).stdout


def test_a_changed_pixel_size_differs(raw, result):
    def rescale(ngff):
        ngff["multiscales"][0]["datasets"][0]["coordinateTransformations"][0]["scale"][-1] = 9

    edit_ngff(result, rescale)
    assert found(raw, result) == {".": ("different", "coordinateTransformations")}


def test_fields_and_labels_of_plates(tmp_path, command):
    a = write_plate(tmp_path / "a.zarr", levels=1)
    add_label(a / "A/1/0", "nuclei")
    b = copy_of(a, tmp_path / "b.zarr")
    array(b / "B/2/0/0", "r+")[0, 0, 0] = 999
    shutil.rmtree(b / "B/2/1")
    add_label(b / "A/1/0", "nuclei", seed=1)
    add_label(b / "A/1/1", "cells")
    assert command("diff", a, b, status=1).stdout.splitlines()[2:] == [
        "differs    label A/1/0/labels/nuclei",
        "           instanceCode: the pixel values differ",
        "differs    image B/2/0",
        "           instanceCode: the pixel values differ",
        "only in A  image B/2/1",
        "only in B  label A/1/1/labels/cells",
        "The pixels differ: 2 the same, 2 different, 1 only in A, 1 only in B.",
    ]


def test_shallow_stores_and_nodes_in_them(tmp_path, zarr_format):
    raw = write_plate(tmp_path / "raw.zarr", wells=["A/1"], fields=1, zarr_format=zarr_format)
    add_label(raw / "A/1/0")
    result, field = copy_of(raw, tmp_path / "result.zarr"), copy_of(raw / "A/1/0", tmp_path / "field.zarr")
    assert normalized(result, raw).result == "normalized"
    assert zarrtrail.diff(raw, result).same
    assert found(result / "A/1/0", field) == {".": ("same",), "labels/nuclei": ("same",)}
    assert found(field, result) == {".": ("same",), "labels/nuclei": ("same",)}
    assert found(result / "A/1/0/labels/nuclei", field / "labels/nuclei") == {".": ("same",)}


def test_a_shallow_store_is_judged_by_its_source_not_by_its_record(raw, result, tmp_path, command):
    other, intact = write_image(tmp_path / "other.zarr", pixels(seed=1)), copy_of(raw, tmp_path / "kept.zarr")
    referring(result, raw)
    claim = zarrtrail.identity(other)[0].to_dict()
    edit_json(result / ".zarrtrail-shallow.json", lambda r: r["plan"]["nodes"][0].update(identity=claim))
    assert not zarrtrail.diff(other, result).same
    array(raw / "0", "r+")[0, 0, 0] = 999
    done = command("diff", intact, result, status=1)
    assert (done.stdout, "has changed" in done.stderr) == ("", True)
    command("diff", intact, result, "--source", intact)


def test_where_histories_part(raw, tmp_path, command):
    zarrtrail.record(raw, "convert", "1")
    a, b = copy_of(raw, tmp_path / "a.zarr"), copy_of(raw, tmp_path / "b.zarr")
    assert zarrtrail.diff(a, b).histories == ()
    for store, diameter in ((a, 20), (b, 30)):
        add_label(store)
        zarrtrail.record(store, "cellpose", "4", inputs=raw, parameters={"diameter": diameter})
    zarrtrail.record(b, "measure", "2")
    root, label = zarrtrail.diff(a, b).histories
    assert (root.shared, len(root.only_a), len(root.only_b)) == (1, 1, 2)
    assert (label.a, label.shared) == ("labels/nuclei", 0)
    text = command("diff", a, b).stdout
    assert (
        "The histories part after step 1:\n  A  2. cellpose 4\n  B  2. cellpose 4\n  B  3. measure 2" in text
    )
    assert "  diameter: 20 → 30  (in cellpose)\n  the step measure ran only in B" in text


def test_a_broken_history_does_not_hide_the_answer(raw, result, caplog):
    group(result).attrs["provenance:steps"] = "text"
    assert zarrtrail.diff(raw, result).same
    assert "not a list of steps" in caplog.text


def test_bad_input(raw, tmp_path, command):
    group(tmp_path / "plain.zarr", "w")
    assert "does not exist" in command("diff", raw, tmp_path / "absent.ome.tiff", status=2).stderr
    assert "not OME-Zarr" in command("diff", tmp_path / "plain.zarr", raw, status=2).stderr


@pytest.mark.parametrize("name", ["identity", "log", "diff"])
def test_help_has_an_example(command, name):
    assert f"  zarrtrail {name} " in command(name, "--help").stdout.partition("Example")[2]
