"""Pipelines on a real Slurm, started with the literal `snakemake --profile slurm`."""

import json
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

import zarrtrail
from nextflow.engine import Nextflow
from pages import page_text
from stores import (
    PROJECT,
    add_label,
    array,
    cli,
    copy_of,
    files,
    is_shallow,
    steps,
    user_steps,
    write_image,
    write_plate,
)
from zarrtrail.files import lock, names

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("slurm")]

# The test cluster has no accounting database, and the tests do not want to wait.
POLLING = """\
slurm-status-command: squeue
slurm-no-account: true
slurm-init-seconds-before-status-checks: 1
seconds-between-status-checks: 1
"""

SITE_PROFILE = f"""\
executor: slurm
jobs: 3
default-resources:
  slurm_partition: imaging
  runtime: 17
{POLLING}"""

GATED_PIPELINE = """\
config["zarrtrail"] = {"mode": "shallow"}

rule all:
    input: "results/second.zarr"

rule first:
    input: "raw.zarr"
    output: directory("results/first.zarr")
    shell: "cp -r {input} {output}"

rule second:
    input: "results/first.zarr"
    output: directory("results/second.zarr")
    shell:
        "mkdir {output}; cp -r {input}/0 {output}; touch waiting; "
        "until [ -e proceed ]; do sleep 0.1; done; cp -r {input}/. {output}"

import zarrtrail
include: zarrtrail.RULES
"""

SPOTS = ("spots",) * 4
WELLS = ("A/1", "A/2", "B/1", "B/2")

# The four jobs wait for each other, and so fill both nodes. Each writes through any link to its first chunk.
WELL_PIPELINE = f"""\
config["zarrtrail"] = dict(mode="shallow")

rule all:
    input: expand("results/{{well}}.done", well={WELLS})

rule copy:
    input: "raw.zarr"
    output: directory("results/plate.zarr")
    shell: "cp -r {{input}} {{output}}"

rule earlier:
    input: "results/plate.zarr"
    output: directory("results/earlier.zarr")
    shell: "cp -r {{input}} {{output}}"

rule segment:
    input: "results/plate.zarr", "results/earlier.zarr"
    output: touch("results/{{well}}.done")
    params: well="results/plate.zarr/{{well}}"
    shell:
        "mkdir -p started; echo $SLURM_JOB_ID > started/$(echo {{wildcards.well}} | tr -d /); "
        "timeout 200 sh -c 'until [ $(ls started | wc -l) = 4 ]; do sleep 0.1; done'; "
        "cp -r labelled/{{wildcards.well}}/labels {{params.well}}/0; "
        "printf {{wildcards.well}} | dd of={{params.well}}/0/0/0.0.0 conv=notrunc"

import zarrtrail
include: zarrtrail.RULES
"""


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def job_ids_in_history(store):
    own = (step for step in steps(store) if step["software"]["name"] != "zarrtrail")
    return [(step["name"], step["zarrtrail:slurm_job_id"]) for step in own]


def job_ids_in_receipts(results):
    batch = json.loads((results / names.BIOMERO_BATCH).read_text())
    return {receipt["artifactPath"]: receipt["slurmJobId"] for receipt in batch["receipts"]}


def run(cluster, folder):
    with cluster.snakemake(folder):
        pass


@pytest.fixture(scope="module")
def finished(cluster, tmp_path_factory):
    """The demo's folder, after a run with the shipped profile as it is."""
    folder = tmp_path_factory.mktemp("demo-on-slurm")
    shutil.copytree(PROJECT / "workflow/steps", folder / "workflow/steps")
    shutil.copy(PROJECT / "workflow/Snakefile", folder / "workflow")
    cli("init", "--slurm", cwd=folder)
    write(folder / "workflow/profiles/default/config.yaml", POLLING + "configfile: biomero.yaml\n")
    write(folder / "biomero.yaml", "zarrtrail: {image: helper}")
    run(cluster, folder)
    return folder


@pytest.fixture
def jobs(cluster, finished):
    return {job.rule: job for job in cluster.jobs(finished)}


