import hashlib
import json
import sys

import numpy as np
import pytest
import tifffile

import zarrtrail
from stores import add_label, group, is_shallow, normalized, pixels, steps, write_image, write_plate

pytestmark = [
    pytest.mark.xdist_group("iscc-bio"),  # one worker pays for the import
    pytest.mark.filterwarnings("ignore::DeprecationWarning:bioio_ome_tiff"),
]


def write_tiff(path, *scenes, axes="CYX", **metadata):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for values in scenes or [pixels()]:
            photometric = "rgb" if "S" in axes else "minisblack"
            tiff.write(values, photometric=photometric, metadata={"axes": axes, **metadata})
    return path


@pytest.fixture
def scan(tmp_path):
    return write_tiff(tmp_path / "scan.ome.tiff", PhysicalSizeX=0.25, PhysicalSizeY=0.5)


def codes(identities):
    return [(found.node_path, found.iscc, found.data_code, found.instance_code) for found in identities]


def test_a_files_identity_is_the_one_that_iscc_bio_gives(scan, command):
    from iscc_bio.api import biocode

    (found,) = json.loads(command("identity", scan, "--json").stdout)
    (expected,) = biocode(scan)["parts"]
    assert [found["iscc"], found["dataCode"], found["instanceCode"]] == [
        expected["iscc_code"],
        *expected["units"],
    ]
    assert (found["shape"], found["dtype"], found["nodePath"]) == ([1, 2, 1, 16, 20], "uint16", ".")
    assert found["coordinateTransformations"] == [{"type": "scale", "scale": [1, 1, 1, 0.5, 0.25]}]


@pytest.mark.parametrize(
    ("shape", "in_file", "in_store", "convert"),
    [
        ((2, 16, 20), "CYX", "cyx", lambda v: v),
        ((16, 3), "YX", "tczyx", lambda v: v[None, None, None]),
        ((2, 3, 2, 6, 5), "TZCYX", "tczyx", lambda v: v.transpose(0, 2, 1, 3, 4)),
        ((2, 6, 5, 3), "ZYXS", "czyx", lambda v: v.transpose(3, 0, 1, 2)),
    ],
)
def test_a_conversion_is_proved_down_to_the_last_pixel(tmp_path, command, shape, in_file, in_store, convert):
    values = pixels(shape, "uint8")
    scan = write_tiff(tmp_path / "scan.ome.tif", values, axes=in_file)
    store = write_image(tmp_path / "scan.ome.zarr", convert(values), axes=in_store, levels=1)
    assert "The pixels are the same" in command("diff", scan, store).stdout
    values.flat[-1] += 1
    write_image(store, convert(values), axes=in_store, levels=1)
    assert [pair.keys for pair in zarrtrail.diff(store, scan).nodes] == [("instanceCode",)]


def test_the_red_samples_alone_are_not_the_image(tmp_path):
    values = pixels((6, 5, 3), "uint8")
    scan = write_tiff(tmp_path / "rgb.ome.tiff", values, axes="YXS")
    assert not zarrtrail.diff(scan, write_image(tmp_path / "red.zarr", values[..., 0])).same
    assert zarrtrail.identity(scan)[0].imagewalk_revision.endswith("+samples-as-channels")


@pytest.mark.parametrize(("axes", "status"), [("HYX", 1), ("TZHYX", 2)], ids=["read whole", "refused"])
def test_an_axis_that_ome_folds_into_another_is_never_cut_to_index_0(tmp_path, command, axes, status):
    values = pixels((2, 2, 3, 6, 5)[-len(axes) :])
    scan = write_tiff(tmp_path / "lifetime.ome.tiff", values, axes=axes)
    first = write_image(tmp_path / "first.zarr", values[..., 0, :, :], axes=axes.replace("H", "").lower())
    assert "lifetime.ome.tiff" in command("diff", scan, first, status=status).output


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"axes": "zyx"}, "shape"),
        ({"axes": "qyx"}, "shape"),
        ({"values": pixels().reshape(2, 20, 16)}, "shape"),
        ({"values": pixels().view("int16")}, "dtype"),
    ],
)
def test_the_same_bytes_with_another_meaning_differ(scan, tmp_path, options, key):
    (pair,) = zarrtrail.diff(scan, write_image(tmp_path / "other.zarr", **options)).nodes
    assert pair.keys == (key,)


