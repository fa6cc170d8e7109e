"""Our walker against iscc-bio, and the rules of PixelIdentity."""

import json

import numpy as np
import pytest

import zarrtrail
from stores import add_label, cli, edit_ngff, pixels, write_image, write_plate

DTYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float32", "float64"]


def codes(store, **options):
    (found,) = zarrtrail.identity(store, **options)
    return found.iscc, found.data_code, found.instance_code


def oracle(store):
    from iscc_bio.api import biocode

    (part,) = biocode(store, source_type="bioio")["parts"]
    return part["iscc_code"], *part["units"]


@pytest.mark.xdist_group("iscc-bio")
@pytest.mark.parametrize("dtype", DTYPES)
def test_all_three_codes_equal_iscc_bios(tmp_path, dtype, zarr_format):
    values = (np.random.default_rng(1).random((2, 3, 3, 33, 41)) * 120).astype(dtype)
    store = write_image(tmp_path / "a.zarr", values, zarr_format=zarr_format, chunks=(2, 2, 2, 16, 32))
    assert codes(store) == oracle(store)


@pytest.mark.xdist_group("iscc-bio")
@pytest.mark.parametrize("chunks", [(1, 1, 300, 300), (2, 3, 256, 256), (1, 5, 700, 900)])
def test_threads_and_the_memory_budget_do_not_change_the_codes(tmp_path, monkeypatch, chunks):
    store = write_image(tmp_path / "a.zarr", pixels((2, 5, 700, 900)), chunks=chunks, levels=1)
    expected = oracle(store)
    monkeypatch.setattr("zarrtrail.identities.codes._WORTH_A_THREAD", 0)
    for budget, threads in [("768", 1), ("768", 3), ("1", 1), ("3", 2)]:
        monkeypatch.setenv("ZARRTRAIL_MEMORY_MIB", budget)
        assert codes(store, threads=threads) == expected


@pytest.mark.parametrize(
    ("axes", "order"),
    [
        ("TCZYX", (0, 1, 2, 3, 4)),
        ("cztyx", (1, 2, 0, 3, 4)),
        ("xytzc", (4, 3, 0, 2, 1)),
        (
            [
                {"name": n, "type": t}
                for n, t in zip("abdef", ["time", "channel", *["space"] * 3], strict=True)
            ],
            (0, 1, 2, 3, 4),
        ),
        ([{"name": n} for n in ("Time", "channel", "z", "row", "column")], (0, 1, 2, 3, 4)),
    ],
)
def test_axes_map_by_name_in_any_case_else_by_type_and_position(tmp_path, axes, order):
    values = pixels((2, 3, 4, 6, 8))
    plain = write_image(tmp_path / "plain.zarr", values)
    assert codes(write_image(tmp_path / "other.zarr", values.transpose(order), axes=axes)) == codes(plain)


def test_a_custom_axis_is_hashed_whole_and_outermost(tmp_path):
    values = pixels((2, 3, 6, 8))
    custom = write_image(tmp_path / "custom.zarr", values, axes=["z", "angle", "y", "x"])
    stacked = write_image(tmp_path / "stack.zarr", values.transpose(1, 0, 2, 3).reshape(6, 6, 8), axes="zyx")
    assert codes(custom) == codes(stacked)
    assert "angle" in zarrtrail.identity(custom)[0].imagewalk_revision


def test_a_plate_lists_its_fields_and_labels_with_exactly_the_specified_fields(tmp_path, zarr_format):
    plate = write_plate(tmp_path / "plate.zarr", fields=1, zarr_format=zarr_format)
    add_label(plate / "A/1/0")
    found = json.loads(cli("identity", plate, "--json").stdout)
    assert [(node["nodePath"], node["role"]) for node in found] == [
        ("A/1/0", "image"),
        ("A/1/0/labels/nuclei", "label"),
        ("B/2/0", "image"),
    ]
    assert " ".join(found[0]) == (
        "schema method iscc dataCode instanceCode toolVersion imagewalkRevision nodePath role shape dtype "
        "axes coordinateTransformations"
    )
    assert found[0]["coordinateTransformations"] == [{"type": "scale", "scale": [1.0, 0.5, 0.5]}]


def test_equality_uses_exactly_six_keys(raw):
    (base,) = zarrtrail.identity(raw)
    changes = {
        "iscc": "ISCC:A",
        "dataCode": "ISCC:A",
        "toolVersion": "9",
        "imagewalkRevision": "other",
        "nodePath": "B/1/0",
        "instanceCode": "ISCC:A",
        "role": "label",
        "shape": [1, 2, 3],
        "dtype": "int16",
        "axes": ["z", "y", "x"],
        "coordinateTransformations": [],
    }
    others = {
        key: zarrtrail.PixelIdentity.from_dict(base.to_dict() | {key: new}) for key, new in changes.items()
    }
    assert [key for key, other in others.items() if not other.matches(base)] == list(changes)[5:]
    edit_ngff(
        raw,
        lambda m: m["multiscales"][0]["datasets"][0]["coordinateTransformations"][0].update(
            scale=[1, 0.5, 0.5]
        ),
    )
    assert zarrtrail.identity(raw)[0].matches(base)
