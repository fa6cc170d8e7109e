"""The histories of pipelines that are shaped like public ones."""

import hashlib
import os
import platform
import shutil
from importlib.metadata import version

import pytest

import zarrtrail
from pages import page_text
from pipelines.test_rule_kinds import path_with_conda
from pipelines.test_safety import STORAGE_PLUGIN
from snakefiles import label, reader, rule, store, target
from stores import user_steps

# A store is an output by its metadata, each label is an output too, and a last rule edits all stores.
LABEL_BY_LABEL = """
    rule all_steps:
        input: "results/.done", "results/cyto_DAPI.csv"
    rule correct:
        input: "data/raw.zarr"
        output: "results/corrected.zarr/.zattrs"
        shell: "rmdir results/corrected.zarr; python step.py brighten {input} results/corrected.zarr 1"
    rule align:
        input: "results/corrected.zarr/.zattrs"
        output: "results/aligned.zarr/.zattrs"
        shell: "cd results; rmdir aligned.zarr; python ../step.py brighten corrected.zarr aligned.zarr 2"
    rule segment:
        input: "results/aligned.zarr/.zattrs"
        output: directory(expand("results/aligned.zarr/labels/{name}", name=["nuclei", "cells"]))
        shell: "for name in nuclei cells; do python step.py add results/aligned.zarr $name; done"
    rule spots:
        input: "results/aligned.zarr/labels/nuclei"
        output: directory("results/aligned.zarr/labels/spots")
        shell: "python step.py add results/aligned.zarr spots"
    rule cytoplasm:
        input: "results/aligned.zarr/labels/nuclei", "results/aligned.zarr/labels/cells"
        output: directory("results/aligned.zarr/labels/cyto")
        threads: 2
        shell: "python step.py add results/aligned.zarr cyto"
    rule measure:
        input: "results/aligned.zarr/labels/cyto"
        output: "results/cyto_{stain}.csv"
        script: "scripts/measure.py"
    rule finalize:
        input: "results/corrected.zarr/.zattrs", "results/aligned.zarr/labels/spots", "results/cyto_DAPI.csv"
        output: touch("results/.done")
        params: stores=["results/corrected.zarr", "results/aligned.zarr"]
        shell: "for store in {params.stores}; do sed -i '0,/{{/s//{{\\"omero\\": 1,/' $store/.zattrs; done"
"""


def test_a_pipeline_that_writes_label_by_label(pipeline):
    p = pipeline
    (p.folder / "scripts").mkdir()
    (p.folder / "scripts/measure.py").write_text("from lib.areas import write\nwrite(snakemake.output[0])\n")
    (p.folder / "lib").mkdir()
    (p.folder / "lib/areas.py").write_text("import yaml\ndef write(path): open(path, 'w').write('area')\n")
    p.write(LABEL_BY_LABEL, mode=None)
    p.run("--until", "all_steps")

    assert user_steps(p["corrected"]) == ["correct", "finalize"]
    assert user_steps(p["aligned"]).count("segment") == 1
    assert "jobs" not in zarrtrail.log(p["aligned"], methods=True)
    (cytoplasm,) = zarrtrail.log(p["aligned"] / "labels/cyto")
    assert {"aligned.zarr/labels/nuclei", "aligned.zarr/labels/cells"} <= {
        i["name"] for i in cytoplasm["inputs"]
    }

    table = p.folder / "results/cyto_DAPI.csv"
    steps = zarrtrail.log(table)
    assert [step["name"] for step in steps] == ["correct", "align", "segment", "cytoplasm", "measure"]
    assert steps[-1]["zarrtrail:packages"] == {"PyYAML": version("PyYAML")}
    assert {step["software"]["name"] for step in steps} == {"step.py", "measure.py"}
    paragraph = zarrtrail.log(table, methods=True)
    assert "(stain: DAPI)" in paragraph and "It read" not in paragraph
    assert p.summary()["problems"] == [] and zarrtrail.verify(p.folder / "results", deep=True).ok


