"""The modules and the manual's example, as `zarrtrail init --nextflow` gives them to a user."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

import zarrtrail
from stores import PROJECT, cli, contents, files, is_shallow, steps, tool, user_steps, write_image

pytestmark = pytest.mark.xdist_group("nextflow-modules")

MODULES = ["snapshot", "record", "normalize", "restore", "verify", "report"]
ID = '-it\'s a "plate" & [1]'
TEXT = '-it\'s "$(touch hacked)" `touch hacked` \\n *\n    µm'
STEP = {
    "software": "my tool's",
    "version": "1.10",
    "name": TEXT,
    "parameters": {"odd = key": TEXT, "text": "2", "number": 2.5, "list": [1, True]},
}
COLLECT_VERSIONS = """
    channel.topic('versions').map { it.join(' ') }
        .collectFile(name: 'topic.txt', newLine: true, storeDir: 'tasks')
"""
CONFIG = """
process {
    publishDir = [path: { "tasks/${task.process}" }, mode: 'copy']
    withName: ZARRTRAIL_VERIFY { ext.args = '--deep' }
    withName: ZARRTRAIL_NORMALIZE { ext.mode = 'smallest' }
    withName: ZARRTRAIL_RESTORE { ext.prefix = 'full' }
}
"""


def pipeline_in(folder):
    cli("init", "--nextflow", cwd=folder)
    shutil.copy(Path(__file__).with_name("modules.nf"), folder / "main.nf")
    (folder / "nextflow.config").write_text(CONFIG)
    raw = write_image(folder / "my data" / "Ann's raw.zarr")
    (folder / "model 1.txt").write_text("weights")
    parameters = {"id": ID, "raw": str(raw), "model": "model 1.txt", "step": STEP, "outdir": "Ann's results"}
    (folder / "params.json").write_text(json.dumps(parameters))
    return raw


@pytest.fixture(scope="module")
def ran(nextflow, tmp_path_factory):
    """The folder in which each process has published its outputs."""
    folder = tmp_path_factory.mktemp("nextflow-modules")
    raw = pipeline_in(folder)
    # Topics are a preview in the tested engine, and the strict parser no longer knows that flag.
    script = (folder / "main.nf").read_text().rstrip().removesuffix("}")
    (folder / "main.nf").write_text(f"nextflow.preview.topic = true\n{script}{COLLECT_VERSIONS}}}\n")
    before = files(raw)
    # The job ID stands in for a cluster, where the batch report has receipts.
    nextflow.run(folder, "main.nf", "-params-file", "params.json", SLURM_JOB_ID="4711")
    assert files(raw) == before
    return folder / "tasks"


def chunks(store):
    return {name: data for name, data in contents(store).items() if isinstance(data, bytes)}


def test_snapshot(ran):
    (store,) = json.loads((ran / "ZARRTRAIL_SNAPSHOT" / f"{ID}.snapshot.json").read_text())["stores"]
    assert store["path"] == str(ran.parent / "my data" / "Ann's raw.zarr")


def test_record_keeps_names_and_parameters_as_text(ran):
    (step,) = steps(ran / "ZARRTRAIL_RECORD" / f"{ID}.zarr")
    assert (step["name"], step["parameters"]) == (TEXT, STEP["parameters"])
    assert step["software"] == {"name": "my tool's", "version": "1.10"}
    assert [item["name"] for item in step["inputs"]] == ["Ann's raw.zarr", "model 1.txt"]
    assert not list(ran.parent.rglob("hacked"))


def test_normalize(ran):
    assert is_shallow(ran / "ZARRTRAIL_NORMALIZE" / f"{ID}.zarr")
    summary = json.loads((ran / "ZARRTRAIL_NORMALIZE" / f"{ID}.summary.json").read_text())
    assert [(item["result"], item["mode"]) for item in summary["artifacts"]] == [("normalized", "smallest")]


def test_restore(ran):
    assert contents(ran / "ZARRTRAIL_RESTORE/full.zarr") == contents(ran / "ZARRTRAIL_RECORD" / f"{ID}.zarr")


def test_verify(ran):
    verdict = json.loads((ran / "ZARRTRAIL_VERIFY" / f"{ID}.verify.json").read_text())
    assert (verdict["ok"], verdict["deep"], verdict["stores"][0]["shallow"]) == (True, True, True)


def test_report(ran):
    (receipt,) = json.loads((ran / "ZARRTRAIL_REPORT/.biomero-shallow-batch.json").read_text())["receipts"]
    assert (receipt["artifactPath"], receipt["slurmJobId"]) == (f"{ID}.zarr", "4711")
    assert " [1].zarr" in (ran / "ZARRTRAIL_REPORT/zarrtrail/report.html").read_text()


def test_no_module_changes_its_staged_store(ran):
    staged = {link.resolve() for link in ran.parent.glob("work/*/*/staged/*")}
    states = sorted((len(steps(store)), is_shallow(store)) for store in staged if "work" in store.parts[-4:])
    assert states == [(0, False), (1, False), (2, True)]


@pytest.mark.parametrize("module", MODULES)
def test_versions_and_description(ran, module):
    name, folder = f"ZARRTRAIL_{module.upper()}", ran.parent / "modules/local/zarrtrail" / module
    versions = yaml.safe_load((ran / name / "versions.yml").read_text())
    assert versions == {name: {"zarrtrail": zarrtrail.__version__}}
    assert f"{name} zarrtrail {zarrtrail.__version__}" in (ran / "topic.txt").read_text().splitlines()
    assert f"?: 'zarrtrail:{zarrtrail.__version__}'" in (folder / "main.nf").read_text()
    described = yaml.safe_load((folder / "meta.yml").read_text())["output"]
    assert list(described) == re.findall(r"emit: (\w+)", (folder / "main.nf").read_text())


def test_stubs_give_every_output(nextflow, tmp_path):
    pipeline_in(tmp_path)
    tasks = nextflow.run(tmp_path, "main.nf", "-params-file", "params.json", "-stub-run")
    assert list(tasks.values()) == ["COMPLETED"] * (len(MODULES) + 1)
    assert list((tmp_path / "tasks/ZARRTRAIL_RESTORE/full.zarr").iterdir()) == []


def manuals_example():
    (example,) = re.findall(r"```nextflow\n(.*?)```", (PROJECT / "docs/nextflow.md").read_text(), re.DOTALL)
    return example


def test_the_manuals_example(nextflow, tmp_path):
    """Its input is in the work directory here, as that of any step but the first is."""
    (tmp_path / "main.nf").write_text(manuals_example())
    cli("init", "--nextflow", cwd=tmp_path)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/segment.py").write_text(
        "#!/usr/bin/env python\nimport shutil, sys\nshutil.copytree(*sys.argv[1:3])\n"
    )
    (tmp_path / "bin/segment.py").chmod(0o755)
    plate = write_image(tmp_path / "work/earlier/plate.zarr")
    expected, results = chunks(plate), tmp_path / "Ann's results"
    arguments = ["main.nf", "--plate", plate, "--outdir", results.name]
    nextflow.run(tmp_path, *arguments)

    shutil.rmtree(results)
    assert nextflow.run(tmp_path, *arguments, "-resume") == {"SEGMENT": "COMPLETED"}

    shutil.rmtree(tmp_path / "work")
    assert (is_shallow(results / "nuclei.zarr"), user_steps(results / "nuclei.zarr")) == (True, ["segment"])
    assert chunks(zarrtrail.restore(results / "nuclei.zarr")) == expected


def test_the_strict_syntax_accepts_every_file(tmp_path):
    pipeline_in(tmp_path)
    (tmp_path / "example.nf").write_text(manuals_example())
    (tmp_path / "old.nf").write_text("workflow { for (n in [1]) { println n } }")
    demo = PROJECT / "workflow/nextflow"
    sources = [*tmp_path.rglob("*.nf"), *demo.rglob("*.nf"), demo / "nextflow.config"]
    parser = ["java", "-cp", tool("nextflow/nf-lang") / "*", "groovy.ui.GroovyMain"]
    command = [*parser, Path(__file__).with_name("strict.groovy"), *sources]
    objections = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    assert {line.partition(": ")[0] for line in objections} == {str(tmp_path / "old.nf")}, objections
