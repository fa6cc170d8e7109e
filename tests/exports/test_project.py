"""The export of a whole project, and of a mask with its image."""

import json
import shutil
import subprocess
from importlib.resources import files as resources

import pytest

import zarrtrail
from pages import page_text
from pipelines.conftest import Pipeline
from provenance.lab import analyse, names
from stores import (
    add_label,
    cli,
    copy_of,
    is_shallow,
    ngff,
    pixels,
    snakemake,
    tool,
    write_image,
    write_plate,
)

SNAKEFILE = """
configfile: "config/config.yaml"
include: "rules/common.smk"
rule all:
    input: expand("results/{sample}.csv", sample=SAMPLES)
rule segment:
    input: "data/{sample}.zarr"
    output: directory("results/{sample}.zarr")
    params: name=config["label"]
    log: "results/logs/{sample}.log"
    shell: "python step.py label {input} {output} {params.name} 2> {log}"
rule measure:
    input: "results/{sample}.zarr"
    output: "results/{sample}.csv"
    script: "scripts/measure.py"
import zarrtrail
include: zarrtrail.RULES
"""
FILES = {
    "workflow/Snakefile": SNAKEFILE,
    "workflow/rules/common.smk": "SAMPLES = open(config['samples']).read().split()\n",
    "workflow/scripts/measure.py": "from algo import SIZE\nopen(snakemake.output[0], 'w').write(str(SIZE))\n",
    "workflow/scripts/algo.py": "SIZE = 5\n",
    "config/config.yaml": "samples: config/samples.tsv\nlabel: cells\npassword: hunter2hunter2\n"
    "zarrtrail: {mode: shallow}\n",
    "config/samples.tsv": "raw\n",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A project that has run with an option on the command line, and whose code was edited afterwards."""
    p = Pipeline(tmp_path_factory.mktemp("deposit") / "project")
    for path, text in FILES.items():
        (p.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (p.folder / path).write_text(text)
    p.run("--config", "label=nuclei", "password=hunter2-other")
    (p.folder / "workflow/scripts/algo.py").write_text("SIZE = 6\n")
    assert is_shallow(p["raw"])
    return p.folder


pytestmark = pytest.mark.xdist_group("deposit")


def holding(folder, text):
    found = (file for file in folder.rglob("*") if file.is_file() and text.encode() in file.read_bytes())
    return sorted(str(file.relative_to(folder)) for file in found)


def test_a_stranger_runs_it_again(project, tmp_path):
    deposit = tmp_path / "deposit"
    said = cli("export", project / "results", "-o", deposit).stderr
    assert all(name in said for name in ("raw.zarr", "raw.csv", "code/config/samples.tsv"))
    assert holding(deposit, "hunter2") == holding(deposit, str(project)) == holding(deposit, "-partial") == []
    verified = zarrtrail.verify(deposit, deep=True)
    assert [(found.checked, found.ok) for found in (*verified.stores, *verified.files)] == [(True, True)] * 2
    assert names(deposit / "results/raw.csv") == ["segment", "measure"]
    assert "segment, measure" in page_text(deposit / "results/zarrtrail/report.html", "ran")

    again = copy_of(deposit / "code", tmp_path / "again")
    copy_of(project / "data", again / "data")
    readme = (deposit / "README.md").read_text()
    assert "    data/raw.zarr\n" in readme
    (command,) = (line.split() for line in readme.splitlines() if line.startswith("    snakemake --"))
    snakemake(again, *command[1:-2])
    difference = zarrtrail.diff(deposit / "results", again / "results")
    assert (difference.same, len(difference.results), difference.causes) == (True, 2, ())


def test_an_anonymous_one_has_no_config(project, tmp_path):
    deposit = zarrtrail.export(project / "results", tmp_path / "deposit", anonymous=True)
    assert not (deposit / "code/config").exists() and holding(deposit, "samples.tsv") == []
    assert holding(deposit / "results", "data/raw") == []
    assert (deposit / "code/workflow/scripts/algo.py").read_text() == "SIZE = 5\n"
    assert [found.checked for found in zarrtrail.verify(deposit, deep=True).stores] == [True]


@pytest.mark.slow
def test_the_crate_is_a_workflow_run_crate(project, tmp_path):
    deposit = zarrtrail.export(
        project / "results", tmp_path / "deposit", license="https://spdx.org/licenses/MIT"
    )
    crate = json.loads((deposit / "ro-crate-metadata.json").read_text())
    (root,) = (entity for entity in crate["@graph"] if entity["@id"] == "./")
    assert root["mainEntity"] == {"@id": "code/workflow/Snakefile"}
    # The validator cannot fetch the context offline.
    crate["@context"] = json.loads((resources("rocrate") / "data/ro-crate.jsonld").read_text())["@context"]
    # That is a later version's, which has moved this term.
    crate["@context"]["ComputationalWorkflow"] = "https://bioschemas.org/ComputationalWorkflow"
    (deposit / "ro-crate-metadata.json").write_text(json.dumps(crate))
    verdict = tmp_path / "verdict.json"
    options = ["--offline", "--cache-path", tmp_path / "cache", "-p", "workflow-run-crate", "-f", "json"]
    command = [tool("rocrate/bin/rocrate-validator"), "-y", "validate", *options, "-o", verdict, deposit]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (json.loads(verdict.read_text())["issues"], done.returncode) == ([], 0)


def test_results_of_single_steps(tmp_path, caplog):
    results = analyse(tmp_path)
    (results / "notes.txt").write_text("mine")
    (results / "._a.csv").write_text("litter")
    (results / "a-mean.txt").write_text("edited")
    deposit = zarrtrail.export(results, tmp_path / "deposit")
    assert "a-mean.txt has been changed" in caplog.text
    expected = ["a-mean.txt", "a.csv", "a.zarr", "notes.txt", "zarrtrail"]
    assert sorted(path.name for path in (deposit / "results").iterdir()) == expected
    assert list(deposit.glob("code/**/lab.py")) and names(deposit / "results/a.csv")[0] == "smooth"
    assert zarrtrail.find(deposit, origin=tmp_path / "raw/a.zarr", step="measure") != []


@pytest.mark.parametrize("words", [["-o", "results/deposit"], ["-o", "a.zip"], ["-o", "b", "--only", "A/1"]])
def test_what_a_project_cannot_be_exported_as(tmp_path, command, monkeypatch, words):
    monkeypatch.chdir(analyse(tmp_path).parent)
    command("export", "results", *words, status=1 if "results/deposit" in words else 2)
    assert not (tmp_path / words[1]).exists()


def mask_of(source, path, zarr_format, name="threshold", **options):
    with zarrtrail.step(name, inputs=source, outputs=path):
        write_image(
            path,
            pixels((16, 20), seed=len(name), **options),
            zarr_format=zarr_format,
            extra={"image-label": {}},
        )
    return path


def test_a_mask_goes_under_its_image(tmp_path, zarr_format):
    plate = write_plate(tmp_path / "project/plate.zarr", zarr_format=zarr_format)
    add_label(plate / "B/2/1")
    rough = mask_of(plate / "B/2/1", tmp_path / "project/rough.zarr", zarr_format)
    mask_of(rough, tmp_path / "project/cells.ome.zarr", zarr_format, "clean")
    moved = (tmp_path / "project").rename(tmp_path / "moved")

    both = zarrtrail.export(moved / "cells.ome.zarr", tmp_path / "both.zarr", with_image=True)
    assert ngff(both / "labels")["labels"] == ["nuclei", "cells"]
    image, _, label = zarrtrail.identity(both)
    assert image.iscc == zarrtrail.identity(moved / "plate.zarr/B/2/1")[0].iscc
    assert (label.role, label.iscc) == ("label", zarrtrail.identity(moved / "cells.ome.zarr")[0].iscc)
    assert names(both / "labels/cells") == ["threshold", "clean"]
    assert [(found.checked, found.ok) for found in zarrtrail.verify(both, deep=True).stores] == [(True, True)]


def test_the_image_must_be_the_one_that_was_read(tmp_path):
    image = write_image(tmp_path / "image.zarr")
    mask = mask_of(image, tmp_path / "mask.zarr", 2)
    archived = shutil.move(image, tmp_path / "archive/renamed.zarr")
    write_image(image, pixels(seed=9))
    with pytest.raises(zarrtrail.RefusedError, match="has changed"):
        zarrtrail.export(mask, tmp_path / "both.zarr", with_image=True)
    both = zarrtrail.export(mask, tmp_path / "both.zarr", with_image=True, source=tmp_path / "archive")
    assert zarrtrail.identity(both)[0].iscc == zarrtrail.identity(archived)[0].iscc
    with pytest.raises(zarrtrail.InputError, match="whole numbers"):
        zarrtrail.export(
            mask_of(image, tmp_path / "f.zarr", 2, dtype="float32"), tmp_path / "x", with_image=True
        )


PRIVATE = """
import os
configfile: "config.yaml"
PASSWORD = open("omero.txt").read().strip()
DONORS = open(os.path.join(workflow.basedir, "scripts", "donors.tsv")).read()
EXTRA = open(os.path.join("meta", "extra.tsv")).read()
rule table:
    input: config["raw"]
    output: "output/t.txt"
    log: "output/t.log"
    shell: "echo 1 > {output}; echo {PASSWORD} > {log}"
import zarrtrail
include: zarrtrail.RULES
"""


def test_logs_passwords_and_this_machines_paths_stay_behind(tmp_path):
    p = Pipeline(tmp_path / "project")
    files = {"Snakefile": PRIVATE, "config.yaml": f"raw: {p.raw}\n", "omero.txt": "hunter2hunter2\n"}
    files |= {"scripts/donors.tsv": "a\tlymphoma\n", "meta/extra.tsv": "b\tlymphoma\n"}
    for path, text in files.items():
        (p.folder / path).parent.mkdir(exist_ok=True)
        (p.folder / path).write_text(text)
    p.run()

    def holding(folder, text):
        found = (file for file in folder.rglob("*") if file.is_file() and text in file.read_text())
        return sorted(str(file.relative_to(folder)) for file in found)

    whole = zarrtrail.export(p.folder / "output", tmp_path / "whole")
    anonymous = zarrtrail.export(p.folder / "output", tmp_path / "anonymous", anonymous=True)
    assert holding(whole, "lymphoma") == ["code/meta/extra.tsv", "code/scripts/donors.tsv"]
    assert holding(whole, str(tmp_path)) == holding(anonymous, "lymphoma") == []
    assert not list(whole.rglob("omero.txt")) and not list(whole.rglob("*.log"))
    assert (whole / "code/config.yaml").read_text() == "raw: ./data/raw.zarr\n"