def test_a_plate_whose_root_is_written_last(pipeline):
    pipeline.write(
        """
        rule finalize:
            input: expand("results/plate.zarr/A/{column}/0/.zattrs", column=[1, 2])
            output: touch("results/.done")
            params: plate="results/plate.zarr"
            shell: "python step.py describe {params.plate}"
        rule convert:
            input: "data/raw.zarr"
            output: "results/plate.zarr/A/{column}/0/.zattrs"
            shell: "cp -rT {input} $(dirname {output})"
        """,
        mode=None,
    )
    pipeline.run()
    assert user_steps(pipeline["plate"]) == ["convert", "convert", "finalize"]
    assert user_steps(pipeline["plate"] / "A/1/0") == ["convert"]
    assert pipeline.summary()["problems"] == []


def test_an_updated_output_is_compared_with_itself(pipeline):
    pipeline.write(
        """
        rule segment:
            input: "data/raw.zarr"
            output: update(directory("results/a.zarr"))
            params: label=config["label"]
            shell: "[ -e {output}/0 ] || cp -rT {input} {output}; python step.py add {output} {params.label}"
        """,
        mode=None,
    )
    for name in ("nuclei", "cells"):
        pipeline.run("--config", f"label={name}")
    for name in ("nuclei", "cells"):
        assert [step["parameters"] for step in zarrtrail.log(pipeline["a"] / "labels" / name)] == [
            {"label": name}
        ]


def test_temporary_results_leave_no_file_and_no_alarm(pipeline):
    pipeline.write(
        """
        rule count:
            input: "results/size.txt"
            output: "results/count.txt"
            shell: "wc -c < {input} > {output}"
        rule weigh:
            input: "results/packed.zarr.zip"
            output: temp("results/size.txt")
            shell: "wc -c < {input} > {output}"
        rule pack:
            input: "data/raw.zarr"
            output: temp("results/packed.zarr.zip")
            run: __import__("shutil").make_archive(output[0][:-4], "zip", input[0])
        """,
        mode=None,
    )
    pipeline.run()
    assert sorted(path.name for path in pipeline.folder.glob("results/[!.]*")) == ["count.txt", "zarrtrail"]
    assert [step["name"] for step in zarrtrail.log(pipeline.folder / "results/count.txt")] == [
        "pack",
        "weigh",
        "count",
    ]
    assert zarrtrail.verify(pipeline.folder / "results").ok


def test_a_shadow_job_in_a_container(pipeline, tmp_path):
    """Snakemake hands the shadow folder to the container. This stand-in runs the command there."""
    stand_in = tmp_path / "bin/singularity"
    stand_in.parent.mkdir()
    stand_in.write_text(
        '#!/bin/bash\nif [ "$1" = --version ]; then echo apptainer version 1.4.0; exit; fi\n'
        'until [[ "$1" = *.sif ]]; do if [ "$1" = --pwd ]; then cd "$2"; fi; shift; done\nexec "${@:2}"\n'
    )
    stand_in.chmod(0o755)
    shutil.copy(stand_in, stand_in.with_name("apptainer"))
    (tmp_path / "tool.sif").write_text("image")
    extra = f"shadow: 'shallow'\n    container: {str(tmp_path / 'tool.sif')!r}"
    pipeline.write(label("a", "raw", extra=extra), mode=None)
    pipeline.run("--sdm", "apptainer", env={"PATH": f"{stand_in.parent}{os.pathsep}{os.environ['PATH']}"})
    assert user_steps(pipeline["a"]) == ["a"]


@pytest.mark.slow
def test_an_input_that_is_not_retrieved(pipeline, tmp_path):
    (tmp_path / "snakemake_storage_plugin_demo").mkdir()
    (tmp_path / "snakemake_storage_plugin_demo/__init__.py").write_text(STORAGE_PLUGIN)
    pipeline.write(
        """
        storage:
            provider="demo"
        rule copy:
            input: storage.demo("demo://data/raw.zarr", retrieve=False)
            output: directory("results/a.zarr")
            shell: "cp -r data/raw.zarr {output}"
        """,
        mode=None,
    )
    pipeline.run(env={"PYTHONPATH": str(tmp_path)})
    assert "demo://data/raw.zarr" in [found["uri"] for found in zarrtrail.log(pipeline["a"])[0]["inputs"]]


