"""After any sequence of runs, reruns and failures, each history says what the steps have logged."""

import os
import shutil
from random import Random

import pytest

import zarrtrail
from differential import steps
from differential.engine import snakemake
from differential.oracle import Oracle
from differential.shapes import Pipeline
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.provenance.ancestry import standing
from zarrtrail.provenance.logbook import Logbooks
from zarrtrail.provenance.results import whole_history
from zarrtrail.provenance.steps import RecordedStep

pytestmark = pytest.mark.xdist_group("histories") if "SEEDS" not in os.environ else []

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:4").split(":")))
# Jobs that run at once may race for a store, so only the long run has them.
CORES = (1, 3) if "SEEDS" in os.environ else (1, 1)
MODES = ("full", "full", "shallow", "linked", "smallest")


def told(step):
    return step["name"], frozenset(step["snakemake:wildcards"].values()), step["parameters"]["value"]


class Project:
    def __init__(self, folder, seed):
        self.folder, self.random = folder, Random(seed)
        self.pipeline = Pipeline(self.random, raw_is_writable=True, for_the_oracle=True)
        self.mode = MODES[seed % len(MODES)]
        self.oracle, self.samples = Oracle(folder), []

    def run(self, *arguments):
        declared = {rule: {"in_place": path} for rule, path in self.pipeline.in_place.items()}
        rules = self.pipeline.snakefile(self.samples)
        (self.folder / "Snakefile").write_text(
            f"config['zarrtrail'] = { {'mode': self.mode, 'steps': declared}!r}\n{rules}\n"
            "import zarrtrail\ninclude: zarrtrail.RULES\n"
        )
        status, log = snakemake(self.folder, self.random.choice(CORES), *arguments, is_ordinary=False)
        assert "zarrtrail failed" not in log, log
        assert not status or (self.folder / "fail").exists(), log
        self.oracle.read_log()

    def any_rule(self):
        rule = self.random.choice(list(self.pipeline.values))
        print("   ", rule)
        return rule

    def new_sample(self):
        self.samples.append(f"s{len(self.samples)}")
        path = f"data/{self.samples[-1]}.zarr"
        steps.create(self.folder / path, len(self.samples), self.pipeline.shape)
        self.oracle.add_raw_data(path, self.pipeline.shape)
        self.run()

    def changed_parameter(self):
        self.pipeline.values[self.any_rule()] += 1
        self.run()

    def forced_rerun(self):
        self.run("--forcerun", self.any_rule())

    def failure_and_retry(self):
        rule = self.any_rule()
        self.pipeline.values[rule] += 1
        (self.folder / "fail" / rule).mkdir(parents=True)
        self.run()
        shutil.rmtree(self.folder / "fail")
        self.run()

    def history(self, path):
        if path.is_file():
            found = standing(zarrtrail.log(path))
        else:
            found = whole_history(open_hierarchy(path), ".", Logbooks().around(path))
        return [step for step in found if "snakemake:rule" in step]

    def check(self):
        for name, result in self.oracle.results.items():
            path = self.folder / name
            if not path.exists():
                continue
            history = self.history(path)
            assert set(map(told, history)) == result.told(), name
            for run, _ in result.runs[-1:]:
                last = next(RecordedStep(step) for step in reversed(history) if told(step) == run.told)
                read = last.references("inputs")
                for given in run.given:
                    place = str(self.folder / given)
                    assert any(f"{place}/".startswith(f"{found.location}/") for found in read), (name, given)
            for (well, label), run in result.labels.items():
                assert told(zarrtrail.log(Oracle.label_path(path, well, label))[-1]) == run.told, (
                    name,
                    label,
                )

        for rule in self.pipeline.values:
            results = self.oracle.results.items()
            expected = {name for name, result in results if any(run[0] == rule for run in result.told())}
            found = {str(path.relative_to(self.folder)) for path in zarrtrail.find(self.folder, step=rule)}
            assert found == {name for name in expected if (self.folder / name).exists()}, rule


EVENTS = (Project.new_sample, Project.changed_parameter, Project.forced_rerun, Project.failure_and_retry)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_each_history_says_what_the_steps_logged(tmp_path, seed):
    project = Project(tmp_path, seed)
    print(f"The project is in {tmp_path}.")
    for event in (Project.new_sample, *project.random.choices(EVENTS, k=3)):
        print(event.__name__)
        event(project)
        project.check()
    assert len(project.oracle.results) > 1
    shutil.rmtree(tmp_path)
