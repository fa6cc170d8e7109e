"""`find` lists what came from a file, a store, a step, a package or a parameter."""

import json
import shutil

import pytest

import zarrtrail
from provenance.lab import analyse
from stores import copy_of, write_image, write_plate

OF_A = ["a-mean.txt", "a.csv", "a.zarr"]


@pytest.fixture
def results(tmp_path):
    analyse(tmp_path, "a", sigma=1, version="1.2.0")
    return analyse(tmp_path, "b", sigma=3, version="1.3.0", seed=1)


def found(results, **question):
    return [path.name for path in zarrtrail.find(results, **question)]


def test_by_step_software_and_parameter_without_reading_a_pixel(results):
    for store in results.glob("*.zarr"):
        shutil.rmtree(store / "0")
    assert found(results, software="smoother==1.2.0") == found(results, parameters={"sigma": 1}) == OF_A
    assert found(results, software="Smoother==1.*") == found(results, step="smooth") != OF_A
    assert found(results, step="count") == ["a-mean.txt", "b-mean.txt"]
    assert found(results, software="smoother==1.2") == found(results, parameters={"sigma": 2}) == []


def test_one_step_must_fit_the_whole_question(results):
    assert found(results, step="smooth", parameters={"sigma": 1}) == OF_A
    assert found(results, step="measure", parameters={"sigma": 1}) == []


def test_an_origin_is_known_by_its_content(results, tmp_path):
    renamed = (tmp_path / "raw/a.zarr").rename(tmp_path / "renamed.zarr")
    assert found(results, origin=renamed) == OF_A
    assert found(results, origin=shutil.copy(results / "a.csv", tmp_path / "copy.csv")) == ["a-mean.txt"]
    assert found(results, origin=results / "a.zarr") == ["a-mean.txt", "a.csv"]


def test_other_content_at_the_same_path_is_not_the_origin(results, tmp_path, caplog):
    shutil.rmtree(tmp_path / "raw/a.zarr")
    assert found(results, origin=tmp_path / "raw/a.zarr") == OF_A  # nothing but the path is left
    other = write_image(
        tmp_path / "raw/a.zarr", levels=1, values=zarrtrail.open(results / "b.zarr")["1"][...]
    )
    assert found(results, origin=other) == []
    assert "when it had other content" in caplog.text


def test_the_fortieth_raw_file_and_one_well(tmp_path):
    scans = [tmp_path / f"w{number}.tif" for number in range(41)]
    for scan in scans:
        scan.write_text(scan.name)
    plate, copy = tmp_path / "results/plate.zarr", tmp_path / "results/copy.zarr"
    with zarrtrail.step("convert", inputs=scans[:40], outputs=plate):
        write_plate(plate, fields=5)
    with zarrtrail.step("copy", inputs=plate, outputs=copy):
        copy_of(plate, copy)
    assert [read.get("zarrtrail:count") for read in zarrtrail.log(plate)[0]["inputs"]].count(40) == 1
    assert found(plate.parent, origin=scans[39]) == ["copy.zarr", "plate.zarr"]
    assert found(plate.parent, origin=scans[40]) == []
    assert "copy.zarr" in found(plate.parent, origin=plate / "A/1")


def test_a_moved_project(results, tmp_path):
    moved = results.rename(tmp_path / "elsewhere")
    assert found(moved, origin=tmp_path / "raw/a.zarr") == OF_A


def test_a_damaged_store_is_named_and_the_others_are_searched(results, caplog):
    (results / "b.zarr/.zattrs").write_text("{")
    assert "a.zarr" in found(results, step="smooth")
    assert "b.zarr was not searched" in caplog.text


def test_the_command(results, command, tmp_path):
    expected = [str(results / name) for name in OF_A]
    assert command("find", results, "--param", "sigma=1").stdout.splitlines() == expected
    assert (
        json.loads(command("find", results, "--from", tmp_path / "raw/a.zarr", "--json").stdout) == expected
    )
    assert "say what to look for" in command("find", results, status=2).stderr
    assert "does not exist" in command("find", tmp_path / "nothing", "--step", "a", status=2).stderr
    assert "zarrtrail find" in command("status", results, "--source", tmp_path / "raw/a.zarr").output
