"""`normalize` in the place of BIOMERO's remote helper."""

import hashlib
import shutil

import pytest
import zarr

import zarrtrail
from biomero.handoff import (
    IMAGE,
    JOB,
    MARKER,
    REPORT,
    ROOT,
    SHALLOW,
    TASK,
    arrays_of,
    put,
    read,
    segment,
    write,
    write_input,
)
from stores import add_label, array, cli, contents, copy_of, files, is_shallow, write_image
from zarrtrail.biomero.reports import batch_report


def source_of(store):
    return read(store / SHALLOW)["images"][0]["source"]["relativePath"]


def kept_full(site, store, **options):
    """The reason."""
    before = contents(store)
    outcome = site.normalize(**options)[store.name]
    assert outcome.result == "kept-full"
    assert contents(store) == before
    assert read(site.batch)["receipts"] == []
    return outcome.reason


def test_the_command_writes_a_receipt_for_each_shallow_store(site):
    raw = site.add()
    store = segment(raw, site.results / "deep" / "out.zarr")
    array(copy_of(raw, site.results / "changed.zarr") / "0", "r+")[0, 0, 0] = 1000
    managed, helper = files(site.managed), ("--image", IMAGE, "--task-id", TASK)
    cli("normalize", site.results, "--snapshot", site.snapshot, "--root", f"{ROOT}={site.managed}", *helper)
    batch = read(site.batch)
    assert batch["receipts"] == [
        {
            "schema": 1,
            "image": IMAGE,
            "toolVersion": zarrtrail.__version__,
            "reportSha256": hashlib.sha256((store / REPORT).read_bytes()).hexdigest(),
            "artifactPath": "deep/out.zarr",
            "slurmJobId": JOB,
            "taskId": TASK,
        }
    ]
    whole = zarrtrail.CanonicalInputManifest.from_dict(site.manifest).to_dict()
    assert batch["canonicalInputs"] == whole
    assert read(site.results / "changed.zarr" / REPORT)["canonicalInputs"] == whole
    assert files(site.managed) == managed
    site.normalize()
    assert read(site.batch) == batch


def test_a_later_report_keeps_biomeros_manifest_whole(site):
    site.add("other.zarr", seed=9)
    site.returned()
    batch = read(site.batch)
    later = batch_report(site.results, [site.results / "out.zarr"], IMAGE)
    assert later.to_dict() == batch


@pytest.mark.parametrize("job", [None, "", "0", "12_3"])
def test_no_receipt_is_invented_outside_slurm(site, monkeypatch, caplog, job):
    monkeypatch.delenv("SLURM_JOB_ID") if job is None else monkeypatch.setenv("SLURM_JOB_ID", job)
    assert read(site.returned() / REPORT)["slurmJobId"] is None
    assert read(site.batch)["receipts"] == []
    assert "has no receipt" in caplog.text


def test_a_store_that_is_shallow_by_another_snapshot_is_pointed_out(site, caplog):
    site.returned()
    assert "will refuse" not in caplog.text
    site.add("other.zarr", seed=9)
    site.normalize()
    assert "with another snapshot" in caplog.text


def test_an_empty_folder_is_a_complete_batch(site):
    site.add()
    site.results.mkdir()
    assert site.normalize() == {}
    assert read(site.batch)["result"] == "complete"


def test_equal_inputs_are_told_apart_by_transfer_artifact_and_first_by_marker(site):
    raw = site.add("a.zarr", artifact="first.zarr")
    site.add("b.zarr", artifact="second.zarr")
    named, marked, unknown = (segment(raw, site.results / f"{n}.zarr") for n in ("second", "first", "third"))
    write(marked / MARKER, site.manifest["inputs"][1])
    outcomes = site.normalize()
    assert source_of(named) == source_of(marked) == "b.zarr"
    assert read(marked / MARKER) == site.manifest["inputs"][1]  # the importer removes it
    assert not is_shallow(unknown)
    assert "ambiguous" in outcomes["third.zarr"].reason


def test_a_result_is_compared_only_with_the_input_that_it_is_named_for(site):
    site.add("a.zarr", seed=1, artifact="out.zarr")
    store = segment(site.add("b.zarr", seed=2), site.results / "out.zarr")
    assert "pixel values" in kept_full(site, store)


def test_a_shared_transfer_artifact_keeps_the_store_full(site):
    site.add("a.zarr", seed=1, artifact="out.zarr")
    store = segment(site.add("b.zarr", artifact="out.zarr"), site.results / "out.zarr")
    assert "2 inputs have the transferArtifact" in kept_full(site, store)


def test_a_source_that_was_selected_twice_keeps_the_store_full(site):
    store = segment(site.add(artifact="out.zarr"), site.results / "out.zarr")
    site.manifest["inputs"].append(site.manifest["inputs"][0] | {"ordinal": 1, "transferArtifact": None})
    assert "2 inputs have the same source" in kept_full(site, store)


