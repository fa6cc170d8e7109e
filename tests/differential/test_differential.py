"""With the two lines, the same jobs run, and every result restores to the same contents.

`make differential SEEDS=0:500` tries more seeds, with longer histories. A seed always gives the same trial.
"""

import os
import shutil

import pytest

from differential.trial import Trial

pytestmark = pytest.mark.xdist_group("differential") if "SEEDS" not in os.environ else []

SEEDS = range(*map(int, os.environ.get("SEEDS", "0:4").split(":")))
EVENTS = 8 if "SEEDS" in os.environ else 4


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_a_random_pipeline_behaves_as_without_the_two_lines(tmp_path, seed, record_property):
    trial = Trial(tmp_path, seed)
    try:
        trial.play(EVENTS)
    finally:
        print(f"The projects are in {tmp_path}. Their history:", *trial.history, sep="\n  ")
        for name, count in trial.seen.items():
            record_property(name, count)
    assert trial.seen["jobs"]
    shutil.rmtree(tmp_path)
