"""BIOMERO's own releases judge our stores, and we read theirs."""

import shutil

import pytest
import zarr

import zarrtrail
from biomero.handoff import (
    FORMS,
    IMAGE,
    MARKER,
    RECORD,
    REPORT,
    ROOT,
    SHALLOW,
    TASK,
    arrays_of,
    images_of,
    label_sources,
    put,
    read,
    segment,
    write,
    write_input,
)
from stores import (
    add_label,
    array,
    cli,
    contents,
    copy_of,
    edit_ngff,
    files,
    group,
    normalized,
    write_array,
)

pytestmark = pytest.mark.xdist_group("biomero")
every_form = pytest.mark.parametrize(("contract", "zarr_format"), FORMS)
every_kind = pytest.mark.parametrize("kind", ["image", "plate"])


def accept(reference, store, contract):
    report = read(store / REPORT)
    assert report["schema"] == contract
    return reference(contract)("validate_report", store, report["canonicalInputs"])


def materialized(reference, store, roots):
    destination = store.parents[1] / f"full-{store.name}"
    reference(2)("materialize", store, destination, roots)
    return arrays_of(destination)


@every_form
@every_kind
def test_it_accepts_new_changed_and_inherited_labels(tmp_path, reference, contract, zarr_format, kind):
    raw = write_input(tmp_path / "raw.zarr", kind, zarr_format)
    store = segment(raw, tmp_path / "results" / "out.zarr")
    before = arrays_of(store)
    normalized(store, raw, contract=contract)
    assert accept(reference, store, contract) == "normalized"
    assert label_sources(store) == {"nuclei": "raw.zarr", "cells": None, "spots": None}
    if contract == 2:
        assert materialized(reference, store, {"local": "/"}) == before


@every_form
@every_kind
def test_it_accepts_a_chain_whose_input_is_shallow(tmp_path, reference, contract, zarr_format, kind):
    raw = write_input(tmp_path / "raw.zarr", kind, zarr_format)
    first = segment(raw, tmp_path / "results" / "first.zarr")
    second = copy_of(first, tmp_path / "results" / "second.zarr")
    add_label(images_of(second)[0], "vesicles", seed=104)
    before = arrays_of(second)
    normalized(first, raw, contract=contract)
    normalized(second, first, contract=contract)
    assert accept(reference, second, contract) == "normalized"
    expected = {"nuclei": "raw.zarr", "cells": "first.zarr", "spots": "first.zarr", "vesicles": None}
    assert label_sources(second) == expected
    if contract == 2:
        assert materialized(reference, second, {"local": "/"}) == before


@every_form
def test_it_accepts_a_store_with_pinned_sources(tmp_path, reference, contract, zarr_format):
    raw = write_input(tmp_path / "work" / "raw.zarr", "plate", zarr_format)
    store = segment(raw, tmp_path / "results" / "out.zarr")
    before = contents(store)
    normalized(store, raw, contract=contract, volatile=raw.parent, pool=tmp_path / "pool")
    shutil.rmtree(raw.parent)
    assert accept(reference, store, contract) == "normalized"
    assert contents(zarrtrail.restore(store)) == before


@every_form
def test_it_accepts_the_report_of_a_store_kept_full(tmp_path, reference, contract, zarr_format):
    raw = write_input(tmp_path / "raw.zarr", zarr_format=zarr_format)
    store = copy_of(raw, tmp_path / "out.zarr")
    array(store / "0", "r+")[0, 0, 0] = 1000
    normalized(store, raw, contract=contract)
    assert accept(reference, store, contract) == "kept-full"


@every_form
@every_kind
@pytest.mark.parametrize("trust", [False, True], ids=["mounted", "trusted"])
def test_it_accepts_us_as_its_remote_helper(site, reference, contract, zarr_format, kind, trust):
    site.add("other.zarr", zarr_format=zarr_format, seed=9)
    raw = site.add(kind=kind, zarr_format=zarr_format)
    store = segment(raw, site.results / "out.zarr")
    write(store / MARKER, site.manifest["inputs"][1])
    before, ask = arrays_of(store), reference(contract)
    site.normalize(contract=contract, trust_snapshot=trust)
    assert ask("validate_report", store, site.manifest, IMAGE) == "normalized"
    with pytest.raises(ValueError, match="snapshot"):
        ask("validate_report", store, site.manifest | {"inputs": site.manifest["inputs"][1:]})
    batch, envelope = read(site.batch), zarrtrail.envelope(site.batch).to_dict()
    assert len(batch["receipts"]) == 1
    assert ask("round_trip", "ShallowBatchReport", batch) == batch
    assert ask("round_trip", "ImportOptionsEnvelope", envelope) == envelope
    assert ask("registration", store, site.roots) == str(raw)
    assert ask("remove_marker", store)
    assert zarrtrail.verify(site.results, receipts=site.batch).ok
    if contract == 2:
        assert materialized(reference, store, site.roots) == before


