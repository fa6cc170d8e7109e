"""An export of some wells holds nothing about the others."""

import json
import re
import shutil
from pathlib import Path

import jsonschema
import pytest
import zarr

import zarrtrail
from stores import (
    SHARED,
    add_label,
    array,
    attributes,
    copy_of,
    group,
    pixels,
    snakemake,
    steps,
    write_image,
    write_plate,
)

DONORS = {"A/1": "DONOR-1001", "A/2": "DONOR-2002", "B/2": "DONOR-3003"}
ABOUT_OTHERS = r"DONOR-2002|DONOR-3003|[AB]/2|[AB]%2F2"
LEFT_OUT = "zarrtrail:left_out"

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:Object at")


def plate_at(path, fields=1, **options):
    return write_plate(path, tuple(DONORS), fields, levels=1, **options)


def exported(plate, only="A/1"):
    """Export a well, and check what must hold of any such export."""
    zarr.consolidate_metadata(plate)
    out = zarrtrail.export(plate, plate.with_name("one.zarr"), only=only)
    codes = {found.iscc for found in zarrtrail.identity(plate)}
    codes -= {found.iscc for found in zarrtrail.identity(out)}
    for file in filter(Path.is_file, out.rglob("*")):
        text = file.read_text(errors="replace")
        assert not re.findall("|".join([ABOUT_OTHERS, *codes]), text), file
    (verdict,) = zarrtrail.verify(out, recorded=True).stores
    assert (verdict.problems, verdict.notes) == ((), ())
    if SHARED.is_dir():
        schema = json.loads((SHARED / "provenance/schema.json").read_text())
        jsonschema.validate(attributes(out), schema)
    return out


def named(node, name):
    return [step for step in steps(node) if step.get("name") == name]


@pytest.mark.parametrize("scoped", [True, False])
@pytest.mark.slow
def test_the_jobs_of_other_wells_go(tmp_path, scoped):
    plate_at(tmp_path / "raw.zarr", fields=3)
    place = 'well="results/plate.zarr/{row}/{column}",' if scoped else "unscoped=True,"
    (tmp_path / "Snakefile").write_text(f"""
config["donors"] = {DONORS}
rule all:
    input: expand("results/{{well}}.done", well=config["donors"])
rule convert:
    input: "raw.zarr"
    output: directory("results/plate.zarr")
    shell: "cp -r {{input}} {{output}}"
rule label:
    input: "results/plate.zarr"
    output: touch("results/{{row}}/{{column}}.done")
    threads: 2
    params:
        {place}
        donor=lambda w: config["donors"][f"{{w.row}}/{{w.column}}"],
        everyone=list(config["donors"].values()),
        size=30,
    shell: "true {{params.donor}}; python label.py {{input}}/{{wildcards.row}}/{{wildcards.column}}/0"
import zarrtrail
include: zarrtrail.RULES
""")
    (tmp_path / "label.py").write_text(
        f"import sys\nsys.path.append({str(Path(__file__).parents[1])!r})\n"
        "import stores\nstores.add_label(sys.argv[1], seed=list(sys.argv[1].encode()), levels=1)"
    )
    snakemake(tmp_path)
    out = exported(tmp_path / "results/plate.zarr")
    (job,) = (step for step in named(out, "label") if "parameters" in step)
    assert (job["parameters"]["donor"], job["parameters"]["size"]) == ("DONOR-1001", 30)
    assert job["snakemake:wildcards"] == {"row": "A", "column": "1"}
    assert job["zarrtrail:command"].startswith("true DONOR-1001; python label.py")
    assert "parameters" in job[LEFT_OUT]
    assert len(named(out, "convert")) == 1
    assert 'made the label "nuclei"' in zarrtrail.log(out, methods=True)


@pytest.mark.parametrize("fields", [1, 9])
@pytest.mark.slow
def test_jobs_that_each_copied_the_plate(tmp_path, zarr_format, fields):
    earlier = plate_at(tmp_path / "raw.zarr", fields, zarr_format=zarr_format)
    for number, (well, donor) in enumerate(DONORS.items()):
        plate = copy_of(earlier, tmp_path / f"plate{number}.zarr")
        for field in range(fields):
            add_label(plate / well / str(field), seed=100 + 10 * number + field, levels=1)
        zarrtrail.record(plate, "tool", "1", name="label", inputs=earlier, parameters={"donor": donor})
        earlier = plate
    out = exported(plate)
    assert [step["parameters"] for step in steps(out) if "parameters" in step] == [{"donor": "DONOR-1001"}]
    array(out / "A/1/0/0", "r+")[0, 0, 0] += 1
    assert not zarrtrail.verify(out, recorded=True).ok


