"""The wire records' rules, shown by breaking real records one field at a time."""

import copy

import jsonschema
import pytest

import zarrtrail
from biomero.handoff import JOB, REPORT, SHALLOW, Site, put, read
from stores import SHARED, needs_shared

MODELS = {
    "report": "ShallowOperationReport",
    "report2": "ShallowOperationReportV2",
    "collection": "ShallowCollection",
    "manifest": "ShallowManifest",
    "batch": "ShallowBatchReport",
    "receipt": "RemoteShallowReceipt",
    "inputs": "CanonicalInputManifest",
    "envelope": "ImportOptionsEnvelope",
}
BAD_PATHS = ["/a.zarr", "../a.zarr", "a/../../b.zarr", "a/..", "a\\b.zarr", ""]


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """Contract 1's are of an image, and contract 2's of a plate. `inputs` lists that image, then a plate."""
    first, second = (Site(tmp_path_factory.mktemp("site")) for _ in range(2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_JOB_ID", JOB)
        image, plate = first.returned(), second.returned("plate", 3)
    first.add("plate.zarr", "plate")
    return {
        "report": read(image / REPORT),
        "report2": read(plate / REPORT),
        "collection": read(image / SHALLOW),
        "manifest": read(plate / SHALLOW),
        "batch": read(first.batch),
        "receipt": read(first.batch)["receipts"][0],
        "inputs": zarrtrail.CanonicalInputManifest.from_dict(first.manifest).to_dict(),
        "envelope": zarrtrail.envelope(second.batch).to_dict(),
    }


def parsed(records, name, changes=None):
    value = copy.deepcopy(records[name])
    for key, new in (changes or {}).items():
        put(value, key, new)
    return getattr(zarrtrail, MODELS[name]).from_dict(value)


@pytest.mark.parametrize("name", MODELS)
def test_the_wire_form_survives_a_round_trip_and_fits_the_models_schema(records, name):
    record = parsed(records, name)
    assert record.to_dict() == records[name]
    jsonschema.validate(records[name], record.model_json_schema())


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("version", [..., None, 0, 3, "1", True, 1.0])
def test_a_missing_or_unknown_schema_is_rejected(records, name, version):
    with pytest.raises(zarrtrail.DataError, match="schema"):
        parsed(records, name, {"schema": version})


@pytest.mark.parametrize("name", MODELS)
def test_an_unknown_key_is_rejected(records, name):
    with pytest.raises(ValueError, match="surplus"):
        parsed(records, name, {"surplus": 1})


def test_every_field_of_a_receipt_is_required_under_its_wire_name(records):
    for key in records["receipt"]:
        with pytest.raises(ValueError, match=key):
            parsed(records, "receipt", {key: ...})
    with pytest.raises(ValueError, match="slurmJobId"):
        parsed(records, "receipt", {"slurmJobId": ..., "slurm_job_id": JOB})


@pytest.mark.parametrize(("name", "shallow"), [("report", "collection"), ("report2", "manifest")])
def test_the_rules_of_an_operation_report(records, name, shallow):
    for changes, expected in [
        ({shallow: None}, "only a normalized result"),
        ({"result": "kept-full"}, "only a normalized result"),
        ({"result": "skipped"}, "only a normalized result"),
        ({"result": "done"}, "result"),
        ({"decision": "keep-full"}, "must be eligible"),
        ({"decision": "skip-passthrough"}, "must be eligible"),
        ({"artifact": "other.zarr"}, "transferArtifact differ"),
        ({"canonicalInputs.workflowId": "00000000-0000-4000-8000-0000000000ff"}, "workflow IDs differ"),
        ({"timings.identity": -0.1}, "timings.identity"),
        ({"timings.identity": float("nan")}, "timings.identity"),
        ({"bytesBefore": -1}, "bytesBefore"),
        ({"bytesAfter": -1}, "bytesAfter"),
        ({"toolVersion": ""}, "toolVersion"),
        ({"taskId": "7"}, "taskId"),
        ({"adapter": "ngff-0.6-zarr-v3"}, "adapter"),
        ({"inputContract": 2}, "inputContract"),
        ({"outputContract": 3 - records[name]["schema"]}, "outputContract"),
    ]:
        with pytest.raises(ValueError, match=expected):
            parsed(records, name, changes)
    optional = dict.fromkeys([shallow, "image", "slurmJobId", "taskId", "bytesBefore", "bytesAfter"], ...)
    for result, decision in [
        ("kept-full", "keep-full"),
        ("kept-full", "eligible"),
        ("skipped", "skip-passthrough"),
    ]:
        assert parsed(records, name, optional | {"result": result, "decision": decision}).shallow is None


@pytest.mark.parametrize(
    ("name", "key", "new", "expected"),
    [
        ("report", "adapter", "ngff-0.5-zarr-v3", "adapter"),
        ("batch", "result", "partial", "result"),
        ("batch", "receipts.0.schema", ..., "receipts.0.schema"),
        ("receipt", "image", "", "image"),
        ("receipt", "taskId", "task", "taskId"),
        *[("receipt", "reportSha256", bad, "reportSha256") for bad in ("A" * 64, "a" * 63, "a" * 64 + "\n")],
        *[("receipt", "slurmJobId", bad, "slurmJobId") for bad in ("0", "-1", "07", "12_3", "1\n", "", 12)],
        ("receipt", "artifactPath", "./", "below its root"),
        ("collection", "images", [], "images"),
        ("collection", "transferArtifact", "a/b.zarr", "single name"),
        ("collection", "images.0.imageNodePath", "A/1/0", "another node's"),
        ("collection", "images.0.returnedPixelIdentity.role", "label", "not an image's"),
        ("collection", "images.0.returnedPixelIdentity.axes", ["x"], "differ in length"),
        ("collection", "images.0.labelNodePaths.0", "labels/cells", "unique"),
        ("collection", "images.0.labelNodePaths.0", ..., "labelNodePaths differ"),
        ("collection", "images.0.labelComponents.0.pixelIdentity.role", "image", "not a label's"),
        ("collection", "images.0.labelComponents.0.pixelIdentity.nodePath", "x", "another node's"),
        ("manifest", "collection.images.1.id", "i0", "id must be unique"),
        ("manifest", "collection.images.1.name", "A/1/0", "name must be unique"),
        ("manifest", "collection.images.1.nodePath", "A/1/0", "node_path must be unique"),
        ("manifest", "collection.images.1.id", "a b", "pattern"),
        ("manifest", "collection.labels.0.sourceImageId", "i9", "has no image"),
        ("manifest", "bindings.images.1", ..., "images and bindings differ"),
        ("manifest", "bindings.labels.1", ..., "labels and bindings differ"),
        ("manifest", "bindings.images.0.source.nodePath", "B/2/0", "another node's"),
        ("inputs", "inputs.1.ordinal", 0, "ordinals must be unique"),
        ("inputs", "inputs.0.source", None, "an Image has a source"),
        ("inputs", "inputs.0.selectedObjectType", "Plate", "not a plate"),
        ("inputs", "inputs.1.selectedObjectType", "Image", "an Image has a source"),
        ("inputs", "inputs.1.plateSource", None, "a Plate has one"),
        ("inputs", "inputs.0.labels.0.source", None, "each need a source"),
        ("inputs", "inputs.0.source.sourceObjectId", 0, "sourceObjectId"),
        ("inputs", "inputs.1.plateSource.sourceGeneration", 9, "not the plate's"),
        ("inputs", "inputs.1.plateSource.images.0.imageNodePath", "C/3/0", "another node"),
        ("inputs", "inputs.1.plateSource.images.0.source.sourceObjectType", "Image", "not part of a plate"),
        ("envelope", "operations.0.schema", 2, "operations.0.schema"),
        ("envelope", "operations.0.kind", "other", "kind"),
        ("envelope", "operations.0.plateLabelName", "cells", "needs importPlateLabelPreview"),
        ("envelope", "registration.platePixelSource", "label", "if and only if"),
        ("envelope", "registration.plateLabelName", "cells", "if and only if"),
    ],
)
def test_a_broken_rule_is_named(records, name, key, new, expected):
    with pytest.raises(ValueError, match=expected):
        parsed(records, name, {key: new})


def test_nothing_may_be_listed_twice(records):
    for name, key, listed in [
        ("collection", "images", records["collection"]["images"]),
        ("envelope", "operations", records["envelope"]["operations"]),
        ("inputs", "inputs.0.labels", records["inputs"]["inputs"][0]["labels"]),
        ("inputs", "inputs.1.plateSource.images", records["inputs"]["inputs"][1]["plateSource"]["images"]),
    ]:
        with pytest.raises(ValueError, match="unique"):
            parsed(records, name, {key: listed * 2})


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("receipt", "artifactPath"),
        ("collection", "transferArtifact"),
        ("collection", "images.0.source.relativePath"),
        ("collection", "images.0.source.nodePath"),
        ("collection", "images.0.source.pixelIdentity.nodePath"),
        ("collection", "images.0.labelComponents.0.source.relativePath"),
        ("collection", "images.0.labelComponents.0.source.nodePath"),
        ("manifest", "collection.labels.0.nodePath"),
        ("inputs", "inputs.0.transferArtifact"),
        ("inputs", "inputs.1.plateSource.relativePath"),
        ("envelope", "operations.0.remoteReceipts.0.artifactPath"),
    ],
)
def test_no_path_may_leave_its_root(records, name, key):
    for path in BAD_PATHS:
        with pytest.raises(ValueError, match=r"not a relative path|backslash"):
            parsed(records, name, {key: path})