@pytest.mark.parametrize("arguments", [["--until", "a"], ["--omit-from", "c"], [store("a")]], ids=str)
def test_every_run_that_did_work_ends_with_its_report(pipeline, arguments):
    pipeline.write(target("results/c.txt") + label("a", "raw") + reader("c", "a"), mode=None)
    pipeline.run(*arguments)
    assert page_text(pipeline.folder / "results/zarrtrail/report.html", "ran").endswith("Labels made: a.")


@pytest.mark.slow
def test_the_pin_file_that_conda_used(pipeline, tmp_path):
    (pipeline.folder / "env.yaml").write_text("channels: [conda-forge]\ndependencies: []\n")
    pins = (
        pipeline.folder / f"env.{'linux-aarch64' if platform.machine() == 'aarch64' else 'linux-64'}.pin.txt"
    )
    pins.write_text("@EXPLICIT\n")
    pipeline.write(
        rule("a", repr(store("raw")), "'a.txt'", "echo 1 > {output}", 'conda: "env.yaml"'), mode=None
    )
    offline = {"CONDA_OFFLINE": "1", "CONDA_NUMBER_CHANNEL_NOTICES": "0", "HOME": str(tmp_path)}
    pipeline.run("--sdm", "conda", env=offline | {"PATH": path_with_conda()})
    used = zarrtrail.log(pipeline.folder / "a.txt")[-1]["environment"]
    assert used["name"] == "conda pin file"
    assert used["checksum"] == "sha256:" + hashlib.sha256(pins.read_bytes()).hexdigest()


def test_updated_files_benchmarks_and_the_outputs_of_a_failed_job(pipeline):
    pipeline.write(
        """
        rule copy:
            input: "results/rows.csv"
            output: "results/copy.csv"
            benchmark: "results/bench.tsv"
            shell: "cp {input} {output}; test {config[row]} != 3"
        rule edit:
            output: update("results/rows.csv")
            params: row=config["row"]
            shell: "echo {params.row} >> {output}; sort -r -o {output} {output}"
        """,
        mode=None,
    )
    results = pipeline.folder / "results"
    for row in (1, 2):
        pipeline.run("--config", f"row={row}")
    assert [step["parameters"] for step in zarrtrail.log(results / "rows.csv")] == [{"row": 1}, {"row": 2}]
    assert [pair.path for pair in zarrtrail.diff(results, results).results] == ["copy.csv", "rows.csv"]
    pipeline.run("--config", "row=3", fails=True)
    assert not (results / "copy.csv").exists() and zarrtrail.verify(results).ok


LATE_ROOT = """
    rule finalize:
        input: "results/p.zarr/A/1/0/labels/cyto"
        output: touch("results/.done")
        params: plate="results/p.zarr"
        shell: "python step.py describe {params.plate}; sed -i s/0.5,/0.25,/ {params.plate}/A/1/0/.zattrs"
    rule convert:
        input: "data/raw.zarr"
        output: "results/p.zarr/A/1/0/.zattrs"
        shell: "cp -rT {input} $(dirname {output})"
    rule segment:
        input: ancient("results/p.zarr/A/1/0/.zattrs")
        output: directory(expand("results/p.zarr/A/1/0/labels/{name}", name=["nuclei", "cells"]))
        params: padding="x" * 3000, size=config["size"]
        shell: "F=$(dirname {input}); rm -f $F/labels/.z*; sh segment.sh $F"
    rule cytoplasm:
        input: "results/p.zarr/A/1/0/labels/nuclei", "results/p.zarr/A/1/0/labels/cells"
        output: directory("results/p.zarr/A/1/0/labels/cyto")
        shell: "python step.py add results/p.zarr/A/1/0 cyto"
"""


def test_a_job_on_two_labels_before_the_root_and_its_rerun(pipeline):
    """The long parameter makes the root's entries so short that they list no label."""
    (pipeline.folder / "segment.sh").write_text("python step.py add $1 nuclei; python step.py add $1 cells")
    pipeline.write(LATE_ROOT, mode=None)
    pipeline.run("--config", "size=111")
    paragraph = zarrtrail.log(pipeline["p"], methods=True)
    assert 'made the labels "cells" and "nuclei"' in paragraph and '"convert"' in paragraph
    assert "changed only the geometry of 1 image" in paragraph
    pipeline.run("--config", "size=222")
    paragraph = zarrtrail.log(pipeline["p"], methods=True)
    assert "222" in paragraph and "111" not in paragraph