@pytest.mark.parametrize("contract", [1, 2])
def test_it_writes_an_envelope_without_receipts_as_we_do(site, reference, contract):
    site.add()
    least = {"schema": 2, "operations": [{"canonicalInputs": site.manifest}]}
    ours = zarrtrail.ImportOptionsEnvelope.from_dict(least).to_dict()
    assert ours == reference(contract)("round_trip", "ImportOptionsEnvelope", least)


def made_by_reference(site, reference, contract):
    """It hashes the results itself, and so also judges the identities in the manifest."""
    batch = reference(contract)("normalize_tree", site.results, site.manifest, IMAGE, TASK)
    assert [receipt["artifactPath"] for receipt in batch["receipts"]] == ["out.zarr"]
    assert not (site.results / "out.zarr" / RECORD).exists()


@every_form
@every_kind
def test_we_verify_and_restore_its_stores(site, reference, caplog, contract, zarr_format, kind):
    store = segment(site.add(kind=kind, zarr_format=zarr_format), site.results / "out.zarr")
    before = contents(store)
    made_by_reference(site, reference, contract)
    managed = files(site.managed)
    assert zarrtrail.verify(site.results, receipts=site.batch).ok
    (unmounted,) = zarrtrail.verify(store).stores
    assert f"--root {ROOT}=PATH" in unmounted.problems[0]
    (verdict,) = zarrtrail.verify(site.results, receipts=site.batch, roots=site.roots, deep=True).stores
    assert verdict.ok and verdict.shallow
    assert "does not keep" in verdict.notes[0]
    assert contents(zarrtrail.restore(store, site.folder / "copy.zarr", roots=site.roots)) == before
    assert contents(zarrtrail.restore(store, roots=site.roots)) == before
    assert "does not keep" in caplog.text
    assert files(site.managed) == managed


def test_its_store_is_refused_once_a_source_or_a_label_has_changed(site, reference):
    raw = site.add()
    store = segment(raw, site.results / "out.zarr")
    made_by_reference(site, reference, 2)
    array(store / "labels/spots/0", "r+")[0, 0] = 1000
    assert (
        "labels/spots differs" in zarrtrail.verify(store, roots=site.roots, deep=True).stores[0].problems[0]
    )
    array(raw / "0", "r+")[0, 0, 0] = 1000
    before = contents(store)
    assert "has changed" in cli("restore", store, "--root", f"{ROOT}={site.managed}", status=1).stderr
    assert contents(store) == before
    assert not zarrtrail.verify(store, roots=site.roots).ok


def test_its_stale_consolidated_metadata_is_noted_and_mended(site, reference):
    store = segment(site.add(), site.results / "out.zarr")
    zarr.consolidate_metadata(store)
    values = array(store / "0")[...]
    made_by_reference(site, reference, 1)
    (verdict,) = zarrtrail.verify(store, roots=site.roots).stores
    assert verdict.ok
    assert any("would read as empty" in note for note in verdict.notes)
    zarrtrail.restore(store, roots=site.roots)
    assert (zarr.open_consolidated(store, mode="r")["0"][...] == values).all()


def test_no_array_of_its_store_comes_back_without_chunks(site, reference):
    raw = site.add()
    write_array(raw / "labels/nuclei/areas", array(raw / "0")[0])
    store = segment(raw, site.results / "out.zarr")
    made_by_reference(site, reference, 2)
    zarrtrail.restore(store, roots=site.roots)
    assert sorted(group(store / "labels/nuclei").array_keys()) == ["0", "1"]


def test_levels_are_numbered_if_its_store_lacks_the_sources_groups(site, reference, zarr_format):
    raw = write_input(site.managed / "raw.zarr", zarr_format=zarr_format)
    store = segment(raw, site.results / "out.zarr")
    before = contents(store)
    for level in "01":
        group(raw).create_group(f"scale{level}")
        (raw / level).rename(raw / f"scale{level}/image")
        edit_ngff(raw, lambda meta, n=level: put(meta, f"multiscales.0.datasets.{n}.path", f"scale{n}/image"))
    site.export(raw)
    made_by_reference(site, reference, 2)
    assert contents(zarrtrail.restore(store, roots=site.roots)) == before


def test_its_collection_must_be_the_one_in_its_report(site, reference):
    store = segment(site.add(), site.results / "out.zarr")
    made_by_reference(site, reference, 1)
    write(store / SHALLOW, read(store / SHALLOW) | {"workflowId": TASK})
    assert not zarrtrail.verify(store, roots=site.roots).ok
    assert not zarrtrail.verify(store, receipts=site.batch).ok
    (store / REPORT).unlink()  # as its importer leaves a store that it made shallow itself
    assert zarrtrail.verify(store, roots=site.roots).ok
