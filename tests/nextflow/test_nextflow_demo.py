"""The demo on the real engine, against the Snakemake demo."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

import zarrtrail
from pages import page_text
from stores import PROJECT, array, contents, files, is_shallow, ngff, steps
from zarrtrail.pool.reflinks import is_reflinked

pytestmark = pytest.mark.xdist_group("nextflow-demo")

PIPELINE = PROJECT / "workflow/nextflow"
STORES = ["corrected.zarr", "nuclei.zarr", "cells.zarr"]
TASKS = ["CORRECT", "SEGMENT", "EXPAND", "MEASURE", "ZARRTRAIL_REPORT (demo)"]


@pytest.fixture(scope="module")
def ran(nextflow, tmp_path_factory):
    """A run and a resumed run. Then the work directory is deleted, and the results are moved."""
    folder = tmp_path_factory.mktemp("nextflow-demo")
    first = nextflow.run(folder, PIPELINE)
    resumed = nextflow.run(folder, PIPELINE, "-resume")
    leftovers = list(folder.glob("work/*/*/.zarrtrail-input*"))
    shutil.rmtree(folder / "work")
    results = (folder / "results").rename(tmp_path_factory.mktemp("archive") / "moved")
    return SimpleNamespace(folder=folder, results=results, first=first, resumed=resumed, leftovers=leftovers)


def history(node):
    own = (
        step for step in steps(node) if step["software"]["name"] != "zarrtrail" and step["name"] != "spots"
    )
    return [(step["name"], step["software"], step.get("category"), step.get("parameters")) for step in own]


def without_history(store):
    """The steps name the folders of one run, so no other run has the same."""
    found = contents(store)
    found.pop(".zarrtrail-identities.json", None)
    for name in (name for name in found if name.endswith(".zattrs")):
        found[name] = {
            key: value for key, value in json.loads(found[name]).items() if key != "provenance:steps"
        }
    return found


def test_the_table_equals_snakemakes(ran, demo):
    table = (ran.results / "cells.csv").read_text()
    assert table == (demo / "results/cells.csv").read_text()
    assert len(table.splitlines()) > 10


def test_the_published_table_has_its_history(ran):
    steps = [step for step in zarrtrail.log(ran.results / "cells.csv") if "zarrtrail:recorded" in step]
    assert [step["name"] for step in steps] == ["correct", "segment", "expand", "measure"]
    assert ran.results / "cells.csv" in zarrtrail.find(ran.results, origin=ran.folder / "data/plate.zarr")
    assert [(verdict.checked, verdict.ok) for verdict in zarrtrail.verify(ran.results).files] == [
        (True, True)
    ]


@pytest.mark.parametrize("name", STORES)
def test_identities_and_steps_equal_snakemakes(ran, demo, name):
    ours, theirs = ran.results / name, demo / "results" / name
    # Only the Snakemake demo has the step `spots`, which works in place.
    assert zarrtrail.identity(ours) == [i for i in zarrtrail.identity(theirs) if "spots" not in i.node_path]
    assert is_shallow(ours) == is_shallow(theirs) == (name != "corrected.zarr")
    for node in (".", "A/1/0"):
        assert history(ours / node) == history(theirs / node) != []


def test_resume_caches_every_task(ran):
    assert ran.first == dict.fromkeys(["MAKE_PLATE", *TASKS], "COMPLETED")
    assert ran.resumed == dict.fromkeys(TASKS, "CACHED")


def test_no_private_copy_or_record_is_left_behind(ran, demo):
    assert ran.leftovers == []
    assert files(ran.folder / "data/plate.zarr").keys() == files(demo / "data/plate.zarr").keys()


def test_published_results_restore_exactly_without_the_work_directory(ran, tmp_path):
    plain = ran.results / "corrected.zarr"
    for script, name, parameter in [("segment.py", "nuclei.zarr", "2.0"), ("expand.py", "cells.zarr", "6")]:
        command = [sys.executable, PROJECT / "workflow/steps" / script, plain, tmp_path / name, parameter]
        subprocess.run(command, check=True)
        plain = tmp_path / name
        restored = zarrtrail.restore(ran.results / name, tmp_path / "restored" / name)
        assert without_history(restored) == without_history(plain)
    assert zarrtrail.verify(ran.results, deep=True).ok
    assert zarrtrail.gc(ran.results).pins == ()


def test_the_reports_are_published_and_name_the_published_stores(ran):
    assert not any(path.is_symlink() for path in ran.results.rglob("*"))
    batch = json.loads((ran.results / ".biomero-shallow-batch.json").read_text())
    assert batch["result"] == "complete"
    assert batch["canonicalInputs"]["inputs"]
    summary = json.loads((ran.results / "zarrtrail/summary.json").read_text())
    assert [(item["path"], item["result"]) for item in summary["artifacts"]] == list(
        zip(STORES, ["kept-full", "normalized", "normalized"], strict=True)
    )
    assert summary["problems"] == []
    page = (ran.results / "zarrtrail/report.html").read_text()
    assert '"quoted":"./cells.zarr"' in page
    assert all(name in page for name in STORES)


def test_the_page_says_what_ran(ran):
    page = ran.results / "zarrtrail/report.html"
    assert page_text(page, "changing").startswith("Steps that changed pixels 1 of ")
    assert "correct: pixel values changed in 4 images" in page_text(page, "changing")
    assert "Labels made: nuclei, cells" in page_text(page, "ran")
    assert "No problems" in page_text(page, "attention")


@pytest.mark.slow
def test_linked_results_share_their_files_and_open_in_any_tool(nextflow, tmp_path, demo):
    nextflow.run(tmp_path, PIPELINE, "--mode", "linked", "--plate", demo / "data/plate.zarr")
    shutil.rmtree(tmp_path / "work")
    stores = [tmp_path / "results" / name for name in STORES]
    levels = [
        store / "A/1/0" / ngff(store / "A/1/0")["multiscales"][0]["datasets"][0]["path"] for store in stores
    ]
    chunk = next(file for file in levels[0].rglob("[0-9]*") if file.is_file()).relative_to(levels[0])
    assert all(array(level)[...].any() for level in levels)
    assert all((level / chunk).samefile(levels[0] / chunk) or is_reflinked(level / chunk) for level in levels)
    assert (tmp_path / "results/cells.csv").read_text() == (demo / "results/cells.csv").read_text()


def test_the_slurm_profile_selects_slurm(nextflow, tmp_path):
    """tests/slurm runs it on a cluster."""
    settings = nextflow(tmp_path, "config", "-flat", "-profile", "slurm", PIPELINE).splitlines()
    assert {"process.executor = 'slurm'", "process.cpus = 2"} <= set(settings)
