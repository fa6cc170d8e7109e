"""The benchmarks still run. Each case checks its own work, and fails if that was not done."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from stores import PROJECT

ROWS = {  # `small` and `floor180` are `large` with other sizes
    "large": 2,
    "growth": 8,
    "memory": 5,
    "one-image": 1,
    "restore": 2,
    "pipeline": 3,
    "file-operations": 9 if shutil.which("strace") else 0,
}


def benchmark(*arguments):
    command = [sys.executable, PROJECT / "benchmarks/run.py", "--quick", "--no-reference", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def test_each_case_prints_its_table_and_leaves_no_data(tmp_path):
    halves = [list(ROWS)[:-2], list(ROWS)[-2:]]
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


def test_an_unknown_case_is_a_usage_error():
    done = benchmark("huge")
    assert (done.returncode, "there is no case 'huge'" in done.stderr) == (2, True)