def test_jobs_that_cannot_be_told_apart_keep_what_they_share(tmp_path):
    plate = plate_at(tmp_path / "plate.zarr")
    for donor in DONORS.values():
        extra = {"zarrtrail:command": f"tool {donor}"}
        zarrtrail.record(plate, "tool", "1", parameters={"donor": donor, "size": 30}, extra=extra)
    jobs = steps(exported(plate))
    assert [job["parameters"] for job in jobs] == [{"size": 30}] * 3
    assert {"parameters", "zarrtrail:command"} <= set(jobs[0][LEFT_OUT])


def test_a_lone_step_that_may_be_another_wells_keeps_no_parameter(tmp_path):
    plate = plate_at(tmp_path / "plate.zarr")
    zarrtrail.record(plate, "tool", "1", parameters={"well": "A02", "donor": "DONOR-2002"})
    (step,) = steps(exported(plate))
    assert "parameters" not in step


@pytest.mark.parametrize("merge", ["copies", "rewrites", "changes"])
def test_a_plate_that_was_merged_from_a_store_for_each_well(tmp_path, merge):
    plate = plate_at(tmp_path / "plate.zarr")
    stores = []
    for number, (well, donor) in enumerate(DONORS.items()):
        values = pixels(seed=50 + number)
        raw = write_image(tmp_path / f"raw/{donor}.zarr", values, levels=1)
        zarrtrail.record(raw, "scope", "1", name="acquire", parameters={"donor": donor})
        store = write_image(tmp_path / f"corrected/{donor}.zarr", values + 1, levels=1)
        zarrtrail.record(store, "tool", "1", name="correct", inputs=raw, parameters={"of": donor, "size": 3})
        stores.append(store)
        shutil.rmtree(plate / well / "0")
        if merge == "copies":
            copy_of(store, plate / well / "0")
        else:
            write_image(plate / well / "0", values + (1 if merge == "rewrites" else 2), levels=1)
    zarrtrail.record(plate, "merger", "1", name="merge", inputs=stores)
    out = exported(plate)
    (merged,) = named(out, "merge")
    assert "inputs" in merged[LEFT_OUT]
    if merge == "changes":  # nothing says which store became which well
        assert [step["parameters"] for step in named(out, "correct")] == [{"size": 3}] * 3
    else:
        assert [step["name"] for step in steps(out)] == ["acquire", "correct", "merge"]
        assert steps(out)[1]["parameters"] == {"of": "DONOR-1001", "size": 3}
        assert [read["name"] for read in merged["inputs"]] == ["DONOR-1001.zarr"]


