"""The setting `mode`, and where the pixels live once their first store has gone."""

import pytest

import zarrtrail
from snakefiles import brighten, label, reader, rule, store, target
from stores import contents


def inode(store):
    return (store / "0/0.0").stat().st_ino


def test_linked_stores_need_no_restoring_and_a_writer_gets_private_files(pipeline):
    p = pipeline
    rules = (
        brighten("fixed", "raw")
        + label("a", "fixed")
        + label("b", "a")
        + label("own", "a")
        + reader("c", "b")
    )
    edit = rule("edit", repr(store("a")), "touch('edit.done')", "python step.py brighten {input} {input} 9")
    p.write(
        target("results/c.txt", store("own")) + rules + edit, mode="linked", steps={"own": {"mode": "full"}}
    )
    assert "restoring" not in p.run() + p.run("--forcerun", "c")
    assert p.shallow() == []
    assert inode(p["fixed"]) == inode(p["a"]) == inode(p["b"]) != inode(p["own"])
    p.run("edit.done")
    assert [(p[name] / "0/0.0").read_bytes()[0] for name in ("fixed", "a", "b")] == [201, 209, 201]
    assert (p["a"] / "0/0.0").stat().st_mode & 0o200


@pytest.mark.slow
def test_the_closing_lines_name_the_mode_that_saves_more_and_that_mode_does(pipeline):
    p = pipeline
    rules = """
        rule all:
            input: "results/fixed.zarr", "results/read.txt"
        rule convert:
            output: directory("results/plate.zarr")
            shell: "python step.py plate data/raw.z* {output} 3"
        rule fix:
            input: "results/plate.zarr"
            output: directory("results/fixed.zarr")
            shell: "cp -r {input} {output}; python step.py brighten {output}/A/2/0 {output}/A/2/0 9"
        rule read:
            input: "results/fixed.zarr"
            output: "results/read.txt"
            shell: "python step.py read {input}/A/1/0 {output}"
        """
    p.write(rules)
    assert "mode: smallest" in p.run()
    assert p.shallow() == []
    p.write(rules, steps={"fix": {"mode": "smallest"}})
    assert "restoring" not in p.run("--forcerun", "fix")
    assert [(p["fixed"] / f"A/{well}/0/0").exists() for well in "123"] == [False, True, False]
    p.write(rules, mode="full")
    assert p.rules_run() == []
    assert (p["fixed"] / "A/1/0/0/0.0").exists()


def test_the_final_target_becomes_full_when_only_a_pin_holds_its_image(any_pipeline):
    p = any_pipeline
    rules = brighten("fixed", "raw", flag="temp") + label("a", "fixed") + label("z", "a")
    by_document = rule("c", repr(store("z") + "/.zattrs"), "'c.txt'", "touch {output}")
    p.write(target(store("z"), "c.txt") + rules + by_document.replace("input: ", "input: 'results/z.zarr', "))
    p.run(store("z"))
    p.run()
    assert p.shallow() == ["a"]
    assert contents(p.restored("a"))["0/0.0"] == (p["z"] / "0/0.0").read_bytes()
    assert zarrtrail.verify(p.folder / "results", deep=True).ok
    assert "Nothing to be done" in p.run()
