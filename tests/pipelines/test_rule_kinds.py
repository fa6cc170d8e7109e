"""The two lines in pipelines of every shape."""

import hashlib
import json
import os
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import zarrtrail
from snakefiles import CHAIN, brighten, label, reader, rule, store, target
from stores import contents, copy_of, files, is_shallow, normalized, snakemake, steps, tool, user_steps

pytestmark = pytest.mark.slow

SCRIPT = """
import os
assert os.system(f"python step.py label {snakemake.input} {snakemake.output} {snakemake.rule}") == 0
"""


def path_with_conda(*first):
    return os.pathsep.join(map(str, [*first, os.environ["PATH"], tool("conda/condabin")]))


def test_every_kind_of_action_is_tracked_and_described(any_pipeline):
    p = any_pipeline
    (p.folder / "wrappers/w").mkdir(parents=True)
    for script in ("s.py", "wrappers/w/wrapper.py"):
        (p.folder / script).write_text(SCRIPT)
    (p.folder / "wrappers/w/environment.yaml").write_text("dependencies: []")
    (p.folder / "other.smk").write_text(label("e", "d"))
    p.write(
        """
        from pathlib import Path
        rule all:
            input: "results/e.zarr"
        rule by_shell:
            input: "data/{sample}.zarr"
            output: directory("results/a_{sample}.zarr")
            params: sigma=2.5, model=Path("m.pt"), api_token="hunter2hunter2", limit=float("inf")
            container: "docker://never/used"
            shell: "python step.py label {input} {output} a # {params.api_token}"
        rule by_script:
            input: "results/a_raw.zarr"
            output: directory("results/b.zarr")
            script: "s.py"
        rule by_run:
            input: "results/b.zarr"
            output: directory("results/c.zarr")
            run:
                shell("python step.py label {input} {output} c")
        rule by_wrapper:
            input: "results/c.zarr"
            output: directory("results/d.zarr")
            wrapper: "file:wrappers/w"
        module other:
            snakefile: "other.smk"
        use rule * from other as other_*
        """,
        steps={"by_shell": {"software": "numpy", "category": "Segmentation"}},
    )
    before = files(p.raw)
    # Snakemake 8 asks conda about a wrapper's environment, even one that it does not use.
    env = {"PATH": path_with_conda(p.program.parent)} if p.program else {}
    assert "restoring" not in p.run(env=env)
    assert files(p.raw) == before
    assert p.shallow() == ["a_raw", "b", "c", "d", "e"]
    assert user_steps(p["e"]) == ["by_shell", "by_script", "by_run", "by_wrapper", "other_e"]
    first, by_script, _, by_wrapper, _ = (s for s in steps(p["e"]) if s["software"]["name"] != "zarrtrail")
    assert first["parameters"] == {"sigma": 2.5, "model": "m.pt", "api_token": "***", "limit": "inf"}
    assert first["snakemake:wildcards"] == {"sample": "raw"}
    assert first["zarrtrail:command"] == "python step.py label data/raw.zarr results/a_raw.zarr a # ***"
    assert first["software"] == {"name": "numpy", "version": version("numpy")}
    assert first["started"] < first["ended"] < by_script["started"]
    assert not {"environment", "zarrtrail:slurm_job_id"} & first.keys()
    assert [read["name"] for read in first["inputs"]] == ["raw.zarr", "script"]
    for step in (by_script, by_wrapper):
        assert step["inputs"][-1]["checksum"] == "sha256:" + hashlib.sha256(SCRIPT.encode()).hexdigest()
    assert user_steps(p.restored("e") / "labels/c") == ["by_run"]
    assert "Nothing to be done" in p.run(env=env)


def test_checkpoints_and_groups(any_pipeline):
    p = any_pipeline
    p.write(
        """
        def found(wildcards):
            folder = checkpoints.split.get().output[0]
            return expand("results/{n}.txt", n=sorted(p.stem for p in Path(folder).glob("*.zarr")))
        rule all:
            input: found
        checkpoint split:
            input: "data/raw.zarr"
            output: directory("results/parts")
            shell: "for n in x y; do python step.py label {input} {output}/$n.zarr $n; done"
        rule again:
            input: "results/parts/{n}.zarr"
            output: directory("results/again_{n}.zarr")
            group: "g"
            shell: "python step.py label {input} {output} again"
        rule read:
            input: "results/again_{n}.zarr"
            output: "results/{n}.txt"
            group: "g"
            shell: "python step.py read {input} {output}"
        """
    )
    assert "restoring" not in p.run()
    assert p.shallow() == ["again_x", "again_y"]
    assert "Snakemake may read it while it plans the rule split" in p.reason("parts/x")
    assert user_steps(p["again_y"]) == ["split", "again"]
    assert "Nothing to be done" in p.run()


