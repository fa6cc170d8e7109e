"""In the modes that save space, a job gets ordinary stores, whatever it does with them."""

import pytest

import zarrtrail
from snakefiles import brighten, label, reader, rule, store, target
from stores import chunk_files, contents, files, is_shallow
from zarrtrail.snakemake.words import words_in

MODES = pytest.mark.parametrize("mode", ["shallow", "linked"])
FAMILY = brighten("fixed", "raw") + label("a", "fixed") + label("b", "fixed")


def first_pixel(pipeline, name):
    return contents(pipeline.restored(name))["0/0.0"][0]


@MODES
@pytest.mark.parametrize("victim", ["fixed", "a"])
def test_a_later_job_that_overwrites_a_chunk_reaches_no_other_store(pipeline, mode, victim):
    overwrite = "python step.py brighten {input} {input} 9; echo 1 > {output}"
    measure = rule("measure", repr(store(victim)), "'table.csv'", overwrite)
    pipeline.write(target(store("a"), store("b")) + FAMILY + measure, mode=mode)
    pipeline.run()
    pipeline.run("table.csv")
    found = {name: first_pixel(pipeline, name) for name in ("fixed", "a", "b")}
    assert found == dict.fromkeys(found, 201) | {victim: 209}
    assert zarrtrail.verify(pipeline.folder / "results", deep=True).ok


@pytest.mark.parametrize(
    "path",
    [
        "$PWD/results/a.zarr",
        "$(pwd)/results",
        "$(echo .)/results/a.zarr",
        "results/*.zarr",
        "results/$NAME.zarr",
        "results/{{a,a}}.zarr",
        "results",
    ],
)
@pytest.mark.slow
def test_a_glob_or_a_folder_in_the_command_names_its_stores(pipeline, path):
    count = f"NAME=a; find {path} -path '*/a.zarr/0/0.0' | sort -u | wc -l > {{output}}"
    pipeline.write(target(store("a")) + label("a", "raw") + rule("count", "[]", "'count'", count))
    pipeline.run()
    pipeline.run("count")
    assert (pipeline.folder / "count").read_text().strip() == "1"
    assert pipeline.shallow() == ["a"]


def test_a_store_stays_full_until_no_job_downstream_is_left(pipeline):
    (pipeline.folder / "hidden.sh").write_text('python step.py read results/a.zarr "$1"')
    late = rule("late", "'results/c.txt'", "'late'", "sh hidden.sh {output}")
    pipeline.write(target("late") + label("a", "raw") + reader("c", "a") + late)
    assert "restoring" not in pipeline.run()
    assert pipeline.shallow() == ["a"]


def test_a_rule_that_only_reads_gets_links(pipeline):
    links = rule("links", repr(store("a")), "'links'", "stat -c '%h %A' {input}/0/0.0 > {output}")
    rules = target(store("a")) + label("a", "raw") + links
    pipeline.write(rules, steps={"links": {"reads_only": True}})
    pipeline.run()
    pipeline.run("links")
    assert (pipeline.folder / "links").read_text() == "2 -r--r--r--\n"
    pipeline.write(rules)
    pipeline.run("--force", "links")
    assert (pipeline.folder / "links").read_text() == "1 -rw-r--r--\n"
    assert pipeline.shallow() == ["a"]


def test_a_write_protected_store_is_handed_over_as_it_is(pipeline):
    pipeline.write(target(store("a"), store("b")) + FAMILY + reader("c", "a"), mode="linked")
    pipeline.run()
    pipeline["a"].chmod(0o555)
    before = files(pipeline["a"])
    pipeline.run("results/c.txt")
    assert files(pipeline["a"]) == before
    assert (pipeline["a"] / "0/0.0").samefile(pipeline["b"] / "0/0.0")


PLANNED_WITH_THE_STORE = """
import json
rule scale:
    input: "results/a.zarr"
    output: "scale.txt"
    params: levels=lambda wildcards, input: len(json.load(open(input[0] + "/.zattrs"))["multiscales"][0])
    shell: "echo {params.levels} > {output}"
"""


def test_a_store_that_a_params_function_reads_is_never_dropped(any_pipeline):
    p = any_pipeline
    p.write(target(store("b")) + label("a", "raw") + label("b", "a") + PLANNED_WITH_THE_STORE)
    p.run()
    assert p.shallow() == ["b"]
    assert "while it plans the rule scale" in p.reason("a")
    assert p.rules_run("scale.txt") == ["scale"]


def test_such_a_rule_may_be_added_later(pipeline):
    pipeline.write(target(store("a")) + label("a", "raw"))
    pipeline.run()
    pipeline.write(target("scale.txt") + label("a", "raw") + PLANNED_WITH_THE_STORE)
    assert pipeline.rules_run() == ["scale"]
    assert pipeline.shallow() == []


