"""Pipelines in the shapes of public ones. Each gets its history, and then has nothing to do."""

import hashlib

import pytest

import zarrtrail
from snakefiles import rule, target
from stores import files, steps, user_steps


def last_step(node):
    return [step for step in zarrtrail.log(node) if "snakemake:rule" in step][-1]


def artifacts(pipeline):
    assert pipeline.summary()["problems"] == []
    return [artifact["path"] for artifact in pipeline.summary()["artifacts"]]


def test_new_pixels_and_masks_in_temporary_and_zipped_stores(pipeline):
    """As SPIMquant and SPIMprep."""
    pipeline.write(
        """
        rule all:
            input: "results/mask.zarr", "results/volume.csv"
        rule correct:
            input: "data/raw.zarr"
            output: temp(directory("work/corrected.zarr"))
            shell: "python step.py brighten {input} {output} 1"
        rule pack:
            input: "work/corrected.zarr"
            output: "results/corrected.zarr.zip"
            shell: "(cd {input}; python -m zipfile -c ../../{output} .zattrs .zgroup 0 1); "
                "sha256sum {output} >sum"
        rule mask:
            input: "results/corrected.zarr.zip"
            output: directory("results/mask.zarr")
            shell: "python -m zipfile -e {input} {output}; python step.py brighten {output} {output} 2"
        rule volume:
            input: "results/mask.zarr"
            output: "results/volume.csv"
            shell: "python step.py read {input} {output}"
        """
    )
    pipeline.run()
    results = pipeline.folder / "results"
    archive = results / "corrected.zarr.zip"
    assert (pipeline.folder / "sum").read_text()[:64] == hashlib.sha256(archive.read_bytes()).hexdigest()
    assert [step["name"] for step in zarrtrail.log(archive)] == ["correct", "pack"]
    assert user_steps(pipeline["mask"]) == ["correct", "pack", "mask"]
    assert artifacts(pipeline) == ["corrected.zarr.zip", "mask.zarr"]
    (measured,) = pipeline.measuring_steps()
    table = (results / "volume.csv").read_bytes()
    assert (measured["name"], measured["inputs"][0]["uri"]) == ("volume", pipeline["mask"].as_uri())
    assert measured["outputs"][0]["checksum"] == "sha256:" + hashlib.sha256(table).hexdigest()
    assert "Nothing to be done" in pipeline.run()


def test_one_store_with_documents_and_flags_as_outputs(any_pipeline):
    """As sopa: a param names the store before it exists, and every later rule changes it in place."""
    p = any_pipeline
    p.write(
        """
        STORE = "results/sample.zarr"
        rule all:
            input: STORE + "/.cache/checked"
        rule convert:
            output: STORE + "/.zgroup"
            params: store=STORE
            shell: "python step.py container data/raw.z* {params.store}"
        rule patches:
            input: STORE + "/.zgroup"
            output: touch(STORE + "/.cache/patches")
            params: store=STORE
            shell: "true"
        rule segment:
            input: STORE + "/.cache/patches"
            output: STORE + "/.cache/segmented"
            params: store=STORE
            shell: "python step.py add {params.store}/images/dapi cells; touch {output}"
        rule check:
            input: STORE + "/.zgroup", STORE + "/.cache/segmented"
            output: touch(STORE + "/.cache/checked")
            shell: "true"
        """
    )
    p.run()
    assert user_steps(p["sample"]) == ["convert", "segment"]
    assert user_steps(p["sample"] / "images/dapi") == []  # it is a copy of the raw image
    assert user_steps(p["sample"] / "images/dapi/labels/cells") == ["segment"]
    assert artifacts(p) == ["sample.zarr"]
    assert "Nothing to be done" in p.run()


def test_fields_and_labels_as_outputs_before_their_plate_has_a_root(pipeline):
    """As brieflow."""
    pipeline.write(
        """
        WELLS = ["1", "2"]
        rule all:
            input: "results/plate.zarr/.zattrs", expand("results/plate.zarr/A/{w}/0/labels/cells", w=WELLS)
        rule field:
            input: "data/raw.zarr"
            output: "results/plate.zarr/A/{w}/0/.zattrs"
            shell: "cp -r {input}/. $(dirname {output})"
        rule plate:
            input: expand("results/plate.zarr/A/{w}/0/.zattrs", w=WELLS)
            output: "results/plate.zarr/.zattrs"
            shell: "python step.py describe results/plate.zarr"
        rule segment:
            input: "results/plate.zarr/A/{w}/0/.zattrs", "results/plate.zarr/.zattrs"
            output: directory("results/plate.zarr/A/{w}/0/labels/cells")
            shell: "python step.py add $(dirname {input[0]}) cells"
        """
    )
    assert "scope" not in pipeline.run()
    plate = pipeline["plate"]
    for well in "12":
        field = plate / "A" / well / "0"
        assert (user_steps(field), user_steps(field / "labels/cells")) == (["field"], ["segment"])
        assert last_step(field / "labels/cells")["snakemake:wildcards"] == {"w": well}
        assert (field / "0/0.0").exists()
    assert user_steps(plate) == ["field", "field", "plate", "segment", "segment"]
    assert artifacts(pipeline) == ["plate.zarr"]
    assert zarrtrail.verify(plate, recorded=True).ok
    assert "Nothing to be done" in pipeline.run()


