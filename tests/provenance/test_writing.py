"""What a step leaves in a store: its effects, its size, and what it inherits."""

import json
import os
import shutil

import pytest
import zarr

import zarrtrail
from stores import (
    add_label,
    array,
    copy_of,
    edit_ngff,
    normalized,
    pixels,
    referring,
    steps,
    user_steps,
    write_array,
    write_image,
    write_plate,
)
from zarrtrail.files import names
from zarrtrail.files.workers import Workers
from zarrtrail.forms.recorded import check_recorded
from zarrtrail.forms.snapshots import snapshot_store
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.identities.matching import Candidates, compare, compare_in_place
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.ngff.parts import tables_in
from zarrtrail.provenance.describing import make_step
from zarrtrail.provenance.earlier import Earlier
from zarrtrail.provenance.lineage import Lineage
from zarrtrail.provenance.logbook import Logbook
from zarrtrail.provenance.observed import Observed, Target
from zarrtrail.provenance.references import lies_in
from zarrtrail.provenance.step_input import StepInput, read_input
from zarrtrail.provenance.steps import RecordedStep
from zarrtrail.provenance.upstream import Upstream
from zarrtrail.provenance.writing import StepWriter
from zarrtrail.provenance.zipped import history_file
from zarrtrail.steps.examining import table_tallies

WELLS = ("A/1", "A/2", "A/3")


def snapshot(store, scope="."):
    found = snapshot_store(store, Identifier(Workers(1)))
    return found.model_copy(update={"nodes": tuple(n for n in found.nodes if lies_in(n.path, scope))})


def writer(store, name, inputs=(), extra=None, **fields):
    step = make_step({"name": "tool", "version": "1"}, None, extra, name=name, **fields)
    return StepWriter(step, Upstream(Logbook(store.parent / "zarrtrail"), list(inputs)), Workers(1))


def job(store, scope, work, name="well", **fields):
    """One in-place job on a part of a store, as an engine records it."""
    before = read_input(StepInput(snapshot(store, scope), top=scope))
    earlier = Earlier(before.store, scope, {})
    work()
    after = open_hierarchy(store)
    observed = Observed(
        scope,
        compare_in_place(snapshot(store, scope).nodes, before.snapshot),
        table_tallies(after, tables_in(after, scope)),
        attributed=True,
        writes=earlier.compared_with(after),
        makes_store=False,
    )
    step = writer(store, name, [before], {"snakemake:wildcards": {"well": scope}}, **fields)
    return step.write(Target(store, on_root=True), [observed])


def recorded(store):
    problems, _, unrecorded = check_recorded(ShallowStore(open_hierarchy(store), Identifier(Workers(1))))
    return [problem.removeprefix(f"{store}/") for problem in problems], unrecorded


def purge(level):
    next(path for path in sorted(level.rglob("*")) if path.is_file() and path.name[0].isdigit()).unlink()


@pytest.fixture
def plate(tmp_path):
    return write_plate(tmp_path / "plate.zarr", wells=WELLS, fields=3, levels=1)


@pytest.fixture
def copied(plate, tmp_path):
    copy = copy_of(plate, tmp_path / "copy.zarr")
    zarrtrail.record(copy, "cp", "9", name="copy", inputs=plate)
    return copy


def test_a_step_says_what_it_did_to_each_image(plate, tmp_path):
    result = copy_of(plate, tmp_path / "result.zarr")
    array(result / "A/1/0/0", "r+")[0, 0, 0] += 1
    scale = [{"type": "scale", "scale": [1, 7, 7]}]
    edit_ngff(
        result / "A/1/1", lambda n: n["multiscales"][0]["datasets"][0].update(coordinateTransformations=scale)
    )
    shutil.rmtree(result / "A/2/2")
    add_label(result / "A/3/0"), add_label(result / "A/3/1")
    zarrtrail.record(result, "tool", "1", inputs=plate)
    images, labels, paths = RecordedStep(steps(result)[0]).effects
    assert images == {"changed-values": 1, "changed-geometry": 1, "unchanged": 6, "removed": 1}
    assert labels == {"new": {"nuclei": 2}}
    assert paths == {"changed-values": ["A/1/0"], "changed-geometry": ["A/1/1"], "removed": ["A/2/2"]}
    assert RecordedStep(steps(result / "A/1/1")[0]).effects.images == {"changed-geometry": 1}
    assert RecordedStep(steps(result / "A/1/1")[0]).execution == RecordedStep(steps(result)[0]).execution


