"""The demo, and the package as a new user installs it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pages import page_text
from snakefiles import CHAIN
from stores import PROJECT, files, is_shallow, snakemake, steps, user_steps


def test_the_demo_stores_its_pixels_once_and_lists_its_steps(demo):
    results = demo / "results"
    assert [is_shallow(results / f"{name}.zarr") for name in ("corrected", "nuclei", "cells")] == [
        False,
        True,
        True,
    ]
    assert list(dict.fromkeys(user_steps(results / "cells.zarr"))) == [
        "correct",
        "segment",
        "expand",
        "spots",
    ]
    for well in ("A/1", "B/2"):
        (made,) = steps(results / "cells.zarr" / well / "0/labels/spots")
        assert (made["name"], made["parameters"]["well"]) == ("spots", f"results/cells.zarr/{well}")
    assert page_text(results / "zarrtrail/report.html", "ran") == (
        "What ran 5 steps 8 jobs correct, segment, expand, spots, measure. "
        "Labels made: nuclei, cells, spots. Files made: cells.csv."
    )
    summary = json.loads((results / "zarrtrail/summary.json").read_text())
    assert summary["bytesSaved"] > summary["bytesBefore"] / 2
    assert summary["problems"] == []
    assert json.loads((results / ".biomero-shallow-batch.json").read_text())["receipts"] == []
    assert "Nothing to be done" in snakemake(PROJECT, "--directory", demo, "--dry-run")


@pytest.mark.slow
def test_the_two_lines_change_neither_the_measurements_nor_the_raw_data(demo, tmp_path):
    shutil.copytree(PROJECT / "workflow/steps", tmp_path / "steps")
    text = (PROJECT / "workflow/Snakefile").read_text()
    (tmp_path / "Snakefile").write_text(text[: text.rindex("import zarrtrail")])
    snakemake(tmp_path)
    assert not (tmp_path / "results/zarrtrail").exists()
    assert (tmp_path / "results/cells.csv").read_bytes() == (demo / "results/cells.csv").read_bytes()
    ours, plain = (files(folder / "data/plate.zarr") for folder in (demo, tmp_path))
    first_job = min(path.stat().st_mtime_ns for path in (demo / ".snakemake/zarrtrail").rglob("*"))
    assert ours.pop(".") < first_job
    assert {name: data for name, (data, _) in ours.items()} == {
        name: plain[name][0] for name in plain.keys() - {"."}
    }
    assert max(mtime for _, mtime in ours.values()) < first_job


@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.slow
def test_the_two_lines_work_from_an_installed_package(pipeline, tmp_path, origin):
    uv, site = Path(sys.executable).with_name("uv"), tmp_path / "site"
    if origin == "git" and not (PROJECT / ".git").exists():
        pytest.skip("this is not a git checkout")
    if origin == "wheel":
        subprocess.run([uv, "build", "--quiet", "--out-dir", tmp_path / "dist", PROJECT], check=True)
    package = f"git+{PROJECT.as_uri()}" if origin == "git" else next(tmp_path.glob("dist/*.whl"))
    subprocess.run(
        [uv, "pip", "install", "-q", "--python", sys.executable, "--no-deps", "--target", site, package],
        check=True,
    )
    installed = {"PYTHONPATH": str(site)}
    pipeline.write(CHAIN, after=f"assert zarrtrail.RULES.startswith({str(site)!r})")
    pipeline.run(env=installed)
    assert pipeline.shallow() == ["a", "b"]
    command = [sys.executable, "-m", "zarrtrail", "init", "--slurm", "--nextflow"]
    subprocess.run(command, cwd=pipeline.folder, env=os.environ | installed, check=True)
    assert list(pipeline.folder.glob("slurm/config*.yaml"))
    assert len(list(pipeline.folder.glob("modules/**/main.nf"))) >= 6