def test_group_jobs_that_do_not_see_the_whole_dag(pipeline):
    grouped = label("a", "raw", extra='group: "g"') + label("b", "a", extra='group: "g"')
    pipeline.write(target("results/c.txt", "results/d.txt") + grouped + reader("c", "b") + reader("d", "a"))
    submit = ["--executor", "cluster-generic", "--cluster-generic-submit-cmd", "sh -c 'sh $0 >&2; echo 1'"]
    log = pipeline.run(*submit, "--jobs", "2", "--seconds-between-status-checks", "1")
    assert "group job" in log.lower()
    assert "restoring" not in log
    assert pipeline.shallow() == ["a", "b"]
    assert user_steps(pipeline["b"]) == ["a", "b"]


@pytest.mark.parametrize("attached", [False, True])
def test_a_workflow_with_the_two_lines_is_used_as_a_module(any_pipeline, attached):
    p = any_pipeline
    p.write(CHAIN)
    (p.folder / "Snakefile").rename(p.folder / "inner.smk")
    outer = target("results/c.txt") + 'module m:\n    snakefile: "inner.smk"\n    config: config\n'
    p.write(outer + "use rule * from m as m_*\n", attached=attached)
    p.run()
    assert user_steps(p["b"]) == ["m_a", "m_b"]
    assert [artifact["result"] for artifact in p.summary()["artifacts"]] == ["normalized"] * 2


def test_a_batch_runs_only_its_own_jobs(pipeline):
    pipeline.write(target(store("a"), store("b")) + label("a", "raw") + label("b", "raw"))
    assert pipeline.rules_run("--batch", "all=1/2", "--dry-run") == ["a"]


def test_shadow_rules_also_on_a_rerun(pipeline):
    depths = {"a": ("raw", "minimal"), "b": ("a", "shallow"), "c": ("b", "full")}
    rules = "".join(
        label(name, source, extra=f"shadow: {depth!r}") for name, (source, depth) in depths.items()
    )
    pipeline.write(target(store("c")) + rules.replace("step.py", str(pipeline.folder / "step.py")))
    for arguments in ([], ["--forcerun", "c"]):
        pipeline.run(*arguments)
        assert pipeline.shallow() == ["a", "b", "c"]
        assert zarrtrail.verify(pipeline.folder / "results", deep=True).ok
        assert user_steps(pipeline["c"]) == ["a", "b", "c"]
        assert ".snakemake" not in json.dumps([step.get("outputs") for step in steps(pipeline["c"])])


def test_several_stores_in_and_out_in_another_directory(pipeline, tmp_path):
    pipeline.add_sample("second", seed=1)
    command = "python step.py label {input[0]} {output[0]} x; python step.py label {input[1]} {output[1]} y"
    outputs = 'directory("results/x.zarr"), directory("elsewhere/y é.zarr")'
    pipeline.write(
        rule("both", '"data/raw.zarr", "data/second.zarr"', outputs, command.replace("]}", "]:q}"))
    )
    snakemake(tmp_path, "--snakefile", pipeline.folder / "Snakefile", "--directory", pipeline.folder)
    found = pipeline.summary()["artifacts"]
    assert [artifact["result"] for artifact in found] == ["normalized", "normalized"]
    assert [artifact["inputs"] for artifact in found] == [
        [str(pipeline.folder / "data" / name)] for name in ("second.zarr", "raw.zarr")
    ]