def test_a_step_names_the_tables_that_it_made_or_changed(tmp_path):
    raw = write_image(tmp_path / "raw.zarr")
    for name in ("kept", "edited"):
        write_array(raw / "tables" / name, array(raw / "0")[0])
    result = copy_of(raw, tmp_path / "result.zarr")
    array(result / "tables/edited", "r+")[0, 0] += 1
    add_label(result)
    zarrtrail.record(result, "tool", "1", inputs=raw)
    outputs = steps(result)[0]["outputs"]
    assert [written["path"] for written in outputs] == [".", "labels/nuclei", "tables/edited"]
    assert outputs[1]["id"] == zarrtrail.identity(result)[1].iscc
    job(result, ".", lambda: write_array(result / "tables/new", array(raw / "0")[1]))
    assert [written["path"] for written in steps(result)[1]["outputs"]] == [".", "tables/new"]


@pytest.mark.parametrize("fields", [2, 4, 15])
def test_a_job_adds_at_most_4_kb_to_a_plates_root(tmp_path, fields):
    raw = write_plate(tmp_path / "raw.zarr", fields=fields, zarr_format=3, levels=1, shape=(1, 4, 4))
    result = copy_of(raw, tmp_path / "result.zarr")
    tiles = [tmp_path / f"tile{number}.bin" for number in range(3 * fields)]
    for tile in tiles:
        tile.write_text(tile.name)
    for field in range(fields):
        add_label(result / f"A/1/{field}", shape=(4, 4))
    size = (result / "zarr.json").stat().st_size
    zarrtrail.record(result, "tool", "1", inputs=[raw, *tiles])
    assert (result / "zarr.json").stat().st_size - size <= 4000
    assert recorded(result) == ([], [])


def test_a_large_plate_is_named_once_and_a_taken_field_alone(copied, tmp_path):
    result = copy_of(copied, tmp_path / "result.zarr")
    zarrtrail.record(result, "tool", "1", inputs=copied)
    first, second = steps(result)
    assert [(read["name"], read["zarrtrail:images"]) for read in second["inputs"]] == [("copy.zarr", 9)]
    assert second["inputs"][0]["checksum"] == first["outputs"][0]["checksum"]
    for well in WELLS:
        job(copied, well, lambda well=well: add_label(copied / well / "0"), name=f"segment {well}")
    field = copy_of(copied / "A/2/0", tmp_path / "field.zarr")
    zarrtrail.record(field, "tool", "1", name="take", inputs=copied)
    assert user_steps(field) == ["copy", "segment A/2", "take"]
    assert [read["name"] for read in steps(field)[-1]["inputs"]] == ["copy.zarr/A/2/0"]
    assert RecordedStep(steps(field)[-1]).effects.images == {"unchanged": 1}
    assert recorded(field) == ([], []) and not (field / names.IDENTITIES).exists()


def test_inherited_steps_are_in_time_order_and_name_no_node_of_the_new_store(tmp_path):
    left, right = (write_image(tmp_path / f"{name}.zarr", levels=1) for name in ("left", "right"))
    foreign = {"name": "foreign", "software": {"name": "x", "version": "1"}, "outputs": [{"path": "0"}]}
    zarr.open_group(right).attrs["provenance:steps"] = [foreign]
    for store, name, time in (
        (left, "a", "09:00:00Z"),
        (right, "b", "11:30:00+02:00"),
        (left, "c", "10:00:00Z"),
    ):
        zarrtrail.record(store, "tool", "1", name=name, started=f"2026-01-02T{time}")
    result = copy_of(right, tmp_path / "result.zarr")
    zarrtrail.record(result, "tool", "1", name="merge", inputs=[right, left])
    assert user_steps(result) == ["foreign", "a", "b", "c", "merge"]
    assert ["path" in step["outputs"][0] for step in steps(result)] == [False] * 4 + [True]
    assert steps(result)[0]["outputs"][0]["uri"] == (right / "0").as_uri()


