import json

import jsonschema
import pytest

import zarrtrail
from stores import (
    SHARED,
    add_label,
    array,
    attributes,
    cli,
    copy_of,
    files,
    group,
    needs_shared,
    normalized,
    steps,
    user_steps,
    write_image,
    write_plate,
)
from zarrtrail.models.provenance import REGISTRATION
from zarrtrail.provenance.jsonable import jsonable

TERM = {"uri": "http://purl.obolibrary.org/obo/OBI_0003918", "label": "image segmentation", "ontology": "obi"}


def record_everything(store, source, folder):
    (folder / "model é.pt").write_bytes(b"weights")
    extra = {"category_terms": [TERM], "software": {"entry_point": "segment"}, "lab:batch": None}
    cli(
        *("record", store, "--software", "cellpose", "--software-version", "4.0", "--name", "segment"),
        *(
            "--input",
            source,
            "--input",
            folder / "model é.pt",
            "--input",
            "https://me:pw@example.org/a b?token=abc",
        ),
        *(
            "--param",
            "diameter=30",
            "--param",
            "release=1.10",
            "--param",
            "channels=[0,1]",
            "--param",
            "x=a=b",
        ),
        *("--category", "Segmentation", "--environment", "docker://cellpose:4", "--extra", json.dumps(extra)),
        *("--started", "2026-01-02T03:04:05+01:00", "--ended", "2026-01-02T03:04:06.5Z"),
    )


def test_the_whole_convention(raw, result, tmp_path):
    record_everything(result, raw, tmp_path)
    (step,) = json.loads(cli("log", result, "--json").stdout)
    assert step["software"] == {"name": "cellpose", "version": "4.0", "entry_point": "segment"}
    assert step["parameters"] == {"diameter": 30, "release": "1.10", "channels": [0, 1], "x": "a=b"}
    assert (step["category_terms"], step["lab:batch"]) == ([TERM], None)
    assert (step["started"], step["ended"]) == ("2026-01-02T03:04:05+01:00", "2026-01-02T03:04:06.500000Z")
    image, model, remote = step["inputs"]
    assert image["id"] == zarrtrail.identity(raw)[0].iscc
    assert model["checksum"].startswith("sha256:9a129038d9a00aed")
    assert remote["uri"] == "https://me:***@example.org/a%20b?token=***"
    assert attributes(result)["zarr_conventions"] == [REGISTRATION]


