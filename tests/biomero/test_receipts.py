"""`verify --receipts`: the consumer believes the trusted file, and nothing that lies in the results."""

import json
import shutil

import pytest

import zarrtrail
from biomero.handoff import (
    BATCH,
    FORMS,
    IMAGE,
    RECORD,
    REPORT,
    SHALLOW,
    put,
    read,
    reseal,
    segment,
    write,
    write_input,
)
from stores import add_label, array, cli, copy_of, edit_json, edit_ngff, normalized
from zarrtrail.ngff.array import StoredArray

OTHER_ID = "00000000-0000-4000-8000-0000000000ff"


@pytest.fixture
def store(site):
    return site.returned()


@pytest.fixture
def trusted(site, store):
    return write(site.folder / "trusted.json", read(site.batch))


def problems(path, receipts, **options):
    verification = zarrtrail.verify(path, receipts=receipts, **options)
    found = "\n".join(problem for verdict in verification.stores for problem in verdict.problems)
    assert verification.ok == (not found)
    return found


def tamper(file, key, new):
    edit_json(file, lambda value: put(value, key, new))


@pytest.mark.parametrize(("contract", "zarr_format"), FORMS)
@pytest.mark.parametrize("kind", ["image", "plate"])
def test_a_batch_or_its_envelope_vouches_for_a_folder_or_a_store(site, contract, zarr_format, kind):
    store = site.returned(kind, zarr_format, contract=contract)
    zarrtrail.envelope(site.batch, envelope := site.folder / "envelope.json")
    for receipts in (site.batch, envelope):
        assert not problems(site.results, receipts)
        assert not problems(store, receipts)
    assert not problems(site.results, envelope, deep=True)


def test_no_pixel_is_read_and_no_source_is_needed(site, store, trusted, monkeypatch):
    shutil.rmtree(site.managed / "raw.zarr")
    assert "is missing" in problems(site.results, trusted, deep=True)
    assert "is missing" in problems(site.results, trusted, roots=site.roots)
    for chunk in (store / "labels/spots/0").glob("[0-9]*"):
        chunk.write_bytes(b"not a chunk")
    monkeypatch.delattr(StoredArray, "digest")
    assert not problems(site.results, trusted)


def test_deep_finds_a_changed_label_that_the_receipt_does_not_cover(site, store, trusted):
    array(store / "labels/spots/0", "r+")[0, 0] = 1000
    assert "labels/spots differs" in problems(site.results, trusted, deep=True)


@pytest.mark.parametrize(
    ("key", "new", "expected"),
    [
        ("receipts.0.image", "registry.example/other:1", "report's image"),
        ("receipts.0.toolVersion", "0.0.0", "report's toolVersion"),
        ("receipts.0.reportSha256", "0" * 64, "reportSha256 differs"),
        ("receipts.0.artifactPath", "elsewhere/out.zarr", "no receipt for it"),
        ("receipts.0.slurmJobId", "1", "report's slurmJobId"),
        ("receipts.0.taskId", OTHER_ID, "report's taskId"),
        ("receipts", [], "no receipt for it"),
        ("image", "registry.example/other:1", "the batch names"),
        ("canonicalInputs.workflowId", OTHER_ID, "not the snapshot"),
        ("canonicalInputs.exportTaskId", OTHER_ID, "not the snapshot"),
        ("canonicalInputs.inputs.0.ordinal", 5, "not the snapshot"),
        ("canonicalInputs.inputs.0.source.sourceGeneration", 3, "not the snapshot"),
        ("canonicalInputs.inputs", [], "not the snapshot"),
    ],
)
def test_each_trusted_field_is_compared(site, trusted, key, new, expected):
    tamper(trusted, key, new)
    assert expected in problems(site.results, trusted)


def test_biomeros_snapshot_is_compared_whole(site, trusted):
    site.add("other.zarr", seed=9)
    tamper(trusted, "canonicalInputs", site.manifest)
    assert "not the snapshot" in problems(site.results, trusted)


def test_one_more_byte_in_the_report_is_noticed(site, store, trusted):
    (store / REPORT).write_bytes((store / REPORT).read_bytes() + b" ")
    assert "reportSha256 differs" in problems(site.results, trusted)


