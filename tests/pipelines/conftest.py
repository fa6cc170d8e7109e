import json
import re
import shutil
import textwrap
from pathlib import Path

import pytest

import zarrtrail
from stores import is_shallow, pixels, snakemake, tool, write_image
from zarrtrail.steps.job_notes import read_jobs

TWO_LINES = "\nimport zarrtrail\ninclude: zarrtrail.RULES\n"


class Pipeline:
    """A user's project: raw data, step.py and a Snakefile."""

    def __init__(self, folder, program=None):
        self.folder, self.program = folder, program
        folder.mkdir()
        shutil.copy(Path(__file__).with_name("step.py"), folder)
        self.raw = self.add_sample("raw")
        self.pool = folder / "results/zarrtrail/sources"

    def add_sample(self, name, seed=0):
        values = pixels((64, 64), seed=seed)
        return write_image(self.folder / "data" / f"{name}.zarr", values, compressors=None)

    def write(self, rules, *, attached=True, after="", **settings):
        """Most tests are about saving space, so the mode is `shallow`. `mode=None` gives the default."""
        config = f"config['zarrtrail'] = { ({'mode': 'shallow'} | settings)!r}\n"
        text = config + textwrap.dedent(rules) + (TWO_LINES if attached else "") + textwrap.dedent(after)
        (self.folder / "Snakefile").write_text(text)

    def run(self, *arguments, **options):
        return snakemake(self.folder, *arguments, program=self.program, **options)

    def rules_run(self, *arguments):
        """The user's rules that a run executes."""
        started = re.findall(r"^ *(?:local)?(?:rule|checkpoint) (\w+):$", self.run(*arguments), re.MULTILINE)
        return sorted(name for name in started if name not in ("all", "zarrtrail_report"))

    def __getitem__(self, name):
        return self.folder / "results" / f"{name}.zarr"

    def shallow(self):
        return sorted(store.stem for store in self.folder.glob("results/**/*.zarr") if is_shallow(store))

    def summary(self):
        return json.loads((self.folder / "results/zarrtrail/summary.json").read_text())

    def measuring_steps(self):
        return read_jobs(self.folder / "results")[0]

    def reason(self, name):
        return next(
            found["reason"] for found in self.summary()["artifacts"] if found["path"] == f"{name}.zarr"
        )

    def restored(self, name):
        target = self.folder.parent / "restored.zarr"
        shutil.rmtree(target, ignore_errors=True)
        return zarrtrail.restore(self[name], target)


@pytest.fixture
def pipeline(tmp_path):
    return Pipeline(tmp_path / "project")


@pytest.fixture(params=["current", "8.30"])
def any_pipeline(request, tmp_path):
    """For the main scenarios, which also run on the oldest supported Snakemake."""
    return Pipeline(
        tmp_path / "project", tool("snakemake8/bin/snakemake") if request.param == "8.30" else None
    )
