import json
import shutil
import subprocess
import zipfile
from importlib.resources import files as resources

import jsonschema
import numpy as np
import pytest
import zarr

import zarrtrail
from stores import (
    SHARED,
    add_label,
    array,
    attributes,
    contents,
    copy_of,
    edit_json,
    files,
    needs_shared,
    ngff,
    normalized,
    referring,
    steps,
    tool,
    write_image,
    write_plate,
)
from zarrtrail import export
from zarrtrail.exports.paths import Relocation

CRATE = "ro-crate-metadata.json"
LICENSE = "https://creativecommons.org/licenses/by/4.0/"

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:Object at")


def recorded(store):
    (verdict,) = zarrtrail.verify(store, recorded=True).stores
    return list(verdict.problems), list(verdict.notes)


def segmented(folder, zarr_format, **plate):
    """A shallow result in a project whose path has a space, with raw data outside it."""
    project = folder / "my project"
    (project / ".snakemake").mkdir(parents=True)
    (model := project / "model é.pt").write_bytes(b"weights")
    path = folder / "far away/raw.zarr"
    raw = (write_plate if plate else write_image)(path, zarr_format=zarr_format, levels=1, **plate)
    result = copy_of(raw, project / "results/seg.zarr")
    add_label(result / "A/1/0" if plate else result)
    zarr.consolidate_metadata(result)
    (result / ".snakemake_timestamp").touch()
    zarrtrail.record(
        result,
        "cellpose",
        "4",
        name="segment",
        inputs=[raw, model],
        parameters={"model": str(model), "diameter": 30},
        started="2026-01-02T03:04:05Z",
        extra={"zarrtrail:command": f"/opt/env/bin/python seg.py --out={result} '{raw}' 2>/dev/null"},
    )
    full = contents(result)
    assert referring(result, raw).result == "normalized"
    return raw, result, full


def test_a_folder_holds_the_data_and_the_history_but_nothing_of_this_machine(tmp_path, zarr_format, command):
    raw, result, full = segmented(tmp_path, zarr_format)
    before = files(result)
    command("export", result, "-o", out := tmp_path / "out/copy.zarr")
    assert files(result) == before
    shutil.rmtree(raw)
    assert [path.name for path in out.parent.iterdir()] == ["copy.zarr"]
    assert {path for path in full if not (out / path).exists()} <= {".snakemake_timestamp"}
    for path in filter(lambda path: path.is_file(), out.rglob("*")):
        assert not path.name.startswith((".zarrtrail", ".biomero", ".snakemake"))
        for private in (tmp_path.name, "my project", "my%20project", "far away", "file:", "/opt"):
            assert private.encode() not in path.read_bytes(), path
    step = steps(out)[0]
    assert step["zarrtrail:command"] == "python seg.py --out=results/seg.zarr 'raw.zarr' 2>/dev/null"
    assert step["parameters"] == {"model": "model é.pt", "diameter": 30}
    assert [read["zarrtrail:location"] for read in step["inputs"]] == ["raw.zarr", "model é.pt"]
    assert zarrtrail.log(out, methods=True) == zarrtrail.log(result, methods=True)
    assert "pixel check" in command("log", out).stdout
    assert recorded(out) == ([], [])
    consolidated = zarr.open_group(out, mode="r", use_consolidated=True)
    assert consolidated["labels/nuclei"].attrs.asdict() == attributes(out / "labels/nuclei")
    assert consolidated["0"][:].any()


def test_an_ozx_is_laid_out_as_rfc_9_asks_and_other_readers_open_it(tmp_path):
    import ngff_zarr
    from bioio import BioImage
    from bioio_ome_zarr import Reader

    raw, result, _ = segmented(tmp_path, 3)
    out = export(result, tmp_path / "seg.ozx")
    with zipfile.ZipFile(out) as archive:
        members, comment = archive.infolist(), json.loads(archive.comment)
        assert archive.testzip() is None
    assert comment == {"ome": {"version": "0.5", "zipFile": {"centralDirectory": {"jsonFirst": True}}}}
    documents = [member.filename for member in members if member.filename.endswith("zarr.json")]
    assert [member.filename for member in members[: len(documents)]] == documents
    assert documents == sorted(documents, key=lambda name: name.count("/"))
    assert {(member.compress_type, member.extract_version) for member in members} == {
        (zipfile.ZIP_STORED, 45)
    }
    assert recorded(out) == ([], [])
    again = export(out, tmp_path / "again.zarr")
    assert steps(again) == zarrtrail.log(out)
    values = array(raw / "0")[:]
    assert np.array_equal(ngff_zarr.from_ngff_zarr(str(out)).images[0].data.compute(), values)
    assert np.array_equal(BioImage(out, reader=Reader).data.squeeze(), values)


