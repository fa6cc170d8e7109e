"""The rules of `zarrtrail.MODULE`, in a small pipeline with wildcards and the rules' default outputs."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
import yaml

import zarrtrail
from stores import PROJECT, array, files, is_shallow, snakemake, steps, tool, user_steps, write_image

pytestmark = pytest.mark.slow

PIPELINE = """\
from zarrtrail import MODULE

module zarrtrail:
    snakefile: MODULE

rule all:
    input: "results/zarrtrail/report.html", "results/a b.txt"

rule stage:
    input: "raw.zarr"
    output: temp(directory("staged/{name}.zarr"))
    shell: "cp -r {input:q} {output:q}"

rule copy:
    input: "staged/{name}.zarr"
    output: directory("results/{name}.zarr")
    shell: "cp -r {input:q} {output:q}"

use rule snapshot from zarrtrail as note with:
    input: stores="staged/{name}.zarr"

use rule record from zarrtrail as describe with:
    input: store="results/{name}.zarr", sources="staged/{name}.zarr"
    params: name="copy", software="cp", software_version="9", parameters=lambda w: {"sample": w.name}

use rule normalize from zarrtrail as drop with:
    input:
        store="results/{name}.zarr",
        snapshot="results/zarrtrail/{name}.snapshot.json",
        after=["results/zarrtrail/{name}.recorded.json", "staged/{name}.zarr"],

use rule restore from zarrtrail as fill with:
    input: store="results/{name}.zarr", after="results/zarrtrail/{name}.normalized.json"

rule compare:
    input: "restored/{name}.zarr"
    output: "results/{name}.txt"
    shell: "diff -r raw.zarr/0 {input:q}/0 > {output:q}"

use rule verify from zarrtrail as check with:
    input: stores="results/{name}.zarr", after="results/zarrtrail/{name}.normalized.json"
    params: deep=True

use rule report from zarrtrail as page with:
    input: stores="results/a b.zarr", after="results/zarrtrail/a b.verified.json"
