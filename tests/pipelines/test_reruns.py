"""Months of reruns, and what they cost in disk and hashing."""

import shutil
from itertools import pairwise

import pytest

import zarrtrail
from snakefiles import CHAIN, brighten, label, reader, rule, store, target
from stores import cli, contents, files, steps, user_steps

SAMPLES = """
rule all:
    input: expand("results/{s}_b.zarr", s=glob_wildcards("data/{s}.zarr/.zgroup").s)
rule a:
    input: "data/{s}.zarr"
    output: directory("results/{s}_a.zarr")
    shell: "python step.py label {input} {output} a"
rule b:
    input: "results/{s}_a.zarr"
    output: directory("results/{s}_b.zarr")
    script: "b.py"
"""
SCRIPT = "import step\nstep.label(snakemake.input[0], snakemake.output[0], 'b')\n"


@pytest.mark.slow
def test_only_what_changed_is_rerun(any_pipeline):
    p = any_pipeline
    (p.folder / "b.py").write_text(SCRIPT)
    p.write(SAMPLES)
    p.run()
    first = files(p["raw_b"])
    p.add_sample("new", seed=1)
    assert p.rules_run() == ["a", "b"]
    assert files(p["raw_b"]) == first
    assert len(p.summary()["artifacts"]) == 4
    (p.folder / "b.py").write_text(SCRIPT + "# edited\n")
    assert p.rules_run("--dry-run") == ["b", "b"]
    p.write(SAMPLES.replace("{output} a", "{output} other"))
    assert p.rules_run("--dry-run") == ["a", "a", "b", "b"]


def test_attaching_to_a_finished_pipeline_reruns_nothing_and_invents_nothing(any_pipeline):
    p = any_pipeline
    p.write(CHAIN, attached=False)
    p.run()
    before = files(p["b"])
    p.write(CHAIN)
    assert p.rules_run() == []
    assert files(p["b"]) == before
    assert "not been checked" in p.reason("b")


def test_a_forced_rerun_restores_its_input_and_drops_it_again(any_pipeline):
    p = any_pipeline
    p.write(CHAIN)
    p.run()
    history, whole = steps(p["a"]), contents(p.restored("a"))
    shutil.rmtree(p.folder / ".snakemake/zarrtrail")  # it holds advice only
    assert p.rules_run("--forcerun", "b") == ["b", "c"]
    assert p.shallow() == ["a", "b"]
    assert steps(p["a"]) == history
    assert contents(p.restored("a")) == whole
    assert [step["name"] for step in steps(p["b"])] == [
        "a",
        "Pixel identity check",
        "b",
        "Pixel identity check",
    ]
    assert "Nothing to be done" in p.run()


def test_dependents_outlive_a_temp_source_and_a_moved_project(any_pipeline):
    p = any_pipeline
    p.write(
        target(store("b"))
        + brighten("fixed", "raw", flag="temp")
        + label("a", "fixed", "temp")
        + label("b", "a")
    )
    p.run(store("b"))
    assert not p["fixed"].exists()
    assert p.shallow() == []  # no other store holds its pixels
    whole = contents(p.restored("b"))
    assert whole["0/0.0"][0] == 201
    p.folder = shutil.move(p.folder, p.folder.with_name("moved"))
    assert contents(p.restored("b")) == whole


def test_a_rewritten_source_leaves_dependents_whole_and_gc_clears_up(pipeline):
    p, results = pipeline, pipeline.folder / "results"
    p.write(target(store("a")) + brighten("fixed", "raw", 1) + label("a", "fixed"))
    p.run()
    whole = contents(p.restored("a"))
    assert [found.path for found in zarrtrail.status(results, source=p["fixed"]).stores] == [str(p["a"])]
    assert zarrtrail.status(results, source=p.raw).stores == ()
    assert f"copied from {p['fixed']}" in cli("status", results).stdout
    p.write(target(store("a")) + brighten("fixed", "raw", 2) + label("a", "fixed"))
    p.run(store("fixed"))
    assert contents(p.restored("a")) == whole
    assert zarrtrail.gc(results).pins == ()
    p.run()
    (stale,) = cli("gc", results).stdout.split()
    assert [str(pin) for pin in zarrtrail.gc(results, delete=True).pins] == [stale]
    assert zarrtrail.gc(results).pins == ()
    assert contents(p.restored("a"))["0/0.0"][0] == 202


