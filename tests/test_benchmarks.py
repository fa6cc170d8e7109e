"""The benchmarks still run. Each case checks its own work, and fails if that was not done."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from stores import PROJECT

HAS_RELEASE = not subprocess.run(
    ["git", "-C", PROJECT, "cat-file", "-e", "be3fced"], capture_output=True
).returncode
ROWS = {  # `small`, `floor180` and `restore180` are `large` and `restore` with other sizes
    "six-steps": 4 if shutil.which("restic") else 0,
    "one-volume": 3,
    "idle-step": 1,
    "small-jobs": 1,
    "small-fields": 2,
    "report384": 2 if HAS_RELEASE else 0,
    "calls": 3 if HAS_RELEASE and shutil.which("strace") else 0,
    "large": 2,
    "growth": 8,
    "memory": 5,
    "one-image": 1,
    "restore": 3,
    "export": 2,
    "serve": 9,
    "viewer": 7 if shutil.which("chromium") else 0,
    "dedupe": 2,
    "remote": 1,
    "find": 3,
    "long-history": 4,
    "pipeline": 3,
    "modes": 14 if shutil.which("restic") else 0,
    "plate384": 6,
    "wells": 5 if shutil.which("strace") else 0,
    "samples": 2 if shutil.which("strace") else 0,
    "file-operations": 9 if shutil.which("strace") else 0,
}


def benchmark(*arguments):
    command = [sys.executable, PROJECT / "benchmarks/run.py", "--quick", "--no-reference", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


@pytest.mark.slow
def test_each_case_prints_its_table_and_leaves_no_data(tmp_path):
    halves = [list(ROWS)[::2], list(ROWS)[1::2]]
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda cases: benchmark("--folder", tmp_path, *cases), halves))
    for cases, done in zip(halves, runs, strict=True):
        assert done.returncode == 0, done.stderr
        hardware, *sections = done.stdout.split("\n## ")
        assert hardware.startswith("Hardware: ")
        for name, section in zip(cases, sections, strict=True):
            lines = [line for line in section.splitlines() if line.startswith("|")]
            assert f"(`{name}`)" in section
            assert len(lines[2:]) == ROWS[name]
            assert all(line.count("|") == lines[0].count("|") for line in lines)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_case_takes_turns_with_an_earlier_build(tmp_path):
    if subprocess.run(["git", "-C", PROJECT, "rev-parse", "HEAD"], capture_output=True).returncode:
        pytest.skip("this is not a git checkout")
    done = benchmark("--folder", tmp_path, "--beside", "HEAD", "large")
    assert done.returncode == 0, done.stderr
    compared = done.stdout.partition("| This build | HEAD |")[2].splitlines()[2:]
    assert [line.split(" | ")[0] for line in compared] == ["| Snapshot", "| Normalize"]
    assert benchmark("--beside", "no-such-revision", "large").returncode == 2


def test_an_unknown_case_is_a_usage_error():
    done = benchmark("huge")
    assert (done.returncode, "there is no case 'huge'" in done.stderr) == (2, True)
