"""Projects that earlier releases wrote, run again with this one."""

import shlex
import shutil

import pytest

import zarrtrail
from releases import RELEASES, environment_of
from snakefiles import brighten, label, reader, rule, store, target
from stores import cli, contents, files, inodes

pytestmark = pytest.mark.slow

RULES = (
    target(store("direct"), store("b"))
    + label("direct", "raw")
    + brighten("fixed", "raw")
    + label("a", "fixed")
    + label("b", "a")
    + reader("c", "a")
)
SHALLOW = ["a", "b", "direct"]


@pytest.fixture(params=RELEASES)
def old(request, pipeline, tmp_path):
    """A finished project. Its results were shallow by default."""
    pipeline.release = environment_of(request.param, tmp_path)
    write(pipeline, RULES)
    pipeline.run(env=pipeline.release)
    assert pipeline.shallow() == SHALLOW
    return pipeline


def write(pipeline, rules, **settings):
    pipeline.write(rules, **settings)
    snakefile = pipeline.folder / "Snakefile"
    if "mode" not in settings:  # release 0.1.0 knows no such key
        snakefile.write_text(snakefile.read_text().replace("{'mode': 'shallow'", "{").replace("{, ", "{"))


def modes(store):
    return {file: file.stat().st_mode for file in store.rglob("*")}


def test_nothing_is_rerun_or_restored_and_one_command_makes_it_safe(old):
    expected = {name: contents(old.restored(name)) for name in SHALLOW}
    raw = files(old.raw), modes(old.raw)
    assert old.rules_run() == []
    assert old.shallow() == SHALLOW
    problems = {problem["path"]: problem["message"] for problem in old.summary()["problems"]}
    command = problems["direct.zarr"].partition("run: ")[2]
    assert command in old.run()
    assert command in cli("status", old.folder / "results").stdout
    assert not (old["fixed"] / "0/0.0").stat().st_mode & 0o222  # the pool owns it now

    cli(*shlex.split(command)[1:])
    assert "zarrtrail protect" not in old.run() + cli("status", old.folder / "results").stdout
    assert (files(old.raw), modes(old.raw)) == raw
    assert inodes(old.raw).isdisjoint(inodes(old.pool))
    with (old.raw / "0/0.0").open("r+b") as chunk:
        chunk.write(b"edited")
    assert {name: contents(old.restored(name)) for name in SHALLOW} == expected


def test_a_store_becomes_full_when_a_job_needs_it(old):
    assert old.rules_run("results/c.txt") == ["c"]
    assert old.shallow() == ["b", "direct"]
    assert (old["a"] / "0/0.0").stat().st_nlink == 1
    assert zarrtrail.verify(old.folder / "results", deep=True).ok


def test_with_the_mode_set_it_becomes_shallow_again(old):
    write(old, RULES, mode="shallow")
    assert old.rules_run("results/c.txt") == ["c"]
    assert old.shallow() == SHALLOW
    assert zarrtrail.verify(old.folder / "results", deep=True).ok


@pytest.mark.parametrize("victim", ["raw", "fixed"])
def test_a_job_that_overwrites_a_pinned_store_costs_no_result(old, victim):
    expected = {name: contents(old.restored(name)) for name in SHALLOW}
    spoil = rule("spoil", repr(store(victim)), "touch('done')", "python step.py brighten {input} {input} 9")
    write(old, RULES + spoil, steps={"spoil": {"in_place": store("raw")}} if victim == "raw" else {})
    old.run("done")
    assert {name: contents(old.restored(name)) for name in SHALLOW} == expected


def test_raw_data_may_be_declared_stable_instead_of_being_copied(old):
    expected = contents(old.restored("direct"))
    cli("protect", old.folder / "results", "--stable", old.raw.parent)
    cli("gc", old.folder / "results", "--delete")
    assert str(old.raw) in zarrtrail.status(old["direct"]).stores[0].sources
    assert zarrtrail.status(old["direct"]).stores[0].problem is None
    assert (old.raw / "0/0.0").stat().st_nlink == 1
    assert contents(old.restored("direct")) == expected


def test_the_earlier_release_refuses_what_this_one_has_made_shallow(old):
    write(old, RULES, mode="shallow")
    shutil.rmtree(old["b"])
    old.run()
    before = contents(old["b"])
    assert "schema" in cli("restore", old["b"], status=2, env=old.release).stderr
    assert contents(old["b"]) == before