def test_the_demo_adds_one_job_with_the_profiles_resources(cluster, finished):
    assert [(job.rule, job.state, job.minutes) for job in cluster.jobs(finished)] == [
        *((rule, "COMPLETED", "4:00:00") for rule in ("correct", "segment", "expand", *SPOTS, "measure")),
        ("zarrtrail_report", "COMPLETED", "2:00:00"),
    ]
    cli("verify", finished / "results", "--deep", "--receipts", finished / "results" / names.BIOMERO_BATCH)


def test_the_page_says_what_ran_in_which_job(finished):
    page = finished / "results/zarrtrail/report.html"
    assert "correct: pixel values changed in 4 images" in page_text(page, "changing")
    assert "Labels made: nuclei, cells, spots" in page_text(page, "ran")
    assert "No problems" in page_text(page, "attention")
    assert '["Slurm job",' in page.read_text()


def test_each_step_carries_its_own_job_id(cluster, finished):
    history = [(job.rule, job.id) for job in cluster.jobs(finished)]
    for name, length in {"corrected": 1, "nuclei": 2, "cells": 3 + len(SPOTS)}.items():
        assert sorted(job_ids_in_history(finished / f"results/{name}.zarr")) == sorted(history[:length])


def test_each_receipt_carries_the_job_id_of_the_last_job_downstream(finished, jobs):
    assert job_ids_in_receipts(finished / "results") == {
        "nuclei.zarr": jobs["measure"].id,
        "cells.zarr": jobs["measure"].id,
    }


def test_hashing_and_dropping_happen_in_the_steps_own_jobs(finished, jobs):
    store, reader = finished / "results/nuclei.zarr", jobs["measure"]
    check, dropped = steps(store)[-1], (store / names.SHALLOW).stat().st_mtime
    assert check["software"]["name"] == "zarrtrail"
    assert reader.was_running_at(datetime.fromisoformat(check["started"]))
    assert reader.was_running_at(datetime.fromisoformat(check["ended"]))
    assert reader.was_running_at(datetime.fromtimestamp(dropped, UTC))


