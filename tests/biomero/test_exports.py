"""`envelope` and `schemas`."""

import json

import jsonschema
import pytest

import zarrtrail
from biomero.handoff import RECORD, REPORT, SHALLOW, read, segment
from stores import PROJECT, cli


def test_the_envelope_carries_the_batchs_snapshot_and_receipts(site):
    site.returned()
    cli("envelope", site.batch, "-o", file := site.folder / "out" / "envelope.json")
    (operation,) = read(file)["operations"]
    assert operation["kind"] == "biomero.shallow-zarr"
    assert operation["canonicalInputs"] == read(site.batch)["canonicalInputs"]
    assert operation["remoteReceipts"] == read(site.batch)["receipts"]
    assert json.loads(cli("envelope", site.batch).stdout) == read(file)


def test_the_envelope_refuses_wrong_files(site):
    store, batch = site.returned(), read(site.batch)
    with pytest.raises(zarrtrail.DataError, match="not a valid ShallowBatchReport"):
        zarrtrail.envelope(store / REPORT)
    for output in (site.batch, site.results):
        with pytest.raises(zarrtrail.InputError, match="name the file"):
            zarrtrail.envelope(site.batch, output)
    assert read(site.batch) == batch


def test_real_records_fit_their_schemas_but_not_without_a_version(site):
    first = site.returned()
    second = segment(site.add("plate.zarr", "plate", 3), site.results / "plate.zarr")
    summary = zarrtrail.normalize(site.results, site.snapshot, trust_snapshot=True)
    zarrtrail.snapshot([site.managed / "raw.zarr", first], snapshot := site.folder / "snapshot.json")
    batch = read(site.batch)
    plots = site.folder / "plots"
    with zarrtrail.step("plot", outputs=plots):
        plots.mkdir()
        (plots / "a.svg").write_text("<svg/>")
    logbook = site.folder / "zarrtrail"
    records = {
        "logbook-note": read(next(logbook.glob("files/*/*"))),
        "logbook-page": read(next(logbook.glob("steps/*"))),
        "logbook-list": read(next(logbook.glob("lists/*"))),
        "pixel-identity": zarrtrail.identity(first)[0].to_dict(),
        "snapshot": read(snapshot),
        "shallow-record": read(second / RECORD),
        "outcome": read(first / ".zarrtrail-outcome.json"),
        "summary": summary.to_dict(),
        "verification": zarrtrail.verify(site.results).to_dict(),
        "status": zarrtrail.status(site.results).to_dict(),
        "difference": zarrtrail.diff(site.managed / "raw.zarr", first).to_dict(),
        "deduplication": zarrtrail.dedupe(site.results).to_dict(),
        "pool-note": read(PROJECT / "tests/data/format-2/results/partly.zarr/.zarrtrail-pins.json"),
        "chunk-digests": read(PROJECT / "tests/data/format-2/results/partly.zarr/.zarrtrail-chunks.json"),
        "biomero-canonical-inputs": site.manifest,
        "biomero-input-marker": site.manifest["inputs"][1],
        "biomero-shallow-1": read(first / SHALLOW),
        "biomero-shallow-2": read(second / SHALLOW),
        "biomero-operation-report-1": read(first / REPORT),
        "biomero-operation-report-2": read(second / REPORT),
        "biomero-receipt": batch["receipts"][0],
        "biomero-batch-report": batch,
        "biomero-import-envelope": zarrtrail.envelope(site.batch).to_dict(),
    }
    schemas = zarrtrail.schemas()
    assert schemas.keys() == records.keys()
    for name, record in records.items():
        jsonschema.Draft202012Validator.check_schema(schemas[name])
        validator = jsonschema.Draft202012Validator(schemas[name], format_checker=jsonschema.FormatChecker())
        validator.validate(record)
        assert not validator.is_valid({key: value for key, value in record.items() if key != "schema"})
        assert not validator.is_valid(record | {"schema": 9})


def test_schemas_are_printed_or_written(tmp_path):
    printed = json.loads(cli("schemas").stdout)
    cli("schemas", "-o", folder := tmp_path / "schemas")
    assert {file.name.removesuffix(".schema.json"): read(file) for file in folder.iterdir()} == printed
    with pytest.raises(zarrtrail.InputError, match="is a file"):
        zarrtrail.schemas(folder / "summary.schema.json")


@pytest.mark.parametrize("command", ["verify", "envelope", "schemas"])
def test_help_has_an_example(command):
    assert f"  zarrtrail {command} " in cli(command, "--help").stdout.partition("Example")[2]