@needs_shared
def test_every_node_that_we_wrote_fits_the_conventions_schema(raw, result, tmp_path, demo):
    add_label(result)
    record_everything(result, raw, tmp_path)
    zarrtrail.record(result / "labels/nuclei/0", "tool", "1")
    normalized(result, raw)
    schema = json.loads((SHARED / "provenance/schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
    documents = [
        *result.rglob(".zattrs"),
        *result.rglob("zarr.json"),
        *demo.glob("results/*.zarr/**/.zattrs"),
    ]
    written = [path for path in documents if "provenance:steps" in path.read_text()]
    assert len(written) == 3 + 5 + 9 + 17  # ours, then the demo's roots with their fields and labels
    for path in written:
        validator.validate(json.loads(path.read_text()))


def test_a_step_goes_on_the_root_and_on_what_it_made(tmp_path, zarr_format):
    raw = write_plate(tmp_path / "raw.zarr", fields=1, zarr_format=zarr_format)
    add_label(raw / "A/1/0", "old")
    result = copy_of(raw, tmp_path / "result.zarr")
    add_label(result / "A/1/0", "new", seed=1)
    array(result / "B/2/0/0", "r+")[0, 0, 0] += 1
    written = zarrtrail.record(result, "tool", "1", inputs=raw)
    assert written == [".", "A/1/0/labels/new", "B/2/0"]
    assert not steps(result / "A/1/0") and not steps(result / "A/1/0/labels/old")
    assert [read["name"] for read in steps(result / "A/1/0/labels/new")[0]["inputs"]] == ["raw.zarr/A/1/0"]
    before = {path: found for path, found in files(result).items() if path != "."}
    assert zarrtrail.record(result, "tool", "1", inputs=raw) == []
    assert files(result).items() >= before.items()


def test_a_fresh_output_inherits_each_inputs_history_once(raw, result, tmp_path):
    fresh = copy_of(raw, tmp_path / "fresh.zarr")
    zarrtrail.record(result, "tool", "1", name="shared")
    branches = [copy_of(result, tmp_path / f"{name}.zarr") for name in ("left", "right")]
    for branch in branches:
        zarrtrail.record(branch, "tool", "1", name=branch.stem, inputs=result)
    zarrtrail.record(fresh, "tool", "1", name="merge", inputs=branches)
    assert user_steps(fresh) == ["shared", "left", "right", "merge"]


def test_other_tools_steps_and_keys_survive_and_an_old_declaration_is_upgraded(result):
    theirs = {"software": {"name": "theirs", "version": "1"}, "status": "ok", "odd": [None]}
    other = {"uuid": "11111111-1111-1111-1111-111111111111", "name": "license"}
    old = {key: value.replace("0.2.0", "0.1.0") for key, value in REGISTRATION.items()}
    group(result).attrs.update(
        {"zarr_conventions": [old, other, old], "provenance:steps": [theirs, theirs], "k": 1}
    )
    zarrtrail.record(result, "tool", "1")
    assert steps(result)[:2] == [theirs, theirs]
    assert (attributes(result)["zarr_conventions"], attributes(result)["k"]) == ([REGISTRATION, other], 1)


def test_a_check_is_recorded_once_and_a_shallow_store_takes_more_steps(raw, result):
    for _ in range(2):
        normalized(result, raw)
        normalized(result, raw)
        zarrtrail.restore(result)
    normalized(result, raw)
    zarrtrail.record(result, "tool", "1", inputs=raw)
    assert zarrtrail.verify(result, deep=True).ok
    assert [step["software"]["name"] for step in steps(zarrtrail.restore(result))] == ["zarrtrail", "tool"]


def test_no_time_or_job_is_invented(result, monkeypatch):
    zarrtrail.record(result, "tool", "1")
    monkeypatch.setenv("SLURM_JOB_ID", "42")
    zarrtrail.record(result, "tool", "2")
    first, second = steps(result)
    assert not {"started", "ended", "zarrtrail:slurm_job_id"} & first.keys()
    assert second["zarrtrail:slurm_job_id"] == "42"


def test_nothing_is_recorded_through_a_link(raw, result, tmp_path):
    label = add_label(raw)
    (tmp_path / "link.zarr").symlink_to(raw)
    (result / "labels").symlink_to(raw / "labels")
    before = files(raw)
    for path in (tmp_path / "link.zarr", tmp_path / "link.zarr/0", result / "labels/nuclei"):
        with pytest.raises(zarrtrail.RefusedError, match="is a link"):
            zarrtrail.record(path, "tool", "1")
    assert zarrtrail.record(result, "tool", "1", inputs=copy_of(label, tmp_path / "other.zarr")) == ["."]
    assert files(raw) == before


def test_an_embedded_code_is_written_never_trusted_and_flagged_when_stale(raw, result, tmp_path):
    label = add_label(result)
    normalized(result, raw, embed_iscc=True)
    assert attributes(label)["iscc"] == {"iscc": zarrtrail.identity(result)[1].iscc}
    assert "iscc" not in attributes(result)
    zarrtrail.restore(result)
    changed = copy_of(result, tmp_path / "changed.zarr")
    array(changed / "labels/nuclei/0", "r+")[0, 0] += 1
    assert normalized(changed, result).nodes["labels/nuclei"] == "changed"
    assert "stale ISCC" in zarrtrail.verify(changed, deep=True).stores[0].problems[0]


def test_text_that_no_encoding_can_hold_is_recorded_as_valid_text():
    assert jsonable(["é", "caf\udce9", "\ud800", b"\xff"]) == ["é", "caf\\xe9", "\ufffd", "\\xff"]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("p.yaml", b"rate: 0.001\r\nmodel: {name: caf\xc3\xa9}\r\nsize: 1\r\n"),
        ("p.yaml", "rate: 0.001\nmodel: {name: café}\n".encode("utf-16")),
        ("p.json", '{"rate": 1e-3,\t"model": {"name": "café"}}'.encode("utf-8-sig")),
    ],
)
def test_parameters_come_from_a_file_and_the_options_win(tmp_path, command, name, data):
    (file := tmp_path / name).write_bytes(data)
    store = write_image(tmp_path / "a.zarr", levels=1)
    command(
        "record", store, "--software=s", "--software-version=1", "--params-file", file, "--param", "size=2"
    )
    assert steps(store)[0]["parameters"] == {"rate": 0.001, "model": {"name": "café"}, "size": 2}


@pytest.mark.parametrize(
    "data", [None, b"", b"- 1", b"a: [", b"a: caf\xe9", b"a: &a [*a, *a]", b"a: !!python/name:id"]
)
def test_a_bad_parameters_file_is_named(tmp_path, data):
    file, store = tmp_path / "p.yaml", write_image(tmp_path / "a.zarr", levels=1)
    if data is not None:
        file.write_bytes(data)
    with pytest.raises(zarrtrail.InputError, match=r"p\.yaml"):
        zarrtrail.record(store, "s", "1", params_file=file)
    assert not steps(store)