def test_a_resources_function_counts_but_snakemakes_own_defaults_do_not(any_pipeline):
    p, by_size = any_pipeline, "resources: mem_mb=lambda wildcards, input: 500"
    sized = rule("c", repr(store("a")), "'c'", "touch {output}", by_size)
    p.write(target("c", "results/d.txt") + label("a", "raw") + label("b", "raw") + sized + reader("d", "b"))
    p.run("--default-resources")
    assert p.shallow() == ["b"]


def test_a_second_idle_run_does_not_change_what_a_checkpoint_finds(pipeline):
    pipeline.write(
        """
        def found(wildcards):
            folder = checkpoints.split.get().output[0]
            return [str(path.parents[1]) for path in sorted(Path(folder).glob("*.zarr/0/.zarray"))]
        rule table:
            input: found
            output: "table.txt"
            shell: "echo {input} > {output}"
        checkpoint split:
            input: "data/raw.zarr"
            output: directory("results/parts")
            shell: "for n in x y; do python step.py label {input} {output}/$n.zarr $n; done"
        """
    )
    pipeline.run()
    assert pipeline.rules_run() == []
    assert len((pipeline.folder / "table.txt").read_text().split()) == 2


def test_a_run_frees_the_pins_that_only_full_stores_used(pipeline):
    def pins():
        return len(list(pipeline.pool.glob("*/0.0")))

    rules = target(store("a"), store("b")) + FAMILY
    pipeline.write(rules, mode="linked")
    pipeline.run()
    before = pins()
    pipeline.write(rules.replace("{output} 1", "{output} 2"), mode="linked")
    pipeline.run()
    assert pins() == before > 0
    assert all(
        file.stat().st_nlink > 1 for pin in pipeline.pool.glob("*/0.0") for file in chunk_files(pin.parent)
    )


def test_a_job_does_not_start_without_room_for_its_store(pipeline):
    rules = target(store("a")) + label("a", "raw") + reader("c", "a")
    pipeline.write(rules)
    pipeline.run()
    no_room = "import shutil\nshutil.disk_usage = lambda path: shutil._ntuple_diskusage(100, 90, 10)\n"
    pipeline.write(rules, after=no_room)
    assert "10 B is free" in pipeline.run("results/c.txt", fails=True)
    assert pipeline.shallow() == ["a"] and zarrtrail.verify(pipeline["a"], deep=True).ok


def test_a_store_that_a_job_writes_into_a_stable_place_is_not_relied_on(pipeline):
    made = "rm -rf {params.store}; python step.py brighten data/raw.zarr {params.store} {params.amount}"
    rules = rule("convert", "[]", "touch('done')", made, "params: store='data/c.zarr', amount=1")
    rules += rule("b", "'done'", f"directory({store('b')!r})", "cp -r data/c.zarr {output}")
    pipeline.write(target(store("b")) + rules, stable="data")
    assert "does not count as stable" in pipeline.run()
    pipeline.write(target(store("b")) + rules.replace("amount=1", "amount=2"), stable="data")
    pipeline.run("done")
    assert first_pixel(pipeline, "b") == 201


@pytest.mark.parametrize(
    ("command", "names_everything"),
    [
        ("awk '{ print $1 * 2, $1*$2 }' t.csv", False),
        ('sqlite3 db "SELECT * FROM t"; echo $((2 * 3))', False),
        ("tar cf all.tar *", True),
        ("sh -ec 'tar cf all.tar * > log'", True),
    ],
)
def test_a_star_that_multiplies_is_no_glob(command, names_everything):
    assert any(not word.strip("*") for word in words_in(command)) == names_everything


def test_a_job_that_deletes_the_results_folder_costs_no_result_elsewhere(pipeline):
    elsewhere = label("a", "raw").replace("results/", "final/")
    pipeline.write(elsewhere + "rule clean:\n    shell: 'rm -rf results'\n")
    pipeline.run()
    assert is_shallow(pipeline.folder / "final/a.zarr")
    pipeline.run("clean")
    assert (pipeline.folder / "final/a.zarr/0/0.0").read_bytes() == (pipeline.raw / "0/0.0").read_bytes()


def test_a_store_that_a_handler_names_stays_full(any_pipeline):
    p, handler = (
        any_pipeline,
        "SHIPPED = 'results/b.zarr'\nonsuccess:\n    shell('cp -r {SHIPPED} shipped')\n",
    )
    p.write(target(store("b")) + label("a", "raw") + label("b", "a") + handler)
    p.run()
    assert (p.folder / "shipped/0/0.0").exists()
    assert (p.shallow(), p.reason("b")) == (["a"], "the handler onsuccess or onerror names it")


def test_a_dropped_label_is_still_listed(pipeline):
    pipeline.write(target(store("b")) + label("a", "raw") + label("b", "a"))
    pipeline.run()
    assert [path.name for path in sorted(pipeline["b"].glob("labels/[a-z]*"))] == ["a", "b"]
    assert not any((pipeline["b"] / "labels/a").iterdir())