def test_a_job_on_one_well_keeps_the_times_that_an_engine_looks_at(plate):
    watched = [plate, plate / ".zattrs", plate / "A/1", plate / "A/1/.zattrs"]
    for path in watched:
        os.utime(path, (1000, 1000))
    assert job(plate, "A/1", lambda: add_label(plate / "A/1/0")) == ["A/1", "A/1/0/labels/nuclei", "."]
    assert {path.stat().st_mtime for path in watched} == {1000}
    assert [step["zarrtrail:scope"] for step in steps(plate)] == ["A/1"]


def test_a_purged_chunk_is_named_in_a_copied_image_and_after_jobs_for_each_well(plate, copied):
    assert recorded(plate) == ([], [found.node_path for found in zarrtrail.identity(plate)])

    def work(well):
        add_label(copied / well / "0")
        array(copied / well / "1/0", "r+")[0, 0, 0] += 1

    for well in WELLS[:2]:
        job(copied, well, lambda well=well: work(well))
    job(copied, "A/2/0", lambda: shutil.rmtree(copied / "A/2/0/labels"))
    assert recorded(copied) == ([], [])
    purge(copied / "A/3/2/0"), purge(copied / "A/1/0/labels/nuclei/0")
    shutil.rmtree(copied / "A/3/0")
    (copied / "A/2/2/0/0.0.0").write_bytes(b"half")
    add_label(copied / "A/3/1", "untracked")
    problems, unrecorded = recorded(copied)
    assert problems.pop(1).startswith("A/2/2 cannot be read")
    assert problems == [
        "A/3/0 is missing: the step copy recorded it",
        "A/1/0/labels/nuclei has other pixels than the step well recorded",
        "A/3/2 has other pixels than the step copy recorded",
    ]
    assert unrecorded == ["A/3/1/labels/untracked"]


def test_the_digest_vouches_for_a_plate_that_lost_its_list(copied):
    (copied / names.IDENTITIES).unlink()
    assert recorded(copied) == ([], [])
    purge(copied / "A/3/2/0")
    assert "has lost the list" in recorded(copied)[0][0]


def test_a_shallow_store_is_checked_through_its_sources(plate, copied):
    assert referring(copied, plate).result == "normalized"
    assert recorded(copied) == ([], [])
    purge(plate / "A/1/1/0")
    (problem,) = recorded(copied)[0]
    assert problem.startswith("A/1/1 cannot be read")


def test_another_tools_later_step_leaves_a_changed_image_unrecorded(tmp_path):
    image = write_image(tmp_path / "image.zarr")
    zarrtrail.record(image, "tool", "1")
    zarr.open_group(image).attrs["provenance:steps"] = [*steps(image), {"software": {"name": "x"}}]
    assert recorded(image) == ([], [])
    array(image / "0", "r+")[0, 0, 0] += 1
    assert recorded(image) == ([], ["."])


def test_the_lineage_survives_deleting_and_renaming(tmp_path):
    raw = write_image(tmp_path / "raw.zarr", levels=1)
    middle = copy_of(raw, tmp_path / "middle.zarr")
    zarrtrail.record(middle, "tool", "1", name="denoise", inputs=raw)
    final = copy_of(middle, tmp_path / "final.zarr")
    zarrtrail.record(final, "tool", "1", name="segment", inputs=middle)
    (table := tmp_path / "cells.csv").write_text("area\n")
    zarrtrail.run(["touch", table], final, table, name="measure")
    loose = zarrtrail.log(table)[-1]
    shutil.rmtree(middle)
    renamed = final.rename(tmp_path / "renamed.zarr")
    lineage = Lineage({str(renamed): [RecordedStep(step) for step in steps(renamed)]}, [RecordedStep(loose)])
    found = [
        (os.path.basename(at), p.depth, [s.title for s in p.steps]) for at, p in lineage.datasets.items()
    ]
    assert found == [
        ("raw.zarr", 0, []),
        ("middle.zarr", 1, ["denoise"]),
        ("renamed.zarr", 2, ["segment"]),
        ("cells.csv", 3, ["measure"]),
    ]


