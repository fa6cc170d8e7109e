"""Long work shows its progress in every front end."""

import os
import pty
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from stores import cli, pixels, write_image
from zarrtrail.files import progress
from zarrtrail.files.workers import Workers

# Makes the work long without timing it: a task lasts until its end has appeared in the log.
LINGERING = """
import contextlib, glob, os, pathlib, re, time
from zarrtrail.files import progress
progress.LINE_SECONDS, task = 0.01, progress.task
@contextlib.contextmanager
def lingering(description, *arguments):
    with task(description, *arguments) as started:
        yield started
        deadline = time.monotonic() + 60
        while description.startswith(os.environ["AWAITED"]) and time.monotonic() < deadline:
            text = "".join(pathlib.Path(log).read_text() for log in glob.glob(os.environ["LOGS"]))
            if re.search(re.escape(description) + ".*100%", text):
                break
            time.sleep(0.01)
progress.task = lingering
"""

COPY = """
rule all:
    input: "results/a.zarr", "results/b.zarr"
rule copy:
    input: "data/raw.zarr"
    output: directory("results/{name}.zarr")
    shell: "cp -r {input} {output}"
"""

EXPLICIT = """
from zarrtrail import MODULE
module zarrtrail:
    snakefile: MODULE
use rule snapshot from zarrtrail as note with:
    input: stores="data/raw.zarr"
    output: "snapshot.json"
    log: "note.log"
"""


@pytest.fixture
def lingering(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LINGERING)
    return lambda logs, awaited="Identifying raw": {
        "PYTHONPATH": str(tmp_path),
        "LOGS": str(logs),
        "AWAITED": awaited,
    }


def identity(store, env, stderr):
    command = [sys.executable, "-m", "zarrtrail", "identity", store, "--threads", "2"]
    return subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE, stderr=stderr, text=True)


def test_a_log_gets_plain_lines(tmp_path, lingering):
    raw, log = write_image(tmp_path / "raw.zarr", pixels((1024, 1024)), chunks=(512, 512)), tmp_path / "log"
    with log.open("w") as stderr:
        output, _ = identity(raw, lingering(log), stderr).communicate(timeout=120)
    assert log.read_text().endswith("zarrtrail: Identifying raw.zarr: 100%\n")
    assert output == cli("identity", raw).stdout


def test_a_terminal_gets_a_bar(tmp_path, lingering):
    raw, log = write_image(tmp_path / "raw.zarr"), tmp_path / "log"
    screen, terminal = pty.openpty()
    env = lingering(log) | {"TERM": "xterm", "COLUMNS": "100", "PYTHONUTF8": "1"}
    with identity(raw, env, terminal) as process, open(screen, encoding="utf-8", newline="") as drawn:
        os.close(terminal)
        bar = next(line for line in drawn if "100%" in line)
        log.write_text(bar)
        with suppress(OSError):  # how a terminal says that its last writer has gone
            drawn.read()
        assert process.communicate(timeout=120)[0] == cli("identity", raw).stdout
    assert "Identifying raw.zarr" in bar
    assert "━" in bar


def test_a_tracked_job_writes_to_snakemakes_log(any_pipeline, lingering):
    any_pipeline.write(COPY)
    log = any_pipeline.run(env=lingering(".snakemake/log/*"))
    assert "zarrtrail: rule copy: Identifying raw.zarr: 100%" in log
    assert any_pipeline.shallow() == ["a", "b"]


@pytest.mark.slow
def test_the_report_rule_does_too(pipeline, lingering):
    pipeline.write(COPY)
    log = pipeline.run(env=lingering(".snakemake/log/*", "Reading for the report"))
    assert "zarrtrail: Reading for the report: 100%" in log


@pytest.mark.slow
def test_an_explicit_rule_writes_to_its_own_log(pipeline, lingering):
    pipeline.write(EXPLICIT, attached=False)
    pipeline.run("snapshot.json", env=lingering("note.log"))
    assert "zarrtrail: rule note: Identifying raw.zarr: 100%" in (pipeline.folder / "note.log").read_text()


def test_jobs_in_one_process_count_their_own_bytes():
    together = threading.Barrier(2, timeout=60)

    def job(size):
        with progress.watched_by(lambda board: None), progress.task("Reading", size) as task:
            together.wait()
            Workers(2).start(progress.count_read, [size])()
            together.wait()
        return task.done

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(job, [3, 5])) == [3, 5]
