"""The tutorial and the how-tos do what they say."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

import zarrtrail
from pages import page_text
from stores import (
    PROJECT,
    add_label,
    contents,
    copy_of,
    is_shallow,
    ngff,
    normalized,
    unavailable,
    write_plate,
)

ENVIRONMENT = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "LC_ALL": "C.UTF-8"}


def blocks(page, section=None):
    text = (PROJECT / "docs" / page).read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)


def shell(text, folder):
    done = subprocess.run(
        ["bash", "-ec", text], cwd=folder, env=os.environ | ENVIRONMENT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def served_chunk(line, folder):
    command, environment = shlex.split(line), os.environ | ENVIRONMENT
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip().rstrip("/")
            with build_opener(ProxyHandler({})).open(f"{url}/0/c/0/0") as answer:
                return answer.read()
        finally:
            server.terminate()


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    printed = served = None
    for language, text in blocks("tutorial.md") + blocks("saving-space.md", "Try it"):
        if language == "python":
            (tmp_path / text.split()[1]).write_text(text)
        elif language == "text":
            assert printed == text
        elif text.startswith("zarrtrail serve"):
            served = served_chunk(text, tmp_path)
        else:
            printed = shell(text, tmp_path)
    chunk = (tmp_path / "data/image.zarr/0/c/0/0").read_bytes()
    exports = [tmp_path / "nuclei.ozx", tmp_path / "with-pixels.ozx"]  # of the full and the shallow result
    for export in exports:
        with zipfile.ZipFile(export) as exported:
            assert served == exported.read("0/c/0/0") == chunk
    page = tmp_path / "results/zarrtrail/report.html"
    assert page_text(page, "ran").endswith("segment, measure. Labels made: nuclei. Files made: nuclei.csv.")
    assert page_text(page, "changing") == "Steps that changed pixels 0 of 1"
    assert page_text(page, "saved").startswith("Space saved 1.")
    shutil.rmtree(tmp_path / "data")
    for export in exports:
        assert zarrtrail.verify(export, deep=True).ok


def test_the_how_tos(tmp_path, command, monkeypatch):
    if not shutil.which("rsync"):
        unavailable("rsync is not installed")
    project, expected = tmp_path / "project", {}
    raw, results = write_plate(project / "data/plate.zarr", fields=1, shape=(200, 200)), project / "results"
    for name in ("cells", "nuclei"):
        add_label(copy_of(raw, store := results / f"{name}.zarr") / "A/1/0", name)
        copy_of(store, tmp_path / "old-results" / store.name)
        zarrtrail.record(store, name, "1", inputs=raw)
        expected[name] = contents(store)
        normalized(store, raw, stable=[raw] if name == "nuclei" else [])
        assert is_shallow(store)
    monkeypatch.chdir(project)
    for line in (line for _, text in blocks("how-to.md") for line in text.splitlines()):
        command(*shlex.split(line)[1:]) if line.startswith("zarrtrail ") else shell(line, project)

    assert is_shallow(tmp_path / "moved/results/cells.zarr")
    assert [well["path"] for well in ngff(tmp_path / "well-A1.zarr")["plate"]["wells"]] == ["A/1"]
    assert zarrtrail.report(tmp_path / "old-results", tmp_path / "old.html").bytes_saved > 50_000
    assert os.listdir(results) == ["nuclei.zarr"]
    assert contents(results / "nuclei.zarr") == expected["nuclei"]