@pytest.mark.parametrize(
    ("key", "new", "expected"),
    [
        ("image", None, "report's image"),
        ("toolVersion", "0.0.0", "report's toolVersion"),
        ("slurmJobId", None, "report's slurmJobId"),
        ("taskId", OTHER_ID, "report's taskId"),
        ("canonicalInputs.exportTaskId", OTHER_ID, "not the snapshot"),
        ("schema", 3, "not a valid"),
        ("collection.interchangeProfile", "ngff-0.5-zarr-v3", "adapter"),
        ("collection.images.0.source.relativePath", "other.zarr", "0 inputs of the snapshot"),
        ("collection.images.0.returnedPixelIdentity.dtype", "uint8", "differs from its source in dtype"),
        ("collection.images.0.labelComponents.0.source.relativePath", "other.zarr", "not one of its input's"),
        ("collection.images.0.labelComponents.0.pixelIdentity.dtype", "uint8", "not one of its input's"),
        ("collection.images.0.labelComponents", [], "have no identities"),
    ],
)
def test_a_report_with_the_right_checksum_must_still_be_right(site, store, trusted, key, new, expected):
    tamper(store / REPORT, key, new)
    write(store / SHALLOW, read(store / REPORT)["collection"])
    reseal(store, trusted)
    assert expected in problems(site.results, trusted)


def test_a_report_that_says_kept_full_does_not_cover_a_shallow_store(site, store, trusted):
    write(store / REPORT, read(store / REPORT) | {"result": "kept-full", "collection": None})
    reseal(store, trusted)
    assert "result is kept-full" in problems(site.results, trusted)


def test_an_unverified_source_is_refused(site, store, trusted):
    for file in (store / REPORT, store / SHALLOW, trusted):
        text = json.dumps(read(file))
        file.write_text(text.replace('"canonicalPixelVerified": true', '"canonicalPixelVerified": false'))
    reseal(store, trusted)
    assert "never verified" in problems(site.results, trusted)


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda store: tamper(store / SHALLOW, "images.0.source.sourceObjectId", 1), "not the collection"),
        (lambda store: tamper(store / RECORD, "plan.nodes.0.identity.instanceCode", "ISCC:A"), "disagree"),
        (lambda store: (store / REPORT).unlink(), f"{REPORT} is missing"),
        (lambda store: (store / SHALLOW).unlink(), f"{SHALLOW} does not exist"),
        (lambda store: shutil.rmtree(store / "labels/spots"), "labels/spots is missing"),
        (lambda store: add_label(store, "nuclei", seed=1), "listed as dropped, but is there"),
        (lambda store: edit_ngff(store, lambda meta: meta.pop("biomero")), "not marked as shallow"),
        (shutil.rmtree, "the store is missing"),
    ],
)
def test_the_store_must_be_as_its_report_says(site, store, trusted, damage, expected):
    damage(store)
    assert expected in problems(site.results, trusted)


def test_a_store_stripped_of_its_records_does_not_pass_as_full(site, store, trusted):
    for name in (SHALLOW, RECORD, REPORT):
        (store / name).unlink()
    assert "is a shallow image" in problems(site.results, trusted)
    edit_ngff(store, lambda meta: meta.pop("biomero"))
    assert "nor all its pixels" in problems(site.results, trusted)


def test_records_that_lie_in_the_results_are_never_trusted(site, store, trusted):
    segment(site.managed / "raw.zarr", site.results / "planted.zarr")
    site.normalize()
    assert len(read(site.batch)["receipts"]) == 2
    assert problems(site.results, trusted).startswith(f"{site.results / 'planted.zarr'}: it is shallow, but")


def test_a_receipt_does_not_pass_to_a_renamed_store(site, store, trusted):
    store.rename(site.results / "renamed.zarr")
    tamper(trusted, "receipts.0.artifactPath", "renamed.zarr")
    assert "report's artifact" in problems(site.results, trusted)


def test_full_stores_pass(site, store, trusted):
    copy_of(site.managed / "raw.zarr", site.results / "full.zarr")
    zarrtrail.restore(store)
    full, restored = zarrtrail.verify(site.results, receipts=trusted).stores
    assert full.ok and not full.notes
    assert restored.ok and "full now" in restored.notes[0]


@pytest.mark.parametrize("spelling", ["out.zarr", "./out.zarr", "out.zarr/"])
def test_a_duplicate_receipt_binds_nothing(site, store, trusted, spelling):
    (receipt,) = read(trusted)["receipts"]
    tamper(trusted, "receipts", [receipt, receipt | {"artifactPath": spelling}])
    assert "2 receipts" in problems(site.results, trusted)
    assert "2 receipts" in problems(store, trusted)


@pytest.mark.parametrize("path", ["{results}/out.zarr", "../results/out.zarr", "a\\out.zarr", ".", ""])
def test_a_path_that_may_leave_the_results_is_refused(site, trusted, path):
    tamper(trusted, "receipts.0.artifactPath", path.format(results=site.results))
    with pytest.raises(zarrtrail.DataError, match=r"trusted\.json.*receipts\.0\.artifactPath"):
        zarrtrail.verify(site.results, receipts=trusted)