def test_the_json_schema_holds_the_path_rule_too(records):
    validator = jsonschema.Draft202012Validator(zarrtrail.RemoteShallowReceipt.model_json_schema())
    assert not any(validator.is_valid(records["receipt"] | {"artifactPath": path}) for path in BAD_PATHS)
    assert validator.is_valid(records["receipt"] | {"artifactPath": "a..b/..c.zarr"})


def test_an_envelope_leaves_out_empty_receipts(records):
    wire = parsed(records, "envelope", {"operations.0.remoteReceipts": []}).to_dict()
    assert (wire["schema"], wire["operations"][0]["schema"]) == (2, 1)
    assert "remoteReceipts" not in wire["operations"][0]
    assert "remoteReceipts" in records["envelope"]["operations"][0]


@needs_shared
@pytest.mark.parametrize("contract", [1, 2])
def test_records_fit_biomeros_published_schemas(records, contract):
    report = "report" if contract == 1 else "report2"
    for name, file in [
        (report, "operation-report"),
        ("batch", "batch-report"),
        ("envelope", "import-envelope"),
    ]:
        schema = read(SHARED / "biomero" / f"contract-{contract}" / f"{file}.schema.json")
        jsonschema.validate(records[name], schema, format_checker=jsonschema.FormatChecker())