"""
NORMALIZED = "results/zarrtrail/a b.normalized.json"


@pytest.fixture
def folder(tmp_path):
    write_image(tmp_path / "raw.zarr")
    (tmp_path / "Snakefile").write_text(PIPELINE)
    return tmp_path


@pytest.fixture(params=["current", "8.30"])
def program(request):
    return tool("snakemake8/bin/snakemake") if request.param == "8.30" else None


def use_alone(folder, rule, *directives):
    """A Snakefile with one use of one rule, whose output is `done`."""
    header = PIPELINE.partition("rule all:")[0] + f"use rule {rule} from zarrtrail as job with:\n"
    lines = (*directives, 'output: "done"', 'log: "job.log"')
    (folder / "Snakefile").write_text(header + "".join(f"    {line}\n" for line in lines))


def failure(folder, program=None):
    output = snakemake(folder, "done", fails=True, program=program)
    message = (folder / "job.log").read_text()
    assert message in output
    assert "Traceback" not in output
    assert not (folder / "done").exists()
    return message


def test_a_temporary_source_is_pinned_and_reruns_repeat_no_step(folder, program):
    store = folder / "results/a b.zarr"
    snakemake(folder, program=program, env={"SLURM_JOB_ID": "71"})
    assert is_shallow(store)
    assert not (folder / "staged/a b.zarr").exists()
    assert (zarrtrail.open(store)["0"][...] == array(folder / "raw.zarr/0")[...]).all()
    history = steps(store)
    assert history[0]["parameters"] == {"sample": "a b"}
    assert "zarrtrail:slurm_job_id" not in history[0]  # the step did not run in the job that recorded it
    (receipt,) = json.loads((folder / "results/.biomero-shallow-batch.json").read_text())["receipts"]
    assert receipt["slurmJobId"] == "71"
    assert "Nothing to be done" in snakemake(folder, program=program)

    snakemake(folder, "--forcerun", "describe", program=program)
    assert user_steps(store) == ["copy"]
    assert is_shallow(store)


@pytest.mark.parametrize(
    ("params", "source"), [("mode='shallow'", "results/zarrtrail/sources"), ("stable='raw.zarr'", "raw.zarr")]
)
def test_raw_data_is_pinned_unless_it_is_stable(folder, params, source):
    shutil.copytree(folder / "raw.zarr", folder / "a.zarr")
    (folder / "a.zarr/.snakemake_timestamp").touch()
    zarrtrail.snapshot(folder / "raw.zarr", folder / "raw.json")
    use_alone(folder, "normalize", 'input: store="a.zarr", snapshot="raw.json"', f"params: {params}")
    snakemake(folder, "done")
    assert zarrtrail.status(folder / "a.zarr").stores[0].sources == (str(folder / source),)


def test_repeating_record_on_a_shallow_store_changes_nothing(folder):
    (folder / "Snakefile").write_text(
        PIPELINE.replace('temp(directory("staged/{name}.zarr"))', 'directory("staged/{name}.zarr")')
    )
    store = folder / "results/a b.zarr"
    snakemake(folder, NORMALIZED)
    history = steps(store)
    assert "rule copy" not in snakemake(folder, NORMALIZED, "--forcerun", "describe")
    assert steps(store) == history
    assert is_shallow(store)


def test_the_scripts_of_a_wheel_use_that_wheels_package(folder):
    build = [sys.executable, "-m", "uv", "build", "--quiet", "--wheel", "--out-dir", folder, PROJECT]
    subprocess.run(build, check=True, timeout=300)
    site = folder / "site-packages"
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    (site / "zarrtrail/_version.py").write_text('__version__ = "0.0.7"\n')
    # Only Snakemake's own process sees the wheel, as with a conda environment.
    (folder / "Snakefile").write_text(f"import sys\nsys.path.insert(0, {str(site)!r})\n{PIPELINE}")
    snakemake(folder, cold=True)
    assert json.loads((folder / "results/zarrtrail/summary.json").read_text())["toolVersion"] == "0.0.7"
    assert is_shallow(folder / "results/a b.zarr")
    assert (site / "zarrtrail/_assets/envs/zarrtrail.yaml").exists()


@pytest.mark.parametrize(
    "rule, wiring",
    [
        ("normalize", ['input: store="raw.zarr", snapshot="copy.json"']),
        ("record", ['input: store="raw.zarr"', 'params: software="cp", software_version="9"']),
    ],
)
def test_raw_data_is_never_changed(folder, rule, wiring):
    zarrtrail.snapshot(shutil.copytree(folder / "raw.zarr", folder / "copy.zarr"), folder / "copy.json")
    untouched = files(folder / "raw.zarr")
    use_alone(folder, rule, *wiring)
    assert "raw.zarr is no rule's directory() output" in failure(folder)
    assert files(folder / "raw.zarr") == untouched


@pytest.mark.parametrize(
    "rule, wiring, message",
    [
        ("snapshot", ['input: "raw.zarr"'], "needs an input named `stores`"),
        ("verify", ['input: stores="raw.zarr"', "params: depe=True"], "unknown param `depe`"),
        ("record", ['input: store="raw.zarr"', 'params: software="cp"'], "a param named `software_version`"),
        ("restore", ['input: store=["raw.zarr", "Snakefile"]'], "takes one path, not 2"),
        ("report", ['input: stores="raw.zarr"'], "needs an output named `page`"),
    ],
)
def test_wrong_wiring_gets_a_plain_message(folder, rule, wiring, message):
    use_alone(folder, rule, *wiring)
    assert message in failure(folder)


def test_verify_fails_when_a_source_is_gone(folder, program):
    store = shutil.copytree(folder / "raw.zarr", folder / "copy.zarr")
    zarrtrail.snapshot(folder / "raw.zarr", folder / "raw.json")
    zarrtrail.normalize(store, folder / "raw.json", stable=folder / "raw.zarr")
    shutil.rmtree(folder / "raw.zarr")
    use_alone(folder, "verify", 'input: stores="copy.zarr"')
    message = failure(folder, program)
    assert "raw.zarr" in message
    assert "1 of 1 store(s) failed" in message


def test_the_environment_holds_the_packages_dependencies():
    *listed, from_pip = yaml.safe_load((PROJECT / "envs/zarrtrail.yaml").read_text())["dependencies"]
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    needed = {item for item in project["dependencies"] if not re.match(r"snakemake\b", item)}
    assert {*listed, *from_pip["pip"]} == needed | {"pip", "python" + project["requires-python"]}
