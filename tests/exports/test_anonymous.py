"""An anonymous export names no input, and can still be checked."""

import pytest

import zarrtrail
from stores import add_label, cli, copy_of, edit_json, write_image, write_plate


@pytest.fixture
def coded(tmp_path):
    raw, store = write_plate(tmp_path / "DONOR-4711.zarr"), tmp_path / "s001.zarr"
    (tmp_path / "DONOR-4711.csv").write_text("sheet")
    options = {
        "software": "recoder",
        "software_version": "1.5",
        "parameters": {"sigma": 2, "who": "DONOR-4711", "doses": {"DONOR-4711": 3}, "sizes": [1, 2]},
        "description": "Made of DONOR-4711.",
        "extra": {"snakemake:wildcards": {"donor": "DONOR-4711"}, "other:note": "DONOR-4711"},
    }
    zarrtrail.run(
        ["cp", "-r", raw, store], [raw, tmp_path / "DONOR-4711.csv"], store, name="recode", **options
    )
    with zarrtrail.step("segment", inputs=[store, raw], outputs=store):
        add_label(store / "A/1/0")
    return store


def naming(folder):
    return [file.name for file in folder.rglob("*") if file.is_file() and b"DONOR" in file.read_bytes()]


@pytest.mark.parametrize("only", [(), "A/1"])
def test_it_keeps_identities_software_and_numbers(coded, tmp_path, only):
    public = zarrtrail.export(coded, tmp_path / "public.zarr", anonymous=True, only=only)
    assert naming(public) == []
    step = zarrtrail.log(public)[0]
    assert step["software"] == {"name": "recoder", "version": "1.5"}
    assert step["parameters"]["sigma"] == 2
    assert step["inputs"][0]["checksum"] == zarrtrail.log(coded)[0]["inputs"][0]["checksum"]
    (verdict,) = zarrtrail.verify(public, deep=True).stores
    assert (verdict.checked, verdict.problems) == (True, ())


def test_another_export_lists_the_names_that_travel_along(coded, tmp_path):
    said = cli("export", coded, "-o", tmp_path / "public.zarr").stderr
    assert "DONOR-4711.zarr" in said and "DONOR-4711.csv" in said and "--anonymous" in said


def test_a_name_in_the_stores_own_metadata_is_pointed_out(coded, tmp_path):
    store = copy_of(coded, tmp_path / "named.zarr")
    edit_json(store / "A/1/0/.zattrs", lambda value: value.update(omero={"name": "DONOR-4711"}))
    assert "A/1/0/.zattrs" in cli("export", store, "-o", tmp_path / "public.zarr", "--anonymous").stderr


def test_one_image_can_be_checked_and_no_key_or_script_names_the_input(tmp_path):
    raw, store = write_image(tmp_path / "DONOR7.zarr"), tmp_path / "a.zarr"
    parameters = {"DONOR7": 0.5, "levels": {"DAPI": 4, "min_size": 2}}
    with zarrtrail.step("copy", inputs=raw, outputs=store, parameters=parameters, software="seg_DONOR7.py"):
        copy_of(raw, store)
    public = zarrtrail.export(store, tmp_path / "public.zarr", anonymous=True)
    assert naming(public) == []
    assert zarrtrail.log(public)[0]["parameters"] == {"key-1": 0.5, "levels": {"key-1": 4, "min_size": 2}}
    (public / "0/0.0.0").unlink()
    assert not zarrtrail.verify(public).ok
