"""A job's step holds enough to repeat it."""

import hashlib
import json
import re
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

import zarrtrail
from snakefiles import label, store, target
from zarrtrail.provenance import secrets
from zarrtrail.provenance.logbook import Logbook
from zarrtrail.provenance.software.code import Code
from zarrtrail.snakemake.describing import step_of
from zarrtrail.snakemake.facts import Execution, JobFacts
from zarrtrail.snakemake.settings import StepSettings
from zarrtrail.steps.ledger import Ledger
from zarrtrail.steps.project import Project
from zarrtrail.steps.workdir import Workdir


@pytest.fixture(autouse=True)
def no_secret_outlives_its_test(monkeypatch):
    monkeypatch.setattr(secrets, "_learnt", set())


def checksum(file):
    return "sha256:" + hashlib.sha256(file.read_bytes()).hexdigest()


def described(tmp_path, **how):
    job, workdir = JobFacts("a", {}, {}, (), {}, ()), Workdir(tmp_path, tmp_path / "scratch")
    execution = Execution("9.0", Code(str(tmp_path / "Snakefile")), **how)
    ledger, logbook = Ledger(workdir, tmp_path / "results"), Logbook(tmp_path / "results/zarrtrail")
    return step_of(
        job, execution, StepSettings(), Project(None, None, workdir, ledger, None, None, None, logbook)
    ).to_dict()


def test_the_code_the_commit_the_config_and_the_packages(any_pipeline):
    p = any_pipeline
    (p.folder / "helper.py").write_text("def later():\n    import yaml\n")
    (p.folder / "s.py").write_text(
        "import helper, step\nstep.label(snakemake.input[0], snakemake.output[0], 'b')\n"
        "open(snakemake.output[1], 'w').write(snakemake.config['api_token'][:1])"
    )
    (p.folder / "more.smk").write_text(
        "rule b:\n    input: 'results/a.zarr'\n    output: directory('results/b.zarr'), 'results/b.csv'\n"
        "    script: 's.py'\n"
    )
    p.write(
        """
        from jinja2 import Template
        rule all:
            input: "results/b.zarr"
        rule a:
            input: "data/raw.zarr"
            output: directory("results/a.zarr")
            run:
                name = Template("t{{n}}").render(n=config["threshold"])
                shell("python step.py label {input} {output} {name}")
        include: "more.smk"
        """
    )

    def git(*words):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", *words]
        return subprocess.run(
            command, cwd=p.folder, check=True, capture_output=True, text=True
        ).stdout.strip()

    for words in (["init"], ["add", "Snakefile", "s.py"], ["commit", "--no-gpg-sign", "-m", "Start"]):
        git(*words)
    p.run("--config", "threshold=47", "api_token=hunter2hunter2")
    first, second = (step for step in zarrtrail.log(p["b"]) if "snakemake:rule" in step)
    assert first["snakemake:snakefile"]["checksum"] == checksum(p.folder / "Snakefile")
    assert second["snakemake:snakefile"]["checksum"] == checksum(p.folder / "more.smk")
    assert first["zarrtrail:workflow"] == {"commit": git("rev-parse", "HEAD"), "dirty": False}
    assert second["zarrtrail:workflow"]["dirty"]  # its Snakefile is in no commit
    assert first["zarrtrail:config"] == {"threshold": 47}
    assert second["zarrtrail:config"] == {"api_token": "***"}
    assert (list(first["zarrtrail:packages"]), list(second["zarrtrail:packages"])) == (["jinja2"], ["PyYAML"])
    assert p.program or second["zarrtrail:packages"]["PyYAML"] == version("PyYAML")
    assert second["outputs"][-1]["checksum"] == checksum(p.folder / "results/b.csv")


def test_a_run_block_holds_what_it_and_its_helpers_name(any_pipeline):
    any_pipeline.write(
        """
        config.update(
            donors={"a": "DONOR-1", "b": "DONOR-2"}, ages={"a": 31, "b": 62}, unused="UNUSED",
            model={"name": "cyto", "size": 30, "other": "UNUSED"},
        )
        AGES = config["ages"]
        COMMAND = "python step.py label {input} {output} {config[model][name]}"
        def donor_of(sample):
            return config["donors"][sample]
        rule all:
            input: "results/a.zarr"
        rule a:
            input: "data/raw.zarr"
            output: directory("results/{sample}.zarr")
            params: everything=config
            run:
                # config["unused"]
                print(donor_of(wildcards.sample), AGES[wildcards.sample], params.everything["model"]["size"])
                shell(COMMAND)
        """
    )
    any_pipeline.run()
    step = zarrtrail.log(any_pipeline["a"])[0]
    rest = {"...": "not recorded"}
    assert step["zarrtrail:config"] == {"donors": rest, "ages": rest, "model": {"name": "cyto", "size": 30}}
    assert step["parameters"] == {"everything": rest}


