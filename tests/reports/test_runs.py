"""The pages of real runs. Those of Slurm and Nextflow are checked where these engines are tested."""

import json
import shutil

import pytest

import zarrtrail
from biomero.handoff import ROOT, Site
from pages import page_text, show
from pipelines.conftest import Pipeline
from stores import PROJECT, normalized, pixels, snakemake, write_image, write_plate

IN_PLACE = """
WELLS = ["A/1", "B/2"]

rule all:
    input: "results/areas.csv"

rule convert:
    input: "data/plate.zarr"
    output: directory("results/plate.zarr")
    shell: "cp -r {input} {output}"

rule segment:
    input: "results/plate.zarr"
    output: touch("flags/{row}/{column}.done")
    params: well="results/plate.zarr/{row}/{column}", sigma=2
    shell: "python step.py add {params.well}/0 nuclei"

rule measure:
    input: expand("flags/{well}.done", well=WELLS), plate="results/plate.zarr"
    output: "results/areas.csv"
    shell: "python step.py read {input.plate}/A/1/0 {output}"
"""

FAILING = """
rule all:
    input: expand("results/{name}.zarr", name=["a", "b", "broken"])

rule denoise:
    input: "data/raw.zarr"
    output: temp(directory("results/denoised.zarr"))
    shell: "python step.py brighten {input} {output} 1"

rule segment:
    input: "results/denoised.zarr"
    output: directory("results/{name,[ab]}.zarr")
    shell: "python step.py label {input} {output} {wildcards.name}"

rule track:
    input: "results/a.zarr", "results/b.zarr"
    output: directory("results/broken.zarr")
    shell: "exit 1"
"""


def run(folder, rules, **options):
    shutil.copy(PROJECT / "tests/pipelines/step.py", folder)
    (folder / "Snakefile").write_text(f"{rules}\nimport zarrtrail\ninclude: zarrtrail.RULES\n")
    snakemake(folder, **options)
    return folder / "results/zarrtrail/report.html"


def test_a_pipeline_that_works_in_place(browser, tmp_path):
    write_plate(tmp_path / "data/plate.zarr", fields=1, shape=(16, 20), compressors=None)
    page = run(tmp_path, IN_PLACE)
    zarrtrail.report(tmp_path / "results", again := tmp_path / "again.html")
    ran = "What ran 3 steps 4 jobs convert, segment, measure. Labels made: nuclei. Files made: areas.csv."
    assert page_text(page, "ran") == page_text(again, "ran") == ran
    browser.open(page)
    assert "No problems" in browser.text("#attention")
    assert browser.texts("#steps summary b") == ["convert", "segment", "measure"]
    assert browser.texts(".history summary b") == ["convert", "segment"]
    assert browser.texts(".history summary small")[1].endswith("2 jobs")
    assert browser.texts(".card.file b") == ["areas.csv"]
    browser.click(".well[title^='B/2']")
    assert "well=results/plate.zarr/B/2" in browser.text(".chosen summary")


def test_a_deleted_intermediate_and_a_failed_job(tmp_path):
    write_image(tmp_path / "data/raw.zarr", pixels((64, 64)), compressors=None)
    page = run(tmp_path, FAILING, fails=True)
    assert not (tmp_path / "results/denoised.zarr").exists()
    assert page_text(page, "problems").startswith("1 problem to look at rule track")
    assert page_text(page, "changing").startswith(
        "Steps that changed pixels 1 of 2 denoise: pixel values changed"
    )


def test_a_run_that_copies_nothing_leads_with_what_ran(browser, raw, tmp_path):
    zarrtrail.record(raw, "convert", "1")
    show(browser, raw, tmp_path)
    assert browser.texts(".figure h2") == ["What ran", "Steps that changed pixels", "On disk", "Attention"]
    assert "saved" not in page_text(tmp_path / "report.html").lower()