def test_the_daemons_listen_on_loopback_only(cluster):
    sockets = set()
    for daemon in ("slurmctld", *cluster.nodes):
        process = (cluster.folder / f"{daemon}.pid").read_text().strip()
        sockets |= {
            os.path.basename(os.path.realpath(link)) for link in Path("/proc", process, "fd").iterdir()
        }
    rows = [
        line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()
    ]
    listening = [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
    assert [address.split(":")[0] for address in listening] == ["0100007F"] * 3


def test_jobs_on_both_nodes_change_one_plate_in_place(cluster, tmp_path):
    raw, plate = tmp_path / "raw.zarr", tmp_path / "results/plate.zarr"
    untouched = files(write_plate(raw, WELLS, fields=1, compressors=None))
    for number, well in enumerate(WELLS):
        add_label(copy_of(raw / well / "0", tmp_path / "labelled" / well), seed=number)
    write(tmp_path / "Snakefile", WELL_PIPELINE)
    write(tmp_path / "slurm/config.yaml", SITE_PROFILE.replace("jobs: 3", "jobs: 4"))
    run(cluster, tmp_path)

    jobs = {job.id: job for job in cluster.jobs(tmp_path)}
    assert {job.state for job in jobs.values()} == {"COMPLETED"}
    restored, nodes = zarrtrail.restore(plate, tmp_path / "restored.zarr"), []
    for well in WELLS:
        own = (tmp_path / "started" / well.replace("/", "")).read_text().strip()
        label, expected = restored / well / "0/labels/nuclei", tmp_path / "labelled" / well / "labels/nuclei"
        assert job_ids_in_history(label)[-1] == ("segment", own)
        assert (array(label / "0")[...] == array(expected / "0")[...]).all()
        assert (restored / well / "0/0/0.0.0").read_bytes()[:3] == well.encode()
        nodes.append(jobs[own].node)
    assert set(nodes) == set(cluster.nodes)
    assert user_steps(plate) == ["copy", *["segment"] * len(WELLS)]
    earlier = zarrtrail.restore(tmp_path / "results/earlier.zarr", tmp_path / "earlier.zarr")
    assert zarrtrail.identity(earlier) == zarrtrail.identity(raw)
    assert files(raw) == untouched
    assert json.loads((tmp_path / "results/zarrtrail/summary.json").read_text())["problems"] == []


def test_the_nextflow_demo_runs_with_its_slurm_profile(cluster, tmp_path, demo):
    nextflow = Nextflow(cluster.env)
    write(tmp_path / "polling.config", "executor.pollInterval = '1s'\n")
    options = ("-profile", "slurm", "--queue", "imaging", "-c", "polling.config")
    tasks = nextflow.run(tmp_path, PROJECT / "workflow/nextflow", *options)
    jobs, results = cluster.jobs(tmp_path), tmp_path / "results"
    assert list(tasks.values()) == [job.state for job in jobs] == ["COMPLETED"] * 6
    assert {job.partition for job in jobs} == {"imaging"}
    history = zip(("correct", "segment", "expand"), (job.id for job in jobs[1:4]), strict=True)
    assert job_ids_in_history(results / "cells.zarr") == list(history)
    shutil.rmtree(tmp_path / "work")
    assert is_shallow(results / "cells.zarr")
    assert zarrtrail.verify(results, deep=True).ok
    assert (results / "cells.csv").read_text() == (demo / "results/cells.csv").read_text()


def test_cancelled_jobs_lose_nothing_under_a_sites_own_profile(cluster, tmp_path):
    raw = write_image(tmp_path / "raw.zarr")
    first, second = tmp_path / "results/first.zarr", tmp_path / "results/second.zarr"
    untouched, waiting = files(raw), tmp_path / "waiting"
    write(tmp_path / "Snakefile", GATED_PIPELINE)
    write(tmp_path / "slurm/config.yaml", SITE_PROFILE)
    cli("init", "--slurm", cwd=tmp_path)

    def wait_for(condition, snakemake):
        cluster.wait_until(lambda: condition() or snakemake.poll() is not None)
        assert condition()

    def cancel():
        cluster.ask("scancel", cluster.jobs(tmp_path)[-1].id)
        cluster.wait_until(lambda: cluster.jobs(tmp_path)[-1].state == "CANCELLED")

    def assert_intact(store):
        assert files(raw) == untouched
        assert zarrtrail.verify(store, deep=True).ok
        assert (zarrtrail.open(store)["0"][...] == array(raw / "0")[...]).all()

    # In the middle of the step.
    with cluster.snakemake(tmp_path, fails=True) as snakemake:
        wait_for(waiting.exists, snakemake)
        cancel()
    assert_intact(first)
    assert user_steps(second) == []
    assert "data:image/" not in (tmp_path / "results/zarrtrail/report.html").read_text()  # it read no pixel

    # In the middle of zarrtrail's work: the output has its step, and the input's lock holds up the rest.
    waiting.unlink()
    with cluster.snakemake(tmp_path, fails=True) as snakemake:
        wait_for(waiting.exists, snakemake)
        with lock.exclusive(first / names.LOCK):
            (tmp_path / "proceed").touch()
            wait_for((second / names.OUTCOME).exists, snakemake)
            cancel()
    assert_intact(first)

    run(cluster, tmp_path)
    jobs = cluster.jobs(tmp_path)
    assert [(job.rule, job.state) for job in jobs] == [
        ("first", "COMPLETED"),
        ("second", "CANCELLED"),
        ("second", "CANCELLED"),
        ("second", "COMPLETED"),
        ("zarrtrail_report", "COMPLETED"),
    ]
    assert {(job.partition, job.minutes) for job in jobs} == {("imaging", "17:00")}
    assert (tmp_path / "slurm/config.yaml").read_text() == SITE_PROFILE
    assert job_ids_in_history(second) == [("first", jobs[0].id), ("second", jobs[3].id)]
    assert job_ids_in_receipts(tmp_path / "results") == {"first.zarr": jobs[3].id, "second.zarr": jobs[3].id}
    for store in (first, second):
        assert is_shallow(store)
        assert_intact(store)