def test_conda_environments_that_lack_zarrtrail(pipeline, tmp_path):
    existing = tmp_path / "environment"
    (existing / "conda-meta").mkdir(parents=True)
    (existing / "conda-meta/history").touch()
    package = {"name": "cell-finder", "version": "3.1.4", "build": "0", "build_number": 0, "files": []}
    (existing / "conda-meta/cell-finder-3.1.4-0.json").write_text(json.dumps(package))
    (pipeline.folder / "env.yaml").write_text(described := "channels: [conda-forge]\ndependencies: []\n")
    rules = label("a", "raw", extra=f"conda: {str(existing)!r}") + label("b", "a", extra='conda: "env.yaml"')
    bare_python = f"test -d $CONDA_PREFIX; {os.path.realpath(sys.executable)} -S step.py"
    pipeline.write(
        target(store("b")) + rules.replace("python step.py", bare_python),
        steps={"a": {"software": "cell_finder"}},
    )
    offline = {"CONDA_OFFLINE": "1", "CONDA_NUMBER_CHANNEL_NOTICES": "0", "HOME": str(tmp_path)}
    pipeline.run("--sdm", "conda", env=offline | {"PATH": path_with_conda()})
    assert pipeline.shallow() == ["a", "b"]
    first, second, _ = steps(pipeline["b"])
    assert first["software"] == {"name": "cell_finder", "version": "3.1.4"}
    assert first["environment"]["uri"] == existing.as_uri()
    assert second["environment"]["uri"] == (pipeline.folder / "env.yaml").as_uri()
    assert second["environment"]["checksum"] == "sha256:" + hashlib.sha256(described.encode()).hexdigest()


def test_protected_and_keep_full_outputs_get_provenance_and_stay_full(pipeline):
    rules = label("a", "raw", "protected") + label("b", "a") + label("c", "b") + label("d", "c")
    writable_copy = "cp -r --no-preserve=mode {input} {output}; python step.py add {output} b"
    rules = rules.replace("python step.py label {input} {output} b", writable_copy)
    pipeline.write(target(store("d")) + rules, keep_full=["b", "results/c*"], embed_iscc=True)
    pipeline.run()
    assert pipeline.shallow() == ["d"]
    assert [user_steps(pipeline[name])[-1] for name in "abc"] == ["a", "b", "c"]
    assert "protected" in pipeline.reason("a")
    assert "keep_full" in pipeline.reason("c")
    assert "ISCC:" in (pipeline["b"] / "labels/b/.zattrs").read_text().partition('"iscc"')[2]
    pipeline.write(target(store("d")) + rules, keep_full=["b", "results/c*", "d"])
    assert pipeline.rules_run() == []
    assert pipeline.shallow() == []


def test_a_rule_after_the_include_gets_a_warning_and_a_full_input(pipeline):
    pipeline.write(target(store("b")) + label("a", "raw"), after=label("b", "a"))
    log = pipeline.run()
    assert "not tracked: b. Move the include to the end" in log
    assert pipeline.shallow() == ["a"]


def test_a_shallow_input_of_another_pipeline_stops_the_job(pipeline, tmp_path):
    source = shutil.move(pipeline.raw, tmp_path / "theirs.zarr")
    assert normalized(copy_of(source, pipeline.raw), source).result == "normalized"
    before = files(pipeline.raw)
    pipeline.write(rule("a", repr(store("raw")), '"results/ran.txt"', "touch {output} ran"))
    assert f"zarrtrail restore {pipeline.raw}" in pipeline.run(fails=True)
    assert files(pipeline.raw) == before
    assert not (pipeline.folder / "ran").exists()


def test_an_output_that_links_to_its_input_changes_nothing(pipeline):
    before = contents(pipeline.raw), sorted(files(pipeline.raw))
    command = "mkdir {output}; ln -s $PWD/{input}/{{0,1,.zattrs,.zgroup}} {output}"
    pipeline.write(rule("a", repr(store("raw")), f"directory({store('a')!r})", command))
    pipeline.run()
    assert (contents(pipeline.raw), sorted(files(pipeline.raw))) == before
    assert not steps(pipeline.raw)
    assert "symbolic link" in pipeline.reason("a")


def test_raw_data_that_a_rule_links_into_the_results_is_a_source_and_gets_no_step(pipeline):
    link = rule(
        "staged", repr(store("raw")), f"directory({store('staged')!r})", "ln -s $PWD/{input} {output}"
    )
    pipeline.write(target(store("a")) + link + label("a", "staged"))
    pipeline.run()
    assert [artifact["inputs"] for artifact in pipeline.summary()["artifacts"]] == [[str(pipeline.raw)]]
    assert not steps(pipeline.raw)