def test_no_file_holds_a_secret_of_the_config_or_the_environment(any_pipeline):
    p = any_pipeline
    p.write(
        """
        config.update(omero={"user": "me", "pass": "it's Hunter2"}, db="pg://me:Swordfish9@host/db", size=30)
        envvars: "LAB_LOGIN", "LAB_THREADS"
        rule all:
            input: "results/a.zarr"
        rule a:
            input: "data/raw.zarr"
            output: directory("results/a.zarr")
            params: login=os.environ["LAB_LOGIN"], threads=int(os.environ["LAB_THREADS"]), other="Swordfish9"
            shell:
                "true -w {config[omero][pass]:q} -p{params.login} -s {config[size]}; true {config:q}; "
                "python step.py label {input} {output} a"
        """,
        mode="full",
    )
    p.run(env={"LAB_LOGIN": "Tr0ub", "LAB_THREADS": "128"})
    zarrtrail.export(p["a"], p.folder / "results/public.zarr")
    for file in filter(Path.is_file, (p.folder / "results").rglob("*")):
        assert not re.search(b"Hunter2|Swordfish9|Tr0ub", file.read_bytes()), file
    step = zarrtrail.log(p.folder / "results/public.zarr")[0]
    assert step["zarrtrail:command"].startswith("true -w '***' -p*** -s 30; true {config:q}; ")
    assert step["parameters"] == {"login": "***", "threads": 128, "other": "***"}
    assert step["zarrtrail:config"] == {"omero": {"pass": "***"}, "size": 30, "...": "not recorded"}


def test_a_large_config_is_kept_once_beside_the_results(tmp_path):
    config = {"samples": list(range(500)), "password": "hunter2hunter2", "zarrtrail": {}}
    how = {"config": config | {"unused": 1}, "unfilled_command": "tool {config[samples]} {config[password]}"}
    step = described(tmp_path, **how)
    assert step == described(tmp_path, **how)
    (file,) = (tmp_path / "results/zarrtrail/config").iterdir()
    assert json.loads(file.read_text()) == {"samples": list(range(500)), "password": "***"}
    assert step["zarrtrail:config_file"]["checksum"] == checksum(file)
    assert "zarrtrail:config" not in step


def test_a_container_has_its_digest_where_that_is_known(tmp_path):
    (image := tmp_path / "tool.sif").write_bytes(b"layers")
    digest = "sha256:" + "ab" * 32
    for name, file, expected in (
        (f"docker://lab/tool@{digest}", str(image), digest),
        ("docker://lab/tool:1", str(image), checksum(image)),
        ("docker://lab/tool:1", "elsewhere.sif", None),
    ):
        assert (
            described(tmp_path, container=name, container_file=file)["environment"].get("checksum")
            == expected
        )


def test_versions_come_from_the_environment_that_the_step_runs_in(tmp_path):
    site = tmp_path / "lib/python3.12/site-packages"
    for name, module in (
        ("scikit_image-0.1", "skimage"),
        ("numpy-0.2", "numpy"),
        ("cellpose-0.3", "cellpose"),
    ):
        (record := site / f"{name}.dist-info").mkdir(parents=True)
        (record / "METADATA").write_text("Name: {}\nVersion: {}\n".format(*name.split("-")))
        (record / "RECORD").write_text(f"{module}/__init__.py,,\n")
    (tmp_path / "conda-meta").mkdir()
    (tmp_path / "conda-meta/bioconductor-ebimage-4.4-r43_0.json").touch()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").touch(0o755)
    cell = {"cells": [{"source": ["%time 1\n", "import numpy"]}]}
    (tmp_path / "a.py").write_text("import os, zarr\nfrom skimage.filters import gaussian")
    (tmp_path / "c.R").write_text("library(EBImage)")
    notebook = Code("b.ipynb", json.dumps(cell).encode())
    expected = {"bioconductor-ebimage": "4.4", "cellpose": "0.3", "numpy": "0.2", "scikit_image": "0.1"}
    for how, found in (
        ({"conda_address": str(tmp_path), "command": "cellpose --dir x a.py c.R"}, expected),
        ({"command": f"{tmp_path}/bin/python -m cellpose a.py c.R"}, expected),
        ({"conda_address": "by-name"}, {}),
        ({"container": "docker://lab/tool"}, {}),
    ):
        assert described(tmp_path, script=notebook, **how).get("zarrtrail:packages", {}) == found


@pytest.mark.slow
def test_a_failed_run_gets_its_report_and_the_next_one_a_clean_one(pipeline):
    rules = target(store("b")) + label("a", "raw") + label("b", "a")
    pipeline.write(rules.replace("{output} b", "{output} b; test -e mended"))
    pipeline.run(fails=True)
    assert [problem["path"] for problem in pipeline.summary()["problems"]] == ["rule b"]
    shutil.rmtree(pipeline.folder / ".snakemake/zarrtrail")
    (pipeline.folder / "mended").touch()
    pipeline.run()
    assert (pipeline.summary()["problems"], pipeline.shallow()) == ([], ["a", "b"])
