"""workflow/explicit/Snakefile, which uses all six rules."""

import json
import shutil
import subprocess
import sys

import pytest

import zarrtrail
from stores import PROJECT, array, files, is_shallow, snakemake, user_steps

pytestmark = pytest.mark.slow


def test_the_example_stores_pixels_once_and_then_has_nothing_to_do(tmp_path):
    plate, results = tmp_path / "data/plate.zarr", tmp_path / "results"
    subprocess.run([sys.executable, PROJECT / "workflow/steps/make_plate.py", plate], check=True)
    untouched, example = files(plate), ("--snakefile", PROJECT / "workflow/explicit/Snakefile")
    snakemake(tmp_path, *example)

    history = ["correct", "segment", "expand"]
    for length, name in enumerate(("corrected", "nuclei", "cells"), 1):
        assert user_steps(results / f"{name}.zarr") == history[:length]
        assert is_shallow(results / f"{name}.zarr") == (name != "corrected")
    summary = json.loads((results / "zarrtrail/summary.json").read_text())
    assert [store["result"] for store in summary["artifacts"]] == ["kept-full", "normalized", "normalized"]
    assert json.loads((results / "zarrtrail/verified.json").read_text())["deep"]
    assert "cells.zarr" in (results / "zarrtrail/report.html").read_text()
    assert "4 images are unchanged" in (tmp_path / "logs/normalize_cells.log").read_text()
    assert not (tmp_path / "restored/nuclei.zarr").exists()
    assert files(plate) == untouched

    finished = files(results)
    assert "Nothing to be done" in snakemake(tmp_path, *example)
    assert files(results) == finished

    # Snakemake deletes a store before it reruns its rule.
    pixels = array(results / "corrected.zarr/A/1/0/s0")[...]
    shutil.rmtree(results / "corrected.zarr")
    shutil.rmtree(results / "nuclei.zarr")
    restored = zarrtrail.restore(results / "cells.zarr", tmp_path / "full.zarr")
    assert (array(restored / "A/1/0/s0")[...] == pixels).all()