@pytest.mark.slow
def test_snakemakes_other_modes(any_pipeline):
    p = any_pipeline
    p.write(CHAIN, attached=False)
    own_findings = p.run("--lint", fails=True)
    p.write(CHAIN)
    assert p.run("--lint", fails=True).count("Lints for") == own_findings.count("Lints for")
    assert "zarrtrail_report" in p.run("--dry-run")
    assert not (p.folder / "results").exists()
    assert not (p.folder / ".snakemake/zarrtrail").exists()
    p.run(store("a"))
    assert p.shallow() == ["a"]
    p.run()
    history = steps(p["b"])
    p.run("--touch", "--forceall")
    assert (p.shallow(), steps(p["b"])) == (["a", "b"], history)
    p.run("--delete-all-output")
    assert not list(p.folder.glob("results/*.zarr"))
    assert not (p.folder / "results/zarrtrail/report.html").exists()


def test_the_report_is_listed_in_snakemakes_own(pipeline):
    pipeline.write(CHAIN)
    pipeline.run()
    pipeline.run("--report", "all.html")
    assert "Pixels and provenance" in (pipeline.folder / "all.html").read_text()


def test_rerun_incomplete_after_snakemake_was_killed(pipeline):
    kill = "[ -e killed ] || {{ touch killed; kill -9 $PPID; exit 1; }}"
    pipeline.write(CHAIN.replace("{output} b", "{output} b; " + kill))
    pipeline.run(fails=True)
    pipeline.run("--unlock")
    assert pipeline.rules_run("--rerun-incomplete") == ["b", "c"]
    assert pipeline.shallow() == ["a", "b"]
    assert user_steps(pipeline["b"]) == ["a", "b"]


@pytest.mark.parametrize("mode", ["shallow", "linked"])
def test_a_chain_of_six_never_holds_more_than_three_copies(any_pipeline, mode):
    p, names = any_pipeline, ["raw", *"abcdef"]
    p.write(target(store("f")) + "".join(label(name, source) for source, name in pairwise(names)), mode=mode)
    assert "restoring" not in p.run(env={"COPIES_LOG": "copies.log"})
    assert (p.folder / "copies.log").read_text().split() == ["1", "2", "3", "3", "3", "3"]
    assert p.shallow() == (names[1:] if mode == "shallow" else [])


COUNT_DECODES = """
import zarrtrail.steps.examining
zarrtrail.steps.examining.SMALL = 0  # or jobs would not wait for each other to hash so little
from zarrtrail.identities.codes import Hashing
def counted(hashing, workers, finish=Hashing.finish):
    with open("decoded.log", "a") as log:
        print(hashing.array.folder, file=log)
    return finish(hashing, workers)
Hashing.finish = counted
"""


def test_many_readers_cost_one_identity_and_no_restore(pipeline):
    from_raw = "".join(label(f"r{n}", "raw") for n in range(3))
    from_result = "".join(label(f"s{n}", "r0") + reader(f"t{n}", "r0") for n in range(4))
    wanted = [
        store("r1"),
        store("r2"),
        *(store(f"s{n}") for n in range(4)),
        *(f"results/t{n}.txt" for n in range(4)),
    ]
    pipeline.write(target(*wanted) + from_raw + from_result, after=COUNT_DECODES)
    assert "restoring" not in pipeline.run()
    decoded = (pipeline.folder / "decoded.log").read_text().splitlines()
    assert decoded.count(str(pipeline.raw / "0")) == 1
    assert len(decoded) == 1 + 7  # and each new label
    assert len(pipeline.shallow()) == 7