def test_the_methods_paragraph(plate, tmp_path, command):
    result = copy_of(plate, tmp_path / "result.zarr")
    zarrtrail.record(result, "cp", "unknown", name="copy", inputs=plate)
    normalized(result, plate)
    zarrtrail.restore(result)
    for well, size in zip(WELLS, (1, 1, 40), strict=True):
        parameters = {"size": size, "place": str(result / well), "c": well[-1], "password": "secret"}
        job(result, well, lambda well=well: add_label(result / well / "0"), "segment", parameters=parameters)
    zarrtrail.record(result / "A/1/0/labels/nuclei", "napari", "0.6", name="proofread")
    assert command("log", result, "--methods").stdout == (
        'First, the step "copy" (cp [fill in: version]) changed no image or label. '
        "Parameters: [fill in: parameters, if any]. "
        'Next, the step "segment" (tool 1) made the label "nuclei" of 2 images, in 2 jobs. '
        "Parameters: size = 1. "
        'Next, the step "segment" (the same software) made the label "nuclei". Parameters: size = 40. '
        'Next, the step "proofread" (napari 0.6) wrote the label "nuclei". '
        "Parameters: [fill in: parameters, if any].\n"
    )
    assert "no recorded step" in zarrtrail.log(plate, methods=True)


def test_of_overlapping_jobs_the_one_that_ended_last_is_believed(tmp_path):
    image = write_image(tmp_path / "image.zarr", levels=1)
    seen = {"01": snapshot(image)}
    array(image / "0", "r+")[0, 0, 0] += 1
    seen["02"] = snapshot(image)
    for day in ("02", "01"):
        step = writer(image, None, extra={"snakemake:rule": "fill"}, ended=f"2026-01-{day}T00:00:00Z")
        findings = compare(seen[day].nodes, image.name, Candidates([])).findings
        step.write(Target(image), [Observed(".", findings)])
    assert recorded(image) == ([], [])
    assert RecordedStep(steps(image)[0]).effects is None


@pytest.mark.filterwarnings("ignore:As of version 0.4.0, the parser argument")
def test_a_lossless_conversion_is_told_from_a_lossy_one(tmp_path):
    import tifffile

    values = pixels()
    tifffile.imwrite(file := tmp_path / "scan.ome.tif", values, metadata={"axes": "CYX"})
    for name, written, effect in (("exact", values, "converted"), ("lossy", values // 2, "new")):
        store = write_image(tmp_path / f"{name}.zarr", written, levels=1)
        zarrtrail.record(store, "converter", "1", inputs=file)
        assert RecordedStep(steps(store)[0]).effects.images == {effect: 1}


def test_a_zips_history_lies_beside_it_and_is_bound_to_its_content(tmp_path, caplog):
    raw = write_image(tmp_path / "raw.zarr")
    zarrtrail.record(raw, "tool", "1", name="acquire")
    archive = tmp_path / "packed.zarr.zip"
    shutil.make_archive(archive.with_suffix(""), "zip", raw)
    packed, before = archive.read_bytes(), read_input(StepInput(snapshot(raw)))
    findings = compare(snapshot(archive).nodes, archive.name, Candidates([before.snapshot])).findings
    writer(archive, "pack", [before]).write(Target(archive), [Observed(".", findings, attributed=True)])
    assert archive.read_bytes() == packed
    assert json.loads(history_file(archive).read_text())["schema"] == 1
    assert [step["name"] for step in zarrtrail.log(archive)] == ["acquire", "pack"]
    assert recorded(archive) == ([], [])
    shutil.unpack_archive(archive, result := tmp_path / "result.zarr")
    writer(result, "unpack", [read_input(StepInput(snapshot(archive)))]).write(Target(result), [Observed()])
    assert user_steps(result) == ["acquire", "pack", "unpack"]
    add_label(raw)
    shutil.make_archive(archive.with_suffix(""), "zip", raw)
    assert [step["name"] for step in zarrtrail.log(archive)] == ["acquire"]
    assert "describes other content" in caplog.text


def test_writing_to_one_well_looks_at_no_other_and_keeps_the_consolidated_copy_true(plate, monkeypatch):
    zarr.consolidate_metadata(plate)
    before = read_input(StepInput(snapshot(plate, "A/1"), top="A/1"))
    add_label(plate / "A/1/0")
    findings = compare(snapshot(plate, "A/1").nodes, plate.name, Candidates([before.snapshot])).findings
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(str(path)) or scandir(path))
    writer(plate, None, [before]).write(
        Target(plate, on_root=True), [Observed("A/1", findings, attributed=True)]
    )
    assert str(plate / "A/1") in listed and not [path for path in listed if "A/2" in path]
    consolidated = zarr.open_group(plate, mode="r", use_consolidated=True)
    assert consolidated["A/1/0/labels/nuclei"].attrs["provenance:steps"] and consolidated["A/2/0/0"].shape