def test_an_unprotected_source_is_named(raw, result, tmp_path):
    normalized(result, raw)
    shutil.rmtree(result.with_name("zarrtrail"))
    page = tmp_path / "report.html"
    (problem,) = zarrtrail.report(result, page).problems
    assert f"run: zarrtrail protect {result.parent}" in problem.message
    assert f"{raw} is needed by result.zarr." in page_text(page, "unprotected")


@pytest.mark.parametrize("trusted", [False, True])
def test_a_biomero_run(browser, tmp_path, monkeypatch, trusted):
    monkeypatch.setenv("SLURM_JOB_ID", "4711")
    site = Site(tmp_path)
    site.returned("plate", trust_snapshot=trusted)
    summary = zarrtrail.report(site.results, page := tmp_path / "report.html", batch=site.batch)
    assert summary.problems == () and len(json.loads(site.batch.read_text())["receipts"]) == 1
    browser.open(page)
    assert (
        "The pixels that 1 store left in BIOMERO were not checked" in browser.text("#attention")
    ) == trusted
    assert browser.texts("tbody td")[:4] == ["out.zarr", "no recorded step", "shallow", "unchanged"]
    assert browser.texts(".chosen .name, .chosen .tag") == [
        "nuclei",
        "inherited",
        "cells",
        "changed",
        "spots",
        "new",
    ]
    assert browser.texts(".card b") == [f"{ROOT}:raw.zarr", "out.zarr"]
    if trusted:
        assert browser.text(".blank") == "No thumbnail: its pixels cannot be reached."
        assert browser.texts(".command code")[0].endswith(f" --root={ROOT}=PATH")
    else:
        assert len(browser.texts(".layers img")) == 4


def test_a_failed_job_stays_in_the_report_until_it_succeeds(browser, tmp_path):
    p = Pipeline(tmp_path / "project")
    p.write(
        """
        rule all:
            input: expand("results/{s}.zarr", s=["good", "torn"])
        rule segment:
            input: "data/raw.zarr"
            output: directory("results/{s}.zarr")
            log: "logs/{s}.log"
            shell: "touch {log}; [ {wildcards.s} = good -o -e mended ]; cp -r {input} {output}"
        """,
        mode=None,
    )
    p.run("--keep-going", fails=True)
    (problem,) = show(browser, p.folder / "results", tmp_path).problems
    assert problem.path == "rule segment" and "the job for s=torn failed" in problem.message
    assert problem.message.endswith(f"Its log is {p.folder}/logs/torn.log")
    assert "1 job failed s=torn" in browser.text("#steps")
    assert browser.texts(".card.failed b, .step.failed") == ["segment", "torn.zarr"]
    (p.folder / "mended").touch()
    p.run()
    assert show(browser, p.folder / "results", tmp_path).problems == ()


def test_a_field_and_the_export_have_that_fields_own_parameter(browser, tmp_path):
    p = Pipeline(tmp_path / "project")
    write_plate(p.folder / "data/plate.zarr", wells=("A/1", "A/2"), fields=1, shape=(16, 20))
    p.write(
        """
        rule all:
            input: expand("results/p.zarr/A/{w}/0/labels/nuclei", w=[1, 2])
        rule copy:
            input: "data/plate.zarr"
            output: touch("results/copied")
            params: plate="results/p.zarr"
            shell: "cp -r {input} {params.plate}"
        rule segment:
            input: "results/copied"
            output: directory("results/p.zarr/A/{w}/0/labels/nuclei")
            params: size=lambda wildcards: 70 + int(wildcards.w)
            shell: "python step.py add results/p.zarr/A/{wildcards.w}/0 nuclei"
        """,
        mode=None,
    )
    p.run()
    show(browser, p.folder / "results", tmp_path)
    browser.click(".well[title^='A/2']")
    assert "size=72" in browser.text(".chosen") and "size=71" not in browser.text(".chosen")
    browser.enter("#search", "size=72")
    rows = browser.exported(tmp_path)
    assert [(row["field"], "size=71" in row["labels"], "size=72" in row["labels"]) for row in rows] == [
        ("", False, False),
        ("A/1/0", True, False),
        ("A/2/0", False, True),
    ]
