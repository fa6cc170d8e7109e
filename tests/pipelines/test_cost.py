"""What one job costs in file operations and bytes. It must not grow with the plate or the project."""

import json
import shutil
import subprocess
import sys

import pytest

from snakefiles import brighten, label, reader, store, target

# Counts what a run opens and lists in stores. Its jobs run in threads of Snakemake's process.
COUNTING = """
import collections, json, sys
_counts = collections.Counter()
def _count(event, arguments):
    if event in ("open", "os.scandir") and ".zarr" in str(arguments[0]).replace(".zarrtrail", ""):
        _counts["operations"] += 1
sys.addaudithook(_count)
def _counted(module, name, store):
    def counting(*arguments, function=getattr(module, name)):
        _counts[f"{name} {store(*arguments)}"] += 1
        return function(*arguments)
    setattr(module, name, counting)
import zarrtrail.forms.normalize, zarrtrail.steps.examining, zarrtrail.steps.products
for _module in (zarrtrail.forms.normalize, zarrtrail.steps.examining):
    _counted(_module, "discover", lambda store, *_: store.root.stem)
for _module in (zarrtrail.forms.normalize, zarrtrail.steps.products):
    _counted(_module, "compare", lambda _, name, *__: name.removesuffix(".zarr"))
import zarrtrail.snakemake.closing as _closing
def _close_run(*arguments, close_run=_closing.close_run):  # the report reads every store, and is not counted
    open("counts.json", "w").write(json.dumps(_counts))
    close_run(*arguments)
_closing.close_run = _close_run
"""


def counts(pipeline, *arguments):
    pipeline.run(*arguments)
    return json.loads((pipeline.folder / "counts.json").read_text())


def make_plate(pipeline, path, wells):
    subprocess.run(
        [sys.executable, "step.py", "plate", pipeline.raw, path, str(wells)], cwd=pipeline.folder, check=True
    )


PER_WELL = """
rule given_its_well:
    input: plate="data/{size}.zarr"
    params: well="data/{size}.zarr/A/{w}"
    output: touch("flags/{size}/{w}.done")
    shell: "python -S step.py add {params.well}/0 nuclei"
rule given_the_plate:
    input: "data/{size}.zarr"
    output: directory("results/{size}/{w}.zarr")
    shell: "cp -r {input}/A/{wildcards.w}/0 {output}"
"""


@pytest.mark.parametrize("output", ["flags/{}/{}.done", "results/{}/{}.zarr"])
@pytest.mark.slow
def test_four_times_the_wells_cost_each_job_no_more(pipeline, output):
    pipeline.write(PER_WELL, after=COUNTING, steps={"given_its_well": {"in_place": "plate"}})
    operations, sizes = [], []
    for name, wells in (("few", 5), ("many", 20)):
        make_plate(pipeline, plate := pipeline.folder / f"data/{name}.zarr", wells)
        operations.append(
            counts(pipeline, *(output.format(name, w + 1) for w in range(wells)))["operations"] / wells
        )
        result = pipeline.folder / f"results/{name}/1.zarr"
        written = result.glob(".[zb]*") if result.exists() else (plate / "A/1").rglob(".zattrs")
        sizes.append(sum(file.stat().st_size for file in written))
        assert (plate / ".zattrs").stat().st_size < 4000 * wells
    assert operations[1] < 1.3 * operations[0]
    assert sizes[1] < 1.3 * sizes[0]


@pytest.mark.slow
def test_a_job_costs_the_same_among_more_samples(pipeline):
    pipeline.write(
        """
        rule all:
            input: expand("results/{s}.zarr", s=range(config["samples"]))
        rule segment:
            input: "data/{s}.zarr"
            output: directory("results/{s}.zarr")
            params: folder="results"
            shell: "cp -r {input} {output}"
        rule table:
            input: store="results/{s}.zarr"
            output: touch("results/{s}.done")
            params: folder="results"
            shell: "echo 1 > {input.store}/table.csv"
        """,
        after=COUNTING,
        mode=None,
        steps={"table": {"in_place": "store"}},
    )
    operations = []
    for number in range(12):
        pipeline.add_sample(str(number), seed=number)
    for samples in (2, 12):
        pipeline.run("--config", f"samples={samples}")
        # Which identities are cached depends on the order in which that run's jobs ended.
        shutil.rmtree(pipeline.folder / ".snakemake/zarrtrail")
        operations.append(
            counts(pipeline, f"results/{samples - 1}.done", "--config", "samples=0")["operations"]
        )
    assert operations[0] == operations[1]


def test_a_job_discovers_and_compares_each_store_once(pipeline):
    pipeline.write(
        target(store("b")) + brighten("a", "raw") + label("b", "a") + reader("c", "b"),
        after=COUNTING,
        mode=None,
    )
    pipeline.run(store("a"))
    found = counts(pipeline, store("b"))
    del found["operations"]
    assert found == {"discover a": 1, "discover b": 1, "compare b": 1}