def test_plain_zarr_is_passed_through_and_is_an_ordinary_input(pipeline):
    table = rule("table", repr(store("raw")), f"directory({store('table')!r})", "cp -r {input}/0 {output}")
    both = label("a", "raw").replace("'data/raw.zarr'", "'data/raw.zarr', 'results/table.zarr'")
    pipeline.write(target(store("a")) + table + both.replace("{input}", "{input[0]}"))
    pipeline.run()
    assert [artifact["result"] for artifact in pipeline.summary()["artifacts"]] == ["normalized", "skipped"]
    assert not steps(pipeline["table"])
    assert user_steps(pipeline["a"] / "labels/a") == ["a"]


def test_a_fault_of_ours_never_costs_the_output(any_pipeline):
    sabotage = """
        import zarrtrail.forms.apply
        def broken(*arguments):
            raise RuntimeError("a fault of ours")
        zarrtrail.forms.apply.stage_removals = broken
    """
    any_pipeline.write(CHAIN, after=sabotage)
    assert "a fault of ours" in any_pipeline.run()
    assert (any_pipeline["b"] / "0/0.0").exists()
    assert any_pipeline.shallow() == []
    assert any("a fault of ours" in problem["message"] for problem in any_pipeline.summary()["problems"])
    assert "a fault of ours" in (any_pipeline.folder / "results/zarrtrail/report.html").read_text()


def test_a_failed_step_records_nothing(pipeline):
    pipeline.write(label("a", "raw").replace("{output} a", "{output} a; false"))
    pipeline.run("--keep-incomplete", fails=True)
    assert not steps(pipeline["a"])
    assert not is_shallow(pipeline["a"])


def test_a_first_rule_with_an_action_sees_only_its_own_inputs(pipeline):
    first = 'rule all:\n    input: "results/c.txt"\n    shell: "echo {input} > seen"\n'
    pipeline.write(first + brighten("a", "raw") + reader("c", "a"), results="out/")
    pipeline.run("all")
    assert (pipeline.folder / "seen").read_text() == "results/c.txt\n"
    assert (pipeline.folder / "out/zarrtrail/report.html").exists()


def test_an_old_snakemake_is_refused_at_parse_time(pipeline):
    pipeline.write("import snakemake\nsnakemake.__version__ = '8.10.8'\n" + CHAIN)
    log = pipeline.run("--dry-run", fails=True)
    assert "needs Snakemake 8.30 to 9" in log
    assert "Traceback" not in log


def test_a_wrong_config_key_is_named_at_parse_time(any_pipeline):
    any_pipeline.write(CHAIN, keep_ful=["a"])
    log = any_pipeline.run("--dry-run", fails=True)
    assert "unknown key 'keep_ful'; did you mean 'keep_full'?" in log
    assert "Traceback" not in log


def test_python_may_be_installed_under_a_name_with_a_space(any_pipeline, tmp_path):
    prefix = Path(any_pipeline.program or sys.executable).parents[1]
    (tmp_path / "my env").symlink_to(prefix)
    any_pipeline.program = tmp_path / "snakemake"
    any_pipeline.program.write_text(f'#!/bin/sh\nexec "{tmp_path}/my env/bin/python" -m snakemake "$@"\n')
    any_pipeline.program.chmod(0o755)
    any_pipeline.write(CHAIN)
    any_pipeline.run()
    assert [artifact["result"] for artifact in any_pipeline.summary()["artifacts"]] == ["normalized"] * 2
    assert "Nothing to be done" in any_pipeline.run()


def test_a_missing_target_is_blamed_on_the_users_rule(any_pipeline):
    any_pipeline.write(target("mistyped"))
    assert "MissingInputException in rule all" in any_pipeline.run("--dry-run", fails=True)


def test_a_repeated_benchmark_records_one_step(pipeline):
    copy = rule(
        "a",
        repr(store("raw")),
        f"directory({store('a')!r})",
        "cp -rT {input} {output}",
        "benchmark: repeat('t.tsv', 2)",
    )
    pipeline.write(copy)
    pipeline.run()
    assert (pipeline.shallow(), user_steps(pipeline["a"])) == (["a"], ["a"])