def test_batch_jobs_that_fill_one_array_at_the_same_time(pipeline):
    """As AMST2. No job can be told from the other, so each step goes on the top alone."""
    pipeline.write(
        """
        rule all:
            input: expand("results/batch{n}.done", n=[1, 2])
        rule create:
            output: "results/volume.zarr.done"
            shell: "python step.py container data/raw.z* results/volume.zarr; touch {output}"
        rule fill:
            input: "results/volume.zarr.done"
            output: touch("results/batch{n}.done")
            shell: "python step.py meet {wildcards.n} 2; sh fill.sh {wildcards.n}"
        """
    )
    image = "results/volume.zarr/images/dapi"
    (pipeline.folder / "fill.sh").write_text(f"python step.py brighten {image} {image} $1")
    assert pipeline.run().count("zarrtrail.steps.fill.scope") == 1
    assert user_steps(pipeline["volume"]) == ["create", "fill", "fill"]
    assert user_steps(pipeline["volume"] / "images/dapi") == []
    assert zarrtrail.verify(pipeline["volume"], recorded=True).ok
    assert artifacts(pipeline) == ["volume.zarr"]
    assert "Nothing to be done" in pipeline.run()


@pytest.mark.slow
def test_conversion_alone_and_a_store_that_no_rule_names(pipeline):
    """As vitessce's demos. The second store is hidden in a script."""
    (pipeline.folder / "scan.tif").write_bytes(b"pixels")
    (pipeline.folder / "hide.sh").write_text("cp -r data/raw.zarr results/hidden.zarr; echo 1 >$1")
    convert = rule("convert", '"scan.tif"', 'directory("results/a.zarr")', "cp -r data/raw.z* {output}")
    hide = rule("hide", '"results/a.zarr"', '"results/log.txt"', "sh hide.sh {output}")
    pipeline.write(target("results/log.txt") + convert + hide)
    assert pipeline.run().count("rule hide: results/hidden.zarr was written without being named") == 1
    (step,) = steps(pipeline["a"])
    assert [read["name"] for read in step["inputs"]] == ["raw.zarr", "scan.tif"]
    assert step["inputs"][1]["checksum"] == "sha256:" + hashlib.sha256(b"pixels").hexdigest()
    assert [problem["path"] for problem in pipeline.summary()["problems"]] == ["rule hide"]
    assert "without being named" in (pipeline.folder / "results/zarrtrail/report.html").read_text()


WELLS = """
rule all:
    input: expand("flags/{c}.done", c=[1, 2])
rule convert:
    output: directory("results/plate.zarr")
    shell: "python step.py plate data/raw.zarr {output} 3"
rule well:
    input: plate="results/plate.zarr"
    output: touch("flags/{c}.done")
    shell: "python step.py meet {wildcards.c} 2; python step.py add {input}/A/{wildcards.c}/0 nuclei"
"""


def test_jobs_for_each_well_name_their_own_labels_and_touch_no_other_well(pipeline):
    pipeline.write(WELLS, steps={"well": {"scope": "results/plate.zarr/A/{c}"}})
    pipeline.run("results/plate.zarr")
    plate = pipeline["plate"]
    before, size = files(plate / "A/3"), (plate / ".zattrs").stat().st_size
    assert "scope" not in pipeline.run()
    for well in "12":
        (step,) = steps(plate / "A" / well / "0/labels/nuclei")
        assert step["snakemake:wildcards"] == {"c": well}
    assert files(plate / "A/3") == before
    assert (plate / ".zattrs").stat().st_size - size < 2 * 4000
    assert zarrtrail.verify(plate, deep=True).ok
    assert "Nothing to be done" in pipeline.run()


def test_a_store_that_a_param_makes_and_a_later_rule_is_declared_to_modify(pipeline):
    own = "params: 'results/a.zarr'"
    make = rule("make", "'data/raw.zarr'", "touch('made')", "cp -r {input} {params}", own)
    edit = rule("edit", "'made'", "touch('edited')", "python step.py add {params} cells", own)
    pipeline.write(target("edited") + make + edit, steps={"edit": {"in_place": "results/a.zarr"}})
    pipeline.run()
    assert (user_steps(pipeline["a"]), pipeline.shallow()) == (["make", "edit"], ["a"])