def test_a_zip_takes_zarr_v2(tmp_path):
    raw, result, _ = segmented(tmp_path, 2)
    with pytest.raises(zarrtrail.InputError, match=r"export it as a \.zip"):
        export(result, tmp_path / "seg.ozx")
    with zarr.storage.ZipStore(export(result, tmp_path / "seg.zip")) as store:
        assert np.array_equal(zarr.open_group(store, mode="r")["0"][:], array(raw / "0")[:])
    assert recorded(tmp_path / "seg.zip") == ([], [])


def test_some_wells_make_a_valid_plate_whatever_became_of_the_others(tmp_path, zarr_format):
    raw, result, _ = segmented(tmp_path, zarr_format, wells=("A/1", "A/2", "B/2"), fields=3)
    shutil.rmtree(raw / "A/2/1/0")
    for name in ("whole.zarr", "whole.zip"):
        with pytest.raises(zarrtrail.RefusedError):
            export(result, tmp_path / "out" / name)
    assert not list((tmp_path / "out").iterdir())
    only = ["A/1/", "B/2/2"]
    exported = export(result, tmp_path / "exported.zarr", only=only)
    restored = zarrtrail.restore(result, tmp_path / "restored.zarr", only=only)
    for out in (exported, restored):
        assert [well["path"] for well in ngff(out)["plate"]["wells"]] == ["A/1", "B/2"]
        assert [image["path"] for image in ngff(out / "B/2")["well"]["images"]] == ["2"]
        assert [found.node_path for found in zarrtrail.identity(out)][-2:] == ["A/1/2", "B/2/2"]
        consolidated = zarr.open_group(out, mode="r", use_consolidated=True)
        assert (list(consolidated["A"]), list(consolidated["B/2"])) == (["1"], ["2"])
        assert np.array_equal(consolidated["B/2/2/0"][:], array(raw / "B/2/2/0")[:])
        assert recorded(out) == ([], [])
    assert steps(restored) == steps(result)
    assert contents(restored / "B/2/2") == contents(raw / "B/2/2")
    array(exported / "B/2/2/0", "r+")[0, 0, 0] += 1
    assert "B/2/2 has other pixels" in recorded(exported)[0][0]


def test_a_label_comes_with_its_image_alone(raw, tmp_path):
    add_label(raw), add_label(raw, "cells")
    out = export(raw, tmp_path / "out.zarr", only="labels/cells")
    assert [found.node_path for found in zarrtrail.identity(out)] == [".", "labels/cells"]
    assert ngff(out / "labels")["labels"] == ["cells"]


def test_bad_arguments_write_nothing(tmp_path, command):
    raw = write_image(tmp_path / "raw.zarr")
    (tmp_path / "taken.zip").write_text("mine")
    before = files(raw)
    for node in ("absent", "../raw.zarr", "/", "0", "", ".zattrs"):
        command("export", raw, "-o", tmp_path / "out.zarr", "--only", node, status=2)
    assert "exists already" in command("export", raw, "-o", tmp_path / "taken.zip", status=2).stderr
    assert "lies in the store" in command("export", raw, "-o", raw / "new/out.zip", status=1).stderr
    assert files(raw) == before
    (raw / "0/9.9.9").symlink_to("nowhere")
    assert "dangling link" in command("export", raw, "-o", tmp_path / "out.zip", status=1).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["raw.zarr", "taken.zip"]


def test_what_a_killed_export_left_is_cleared(raw, tmp_path):
    (tmp_path / ".out.zarr.zarrtrail-partial-0123abcd/0").mkdir(parents=True)
    export(raw, tmp_path / "out.zarr")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.zarr", "raw.zarr"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("/home/Ann Lee/models/nuclei v2.pt", "nuclei v2.pt"),
        ("cd /p && run /p/a/b.csv,/data/x.zarr/A/1 >/p/log", "cd . && run a/b.csv,x.zarr/A/1 >log"),
        ("tool -i/data/in.tif -v /data/raw:/mnt ~/m.pt", "tool -iin.tif -v raw:mnt m.pt"),
        (r"tool /data/my\ files/a.tif C:\Users\ann\b.czi", "tool a.tif b.czi"),
        ('load("/data/my files/a.tif") file:///data/a%20b/c.tif', 'load("a.tif") c.tif'),
        ("/prefix/other.txt", "other.txt"),
        ("a/b ./c ../d {x}/y $(pwd)/z 1 / 2 s/a/b/ https://example.org/a/b s3://b/k", None),
    ],
)
def test_paths_become_relative_or_bare(given, expected):
    assert Relocation(["/p"], []).text(given) == (expected or given)