def test_scenes_pair_with_series_in_any_order(tmp_path):
    scenes = [pixels(seed=seed) for seed in range(3)]
    scan, store = write_tiff(tmp_path / "scan.ome.tiff", *scenes), tmp_path / "series.zarr"
    group(store, "w", zarr_format=2).attrs["bioformats2raw.layout"] = 3
    write_image(store / "0", scenes[1]), write_image(store / "1", scenes[0])
    pairs = [(p.a.node_path, p.b and p.b.node_path, p.status) for p in zarrtrail.diff(scan, store).nodes]
    assert pairs == [("0", "1", "same"), ("1", "0", "same"), ("2", None, "only-a")]
    write_image(store / "2", scenes[2])
    assert zarrtrail.diff(scan, store).same
    zarrtrail.record(store, "convert", "1", inputs=scan)
    (reference,) = steps(store)[0]["inputs"]
    assert "id" not in reference
    assert reference["zarrtrail:scenes"] == [scene.iscc for scene in zarrtrail.identity(scan)]


def test_a_file_equals_a_shallow_store(scan, raw, result):
    assert normalized(result, raw).result == "normalized"
    assert zarrtrail.diff(scan, result).same


def test_a_file_gets_its_identity_in_the_history_and_is_never_a_source(scan, raw, tmp_path):
    converted = tmp_path / "converted.zarr"
    zarrtrail.run(command=["cp", "-r", str(raw), str(converted)], inputs=[scan], outputs=[converted])
    (reference,) = steps(converted)[0]["inputs"]
    assert reference["id"] == zarrtrail.identity(converted)[0].iscc
    assert reference["checksum"] == "sha256:" + hashlib.sha256(scan.read_bytes()).hexdigest()
    assert not is_shallow(converted)


def test_a_missing_reader_is_named_and_never_fails_a_step(scan, raw, command, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "bioio_ome_tiff", None)
    assert "zarrtrail[ome-tiff]" in command("identity", scan, status=2).stderr
    assert "zarrtrail[ome-tiff]" in command("diff", raw, scan, status=2).stderr
    zarrtrail.record(raw, "convert", "1", inputs=scan)
    assert steps(raw)[0]["inputs"][0].keys() == {"uri", "name", "checksum"}
    assert "zarrtrail[ome-tiff]" in caplog.text


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_file_is_not_blamed_on_the_reader(scan, tmp_path, command, kept):
    scan.write_bytes(scan.read_bytes()[: int(kept * scan.stat().st_size)])
    assert "cannot read" in command("identity", scan, status=2).stderr
    store = write_image(tmp_path / "converted.zarr")
    zarrtrail.record(store, "convert", "1", inputs=scan)
    assert "id" not in steps(store)[0]["inputs"][0]


def test_both_engines_agree_on_an_image(tmp_path, zarr_format, command):
    image = write_image(tmp_path / "no-suffix", pixels((2, 3, 2, 6, 5)), zarr_format=zarr_format)
    add_label(image)
    assert codes(zarrtrail.identity(image, engine="iscc-bio")) == codes(zarrtrail.identity(image))
    printed = json.loads(command("identity", image, "--engine", "iscc-bio", "--json").stdout)
    assert [found["imagewalkRevision"].partition("/")[0] for found in printed] == ["iscc-bio"] * 2


def test_both_engines_agree_on_a_plate(tmp_path, zarr_format):
    plate = write_plate(tmp_path / "plate.zarr", zarr_format=zarr_format, levels=1)
    assert codes(zarrtrail.identity(plate, engine="iscc-bio")) == codes(zarrtrail.identity(plate))


def test_the_iscc_bio_engine_refuses_what_it_would_misread(raw, result, tmp_path, command):
    normalized(result, raw)
    assert "--engine native" in command("identity", result, "--engine", "iscc-bio", status=1).stderr
    for first in ("q", {"name": "wavelength", "type": "channel"}):
        odd = write_image(tmp_path / "odd.zarr", np.ones((2, 4, 4), "uint8"), axes=[first, "y", "x"])
        assert "only index 0" in command("identity", odd, "--engine", "iscc-bio", status=2).stderr