@pytest.mark.parametrize("fields", [1, 3])
def test_a_step_on_the_whole_plate_keeps_what_is_about_the_plate_or_this_well(tmp_path, zarr_format, fields):
    raw = plate_at(tmp_path / "raw.zarr", fields, zarr_format=zarr_format)
    plate = copy_of(raw, tmp_path / "plate.zarr")
    for number, (well, donor) in enumerate(DONORS.items()):
        array(plate / well / "0/0", "r+")[0, 0, 0] += 1
        add_label(plate / well / "0", donor, seed=100 + number, levels=1)
    donors = list(DONORS.values())
    files = [tmp_path / name for name in ("model.pt", *(f"{donor}.txt" for donor in donors))]
    for file in files:
        file.write_text(file.name)
    single = {"size": 30, "model": "cyto", "sigma": [2, 2], "options": {"gpu": True, "flow": 0.4}}
    listing = {
        "by_well": DONORS,
        "rows": [{"well": well, "donor": donor} for well, donor in DONORS.items()],
        "listed": donors,
        "joined": ",".join(donors),
        "ages": dict.fromkeys(donors, 40),
        "doses": [1, 2, 3],
        "control": "DONOR-2002",
        "control_well": "B02",
        **{f"donor{number}": donor for number, donor in enumerate(donors)},
    }
    extra = {
        "zarrtrail:command": ["tool", *donors],
        "zarrtrail:config": {"size": 30, "donors": {"treated": donors[0], "untreated": donors[1]}},
        "zarrtrail:format": 2,
        "other:samples": donors,
    }
    zarrtrail.record(plate, "tool", "1", inputs=[raw, *files], parameters=single | listing, extra=extra)
    out = exported(plate)
    own = {"by_well": {"A/1": "DONOR-1001"}, "rows": [{"well": "A/1", "donor": "DONOR-1001"}]}
    for node in (out, out / "A/1/0", out / "A/1/0/labels/DONOR-1001"):
        (step,) = steps(node)
        assert (step["parameters"], step["zarrtrail:config"]) == (single | own, {"size": 30})
        assert step["software"] == {"name": "tool", "version": "1"}
        assert {"parameters", "inputs", "zarrtrail:command", "other:samples"} <= set(step[LEFT_OUT])
    assert [read["name"] for read in steps(out / "A/1/0")[0]["inputs"]] == ["raw.zarr/A/1/0", "model.pt"]
    crate = json.loads((out / "ro-crate-metadata.json").read_text())
    (action,) = (entity for entity in crate["@graph"] if entity["@type"] == "CreateAction")
    assert "parameters" in action["disambiguatingDescription"]
    whole = zarrtrail.export(plate, tmp_path / "whole.zarr", only=list(DONORS))
    assert steps(whole)[0]["parameters"] == single | listing


def test_the_images_of_a_collection_count_as_wells(tmp_path):
    earlier = tmp_path / "raw.zarr"
    group(earlier, "w", zarr_format=2)
    for number, donor in enumerate(DONORS.values()):
        write_image(earlier / donor, pixels(seed=number), levels=1)
    store = copy_of(earlier, tmp_path / "all.zarr")
    for number, donor in enumerate(DONORS.values()):
        add_label(store / donor, seed=100 + number, levels=1)
    zarrtrail.record(store, "tool", "1", inputs=earlier, parameters={"size": 30, "first": "DONOR-2002"})
    assert steps(exported(store, "DONOR-1001"))[0]["parameters"] == {"size": 30}


def test_a_node_that_loses_every_step_has_no_history(tmp_path):
    plate = plate_at(tmp_path / "plate.zarr")
    step = {"software": {"name": "tool", "version": "1"}, "outputs": [{"path": "A/2/0"}]}
    group(plate).attrs["provenance:steps"] = [step]
    out = zarrtrail.export(plate, tmp_path / "one.zarr", only="A/1")
    assert list(attributes(out)) == ["plate"]


def test_another_tools_steps_on_the_whole_plate_stay(tmp_path):
    plate = plate_at(tmp_path / "plate.zarr")
    step = {"software": {"name": "tool", "version": "1"}, "parameters": {"size": 30}}
    by_path = step | {"name": "by path", "outputs": [{"path": "A/2/0"}, {"path": "A/1/0"}]}
    by_uri = step | {"name": "by URI", "outputs": [{"uri": "s3://bucket/plate.zarr"}]}
    group(plate).attrs["provenance:steps"] = [step, by_uri, by_path]
    out = zarrtrail.export(plate, tmp_path / "one.zarr", only="A/1")
    assert steps(out) == [step, by_uri, by_path | {"outputs": [{"path": "A/1/0"}], LEFT_OUT: ["outputs"]}]


@pytest.mark.parametrize("name", ["well.zarr", "well.zip"])
def test_a_well_that_is_named_by_its_path_tells_nothing_of_the_others(tmp_path, name):
    raw = write_plate(tmp_path / "raw.zarr", fields=1)
    plate = copy_of(raw, tmp_path / "plate.zarr")
    add_label(plate / "A/1/0")
    zarrtrail.record(plate, "tool", "1", inputs=raw, parameters={"donors": {"A/1": "ALICE", "B/2": "BOB"}})
    exported = zarrtrail.export(plate / "A/1", tmp_path / name)
    written = [file.read_bytes() for file in (exported, *exported.rglob("*")) if file.is_file()]
    assert any(b"ALICE" in data for data in written) and not any(b"BOB" in data for data in written)
    assert zarrtrail.diff(exported, plate / "A/1").same