@needs_shared
def test_the_exported_steps_fit_the_conventions_schema(tmp_path):
    _, result, _ = segmented(tmp_path, 2, fields=5)
    zarrtrail.record(later := export(result, tmp_path / "later.zarr"), "tool", "1", inputs=result)
    out = export(later, tmp_path / "out.zarr")
    schema = json.loads((SHARED / "provenance/schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
    for node in (later, out, out / "A/1/0/labels/nuclei"):
        validator.validate(attributes(node))


def test_a_moved_project_keeps_its_relative_paths(tmp_path):
    _, result, _ = segmented(tmp_path, 2)
    zarrtrail.restore(result)
    moved = (tmp_path / "my project").rename(tmp_path / "moved")
    out = export(moved / "results/seg.zarr", tmp_path / "out.zarr")
    assert "--out=results/seg.zarr " in steps(out)[0]["zarrtrail:command"]


@pytest.mark.parametrize("stated", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_crate_passes_the_validator(tmp_path, stated):
    _, result, _ = segmented(tmp_path, 3)
    options = {"license": LICENSE, "authors": ["Test Author"]} if stated else {}
    out = export(result, tmp_path / "out.zarr", **options)
    crate = json.loads((out / CRATE).read_text())
    entities = {entity["@id"]: entity for entity in crate["@graph"]}
    root, action = entities["./"], entities["#step-1"]
    assert root["license"] == ({"@id": LICENSE} if stated else "No licence is stated.")
    assert [entities[author["@id"]]["name"] for author in root.get("author", [])] == options.get(
        "authors", []
    )
    assert (root["mentions"], action["result"][0]) == ([{"@id": "#step-1"}], {"@id": "./"})
    assert entities[action["instrument"]["@id"]]["softwareVersion"] == "4"
    assert {entities[read["@id"]]["name"] for read in action["object"]} == {
        "raw.zarr",
        "model é.pt",
        "model",
        "diameter",
    }
    # The validator cannot fetch the context offline.
    crate["@context"] = json.loads((resources("rocrate") / "data/ro-crate.jsonld").read_text())["@context"]
    (out / CRATE).write_text(json.dumps(crate))
    arguments = ["--offline", "--cache-path", tmp_path / "cache", "-p", "process-run-crate", "-f", "json"]
    verdict = tmp_path / "verdict.json"
    validator = [tool("rocrate/bin/rocrate-validator"), "-y", "validate", *arguments, "-o", verdict, out]
    done = subprocess.run(validator, capture_output=True, text=True)
    assert verdict.exists(), done.stdout + done.stderr
    assert (json.loads(verdict.read_text())["issues"], done.returncode) == ([], 0)


def test_the_whole_config_in_a_step_of_an_earlier_release_stays_behind(tmp_path):
    store = write_image(tmp_path / "a.zarr", levels=1)
    config = {"donors": {"s1": "DONOR-1"}, "omero": {"pass": "Hunter2Hunter2"}}
    zarrtrail.record(store, "old", "1", extra={"zarrtrail:command": "login -w Hunter2Hunter2"})
    zarrtrail.record(store, "new", "1", extra={"zarrtrail:config": {"size": 3}, "zarrtrail:format": 2})
    earlier = {"software": {"name": "snakemake", "version": "9"}, "zarrtrail:config": config}
    edit_json(store / ".zattrs", lambda value: value["provenance:steps"].insert(0, earlier))
    whole, command, named = steps(export(store, tmp_path / "out.zarr"))
    assert whole == {"software": earlier["software"], "zarrtrail:left_out": ["zarrtrail:config"]}
    assert command["zarrtrail:command"] == "login -w ***"
    assert named["zarrtrail:config"] == {"size": 3}


@pytest.mark.parametrize("words", [["restore"], ["restore", "--only", "labels/nuclei"], ["export"]])
def test_every_copy_refuses_the_same_destinations(raw, result, tmp_path, command, words):
    add_label(result)
    normalized(result, raw)
    pool = result.parent / "zarrtrail/sources"
    for inside in (result / "copy.zarr", raw / "new/copy.zarr", pool / "copy.zarr"):
        assert "choose a path outside" in command(*words, result, "-o", inside, status=1).stderr
    for taken in (tmp_path, "/", raw):
        assert "exists already" in command(*words, result, "-o", taken, status=2).stderr