def test_a_broken_or_foreign_marker_keeps_the_store_full(site):
    store = segment(site.add(), site.results / "out.zarr")
    (store / MARKER).write_text("{")
    assert "not valid JSON" in kept_full(site, store)
    write(store / MARKER, site.manifest["inputs"][0] | {"selectedObjectId": 1})
    assert "snapshot does not hold" in kept_full(site, store)


@pytest.mark.parametrize("trust", [False, True])
def test_an_unverified_source_keeps_the_store_full(site, trust):
    store = segment(site.add(), site.results / "out.zarr")
    put(site.manifest, "inputs.0.source.canonicalPixelVerified", False)
    assert "has not verified" in kept_full(site, store, trust_snapshot=trust)


def test_what_the_importer_would_refuse_stays_full(site):
    store = segment(site.add(kind="plate"), site.results / "out.zarr")
    shutil.rmtree(store / "B")
    assert "cannot describe" in kept_full(site, store)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_consolidated_zarr_v3_stays_full(site):
    store = segment(site.add(zarr_format=3), site.results / "out.zarr")
    zarr.consolidate_metadata(store)
    assert "consolidated" in kept_full(site, store)


def test_an_unmounted_source_is_not_trusted_unasked(site):
    store = segment(site.add(), site.results / "out.zarr")
    assert "--trust-snapshot" in kept_full(site, store, roots={})


def test_a_mounted_source_is_checked_even_on_trust(site):
    raw = site.add()
    store = segment(raw, site.results / "out.zarr")
    array(raw / "0", "r+")[0, 0, 0] = 1000
    assert "has changed" in kept_full(site, store, trust_snapshot=True, roots=site.roots)


@pytest.mark.parametrize("kind", ["image", "plate"])
def test_a_trusted_store_says_so_and_is_restored_exactly(site, zarr_format, kind):
    store = segment(site.add(kind=kind, zarr_format=zarr_format), site.results / "out.zarr")
    before = contents(store)
    assert site.normalize(trust_snapshot=True)["out.zarr"].trusted
    assert "taken on trust" in read(store / REPORT)["reason"]
    with pytest.raises(zarrtrail.RefusedError, match=f"--root {ROOT}=PATH"):
        zarrtrail.restore(store)
    assert zarrtrail.verify(store, roots=site.roots, deep=True).ok
    assert contents(zarrtrail.restore(store, roots=site.roots)) == before


def test_a_trusted_source_that_has_changed_is_refused(site):
    store = site.returned(trust_snapshot=True)
    array(site.managed / "raw.zarr/0", "r+")[0, 0, 0] = 1000
    assert not zarrtrail.verify(store, roots=site.roots, deep=True).ok
    with pytest.raises(zarrtrail.RefusedError, match="has changed"):
        zarrtrail.restore(store, roots=site.roots)


@pytest.fixture
def with_extra_level(site, zarr_format):
    """Made shallow on trust, with other chunks and one more level than its source."""
    raw = write_image(site.managed / "raw.zarr", zarr_format=zarr_format)
    store = write_image(site.results / "out.zarr", zarr_format=zarr_format, levels=3, chunks=(1, 4, 4))
    add_label(raw)
    add_label(store, levels=3)
    site.export(raw)
    site.normalize(trust_snapshot=True)
    assert not (store / "2").exists()
    return store


def test_a_level_that_a_trusted_source_lacks_is_left_out(site, with_extra_level, caplog):
    (verdict,) = zarrtrail.verify(with_extra_level, roots=site.roots, deep=True).stores
    assert verdict.ok
    assert "out.zarr/2 would be left out" in verdict.notes[0]
    store = zarrtrail.restore(with_extra_level, roots=site.roots)
    assert "out.zarr/2 is left out" in caplog.text
    assert not (store / "2").exists()
    for level in "01":
        assert (array(store / level)[...] == array(site.managed / "raw.zarr" / level)[...]).all()


def test_a_level_that_is_left_out_is_no_longer_declared(site, with_extra_level):
    store = zarrtrail.restore(with_extra_level, roots=site.roots)
    assert arrays_of(store) == arrays_of(site.managed / "raw.zarr")


def test_trust_is_only_for_biomeros_manifest(tmp_path):
    raw = write_input(tmp_path / "raw.zarr")
    zarrtrail.snapshot([raw], snapshot := tmp_path / "snapshot.json")
    with pytest.raises(zarrtrail.InputError, match="--trust-snapshot"):
        zarrtrail.normalize(copy_of(raw, tmp_path / "out.zarr"), snapshot, trust_snapshot=True)


def test_a_managed_store_is_never_made_shallow(site):
    raw = site.add()
    before = files(raw)
    (outcome,) = zarrtrail.normalize(site.managed, site.snapshot, roots=site.roots).artifacts
    assert outcome.result == "kept-full"
    assert files(raw) == before