def in_place(name, source, command):
    return rule(
        name, f"plate={store(source)!r}", f'touch("results/{name}.done")', f"python step.py {command}"
    )


def test_a_step_that_modifies_a_source_in_place_costs_no_dependent(any_pipeline):
    p, rules = any_pipeline, brighten("fixed", "raw") + label("a", "fixed")
    p.write(target(store("a")) + rules + label("direct", "raw"))
    p.run(store("a"), store("direct"))
    whole = {name: contents(p.restored(name)) for name in ("a", "direct")}
    edits = in_place("edit", "fixed", "brighten {input} {input} 9") + in_place(
        "spoil", "raw", "brighten {input} {input} 9"
    )
    settings = {"edit": {"in_place": "plate"}, "spoil": {"in_place": ["data/raw.zarr"]}}
    p.write(target(store("a")) + rules + label("direct", "raw") + edits, steps=settings)
    p.run("results/edit.done", "results/spoil.done")
    assert user_steps(p["fixed"]) == ["fixed", "edit"]
    assert user_steps(p.raw) == ["spoil"]
    assert {name: contents(p.restored(name)) for name in whole} == whole


def test_a_store_that_a_later_step_modifies_gives_what_is_left_of_it(pipeline):
    rules = brighten("fixed", "raw") + label("a", "fixed") + in_place("edit", "fixed", "add {input} more")
    rules = rules.replace("plate=", f"after={store('a')!r}, plate=").replace(
        "add {input}", "add {input.plate}"
    )
    pipeline.write(target("results/edit.done") + rules, steps={"edit": {"in_place": "plate"}})
    pipeline.run()
    assert pipeline.shallow() == ["a"]
    assert (pipeline["fixed"] / "0/0.0").stat().st_nlink == 2
    assert user_steps(pipeline["fixed"] / "labels/more") == ["edit"]
    assert "Nothing to be done" in pipeline.run()


def test_a_shallow_store_is_labelled_in_place_and_becomes_shallow_again(pipeline):
    pipeline.write(target(store("a")) + label("a", "raw"))
    pipeline.run()
    edit = in_place("edit", "a", "add {input} more")
    pipeline.write(
        target("results/edit.done") + label("a", "raw") + edit, steps={"edit": {"in_place": "plate"}}
    )
    pipeline.run()
    assert pipeline.shallow() == ["a"]
    assert user_steps(pipeline.restored("a")) == ["a", "edit"]
    assert zarrtrail.verify(pipeline["a"], deep=True).ok


def test_update_outputs_are_recorded_in_place(pipeline):
    shutil.copytree(pipeline.raw, pipeline["a"])
    pipeline.write(
        rule("more", '"step.py"', f"update(directory({store('a')!r}))", "python step.py add {output} more")
    )
    pipeline.run("--forcerun", "more")
    assert user_steps(pipeline["a"]) == user_steps(pipeline["a"] / "labels/more") == ["more"]
    assert pipeline.shallow() == []


def test_a_change_that_nobody_declared_reaches_no_other_result(pipeline):
    sneaky = rule(
        "sneaky",
        f"{store('fixed')!r}, 'results/c.txt'",
        '"results/table.csv"',
        "python step.py brighten {input[0]} {input[0]} 9; echo 1 > {output}",
    )
    pipeline.write(
        target("results/table.csv")
        + brighten("fixed", "raw")
        + label("a", "fixed")
        + reader("c", "a")
        + sneaky
    )
    pipeline.run()
    assert user_steps(pipeline["fixed"]) == ["fixed", "a", "c", "sneaky"]  # it was given the table c
    assert [contents(pipeline.restored(name))["0/0.0"][0] for name in ("fixed", "a")] == [209, 201]
    assert pipeline.summary()["problems"] == []