@pytest.mark.parametrize("part", ["a", "a/out.zarr", f"a/out.zarr/{REPORT}", "a/out.zarr/labels/spots/0"])
def test_nothing_may_be_replaced_by_a_link(site, part):
    store = segment(site.add(), site.results / "a" / "out.zarr")
    site.normalize()
    assert not problems(site.results, site.batch)
    moved = (site.results / part).rename(site.folder / "moved")
    (site.results / part).symlink_to(moved)
    assert "symbolic link" in problems(site.results, site.batch)
    assert "symbolic link" in problems(store, site.batch)


def test_the_results_folder_may_be_moved_and_linked(site, trusted):
    site.results.rename(site.folder / "imported")
    (site.folder / "link").symlink_to(site.folder / "imported")
    assert not problems(site.folder / "link", trusted)


def test_stores_of_one_name_each_find_their_own_receipt(site):
    raw = site.add()
    stores = [segment(raw, site.results / path) for path in ("out.zarr", "results/out.zarr", "b/out.zarr")]
    site.normalize()
    assert [problems(store, site.batch) for store in stores] == ["", "", ""]


@pytest.fixture
def pipeline(tmp_path, in_slurm):
    """Two samples and two steps, each with a snapshot of its own, and then one batch report."""
    results = tmp_path / "results"
    for seed in (1, 2):
        raw = write_input(tmp_path / f"raw{seed}.zarr", seed=seed)
        first = segment(raw, results / f"first{seed}.zarr")
        second = copy_of(first, results / f"second{seed}.zarr")
        normalized(first, raw, contract=1)
        normalized(second, first, contract=1)
    zarrtrail.snapshot([tmp_path / "raw1.zarr"], tmp_path / "snapshot.json")
    zarrtrail.normalize(results, tmp_path / "snapshot.json")
    return results


def test_our_own_batch_joins_the_inputs_of_many_steps(pipeline, tmp_path):
    batch = read(pipeline / BATCH)
    assert len(batch["receipts"]) == len(batch["canonicalInputs"]["inputs"]) == 4
    assert len(read(pipeline / "second2.zarr" / REPORT)["canonicalInputs"]["inputs"]) == 1
    zarrtrail.envelope(pipeline / BATCH, tmp_path / "envelope.json")
    assert not problems(pipeline, pipeline / BATCH)
    assert not problems(pipeline, tmp_path / "envelope.json")
    tamper(pipeline / BATCH, "canonicalInputs.inputs.3", ...)
    assert problems(pipeline, pipeline / BATCH).count("not the snapshot") == 1


@pytest.mark.parametrize("image", [None, IMAGE])
def test_receipts_outlive_an_upgrade(site, monkeypatch, image):
    with monkeypatch.context() as earlier:
        for name in ("biomero.partner", "biomero.reports"):
            earlier.setattr(f"zarrtrail.{name}.__version__", "0.0.1")
        old = site.returned(image="registry.example/zarrtrail:0" if image else "pkg:generic/zarrtrail@0.0.1")
    assert read(old / REPORT)["toolVersion"] == "0.0.1"
    assert not problems(site.results, site.batch, deep=True)
    segment(site.managed / "raw.zarr", site.results / "new.zarr")
    site.normalize(image=image)
    new, kept = zarrtrail.verify(site.results, receipts=site.batch, deep=True).stores
    assert new.ok and not new.notes
    assert kept.ok and "version 0.0.1" in kept.notes[0]
    assert (array(zarrtrail.restore(old) / "0")[...] == array(site.managed / "raw.zarr/0")[...]).all()


def test_an_envelope_without_receipts_vouches_for_nothing(site, store):
    for operations in ([], [{"canonicalInputs": site.manifest}]):
        envelope = write(site.folder / "envelope.json", {"schema": 2, "operations": operations})
        assert "no receipt for it" in problems(site.results, envelope)


def test_the_command(site, store, trusted):
    assert "ok (shallow)" in cli("verify", site.results, "--receipts", trusted).stdout
    tamper(trusted, "receipts", [])
    done = cli("verify", site.results, "--receipts", trusted, "--json", status=1)
    assert json.loads(done.stdout)["ok"] is False
    assert "no receipt" in done.stderr
    assert "neither a batch" in cli("verify", store, "--receipts", store / REPORT, status=2).stderr
    assert "does not exist" in cli("verify", store, "--receipts", site.folder / "absent", status=2).stderr
