"""Large raw data is identified while its step runs, and each large array is decoded once in a project."""

import json
import shutil

import pytest

import zarrtrail
from snakefiles import brighten, label, reader, rule, store, target
from stores import add_label, pixels, steps, write_image, write_plate

# Logs each array that is hashed to its end, with the priority of the thread.
LOGGING = """
import os
from zarrtrail.identities.codes import Hashing
def _finish(hashing, workers, finish=Hashing.finish):
    codes = finish(hashing, workers)
    with open("hashed.log", "a") as log:
        print(os.path.relpath(hashing.array.folder), os.nice(0) > _NICENESS, file=log)
    return codes
_NICENESS = os.nice(0)
Hashing.finish = _finish
"""
# The hashing beside the step is held after its first chunk until the step has ended.
HELD_UP = """
import itertools
from zarrtrail.files.gentle import GentleWorkers
def _held_up(workers, calls=itertools.count(), stop_if_asked=GentleWorkers.stop_if_asked):
    if next(calls) >= 1:
        open("held", "w").close()
        workers._stop.wait()
    stop_if_asked(workers)
GentleWorkers.stop_if_asked = _held_up
"""
COPY = "cp -r {input} {output}"


def until(test):
    return f"timeout 60 sh -c 'until {test}; do sleep 0.05; done'; "


@pytest.fixture
def large(pipeline):
    """The ISCC of the pipeline's raw data, which is now large."""
    shutil.rmtree(pipeline.raw)
    write_image(pipeline.raw, pixels((3000, 3000)), levels=1, compressors=None)
    return zarrtrail.identity(pipeline.raw)[0].iscc


def copying(command, extra=""):
    return rule("copy", repr(store("raw")), f"directory({store('a')!r})", command, extra)


def hashed(pipeline):
    log = pipeline.folder / "hashed.log"
    lines = log.read_text().splitlines() if log.exists() else []
    log.unlink(missing_ok=True)
    return lines


def raw_in_history(result):
    (found,) = (item for item in steps(result)[0]["inputs"] if item["uri"].endswith("raw.zarr"))
    return found


def test_a_step_does_not_wait_for_large_raw_data(pipeline, large):
    # The step waits for the hashing instead, which would be for ever if that had to come first or last.
    started = "touch started; " + until("test -s hashed.log")
    after_the_start = """
def _waiting(hashing, workers, finish=Hashing.finish):
    import time
    while not os.path.exists("started"):
        time.sleep(0.01)
    return finish(hashing, workers)
Hashing.finish = _waiting
"""
    pipeline.write(copying(started + COPY), after=LOGGING + after_the_start)
    pipeline.run()
    assert hashed(pipeline) == ["data/raw.zarr/0 True"]
    assert raw_in_history(pipeline["a"])["id"] == large
    assert pipeline.shallow() == ["a"]


def test_what_is_left_when_the_step_ends_is_hashed_at_the_usual_priority(pipeline, large):
    pipeline.write(copying(until("test -e held") + COPY), after=LOGGING + HELD_UP, mode=None)
    pipeline.run()
    assert hashed(pipeline) == ["data/raw.zarr/0 False"]
    assert raw_in_history(pipeline["a"])["id"] == large
    assert zarrtrail.verify(pipeline["a"], deep=True).ok


@pytest.mark.parametrize(
    "change",
    [
        "python step.py brighten {input} {input} 9; cp {input}/0/0.0 {input}/0/1.1",
        "touch -r {input}/0/1.1 time; cp {input}/0/0.0 {input}/0/1.1; touch -r time {input}/0/1.1",
        "rm {input}/0/1.1",
        "mv {input} elsewhere.zarr",
    ],
    ids=["written", "written with its old time", "chunk removed", "moved"],
)
def test_raw_data_that_changes_before_it_is_hashed_gets_no_identity(pipeline, large, change):
    pipeline.write(copying(f"{until('test -e held')}{COPY}; {change}"), after=HELD_UP)
    assert "was changed while rule copy ran, before it had been identified" in pipeline.run()
    assert "id" not in raw_in_history(pipeline["a"])
    assert pipeline.shallow() == []
    assert zarrtrail.identity(pipeline["a"])[0].iscc == large
    (note,) = pipeline.folder.glob("results/zarrtrail/identities/*/*")
    assert json.loads(note.read_text())["iscc"] == large


@pytest.mark.parametrize("is_hashed_first", [True, False])
def test_raw_data_keeps_its_identity_if_what_was_hashed_had_not_changed(pipeline, large, is_hashed_first):
    if is_hashed_first:
        wait = until("ls .snakemake/zarrtrail/identities/[0-9a-f]*")
        command, after = f"{wait}python step.py brighten {{input}} {{input}} 9; {COPY}", ""
    else:
        command, after = f"{until('test -e held')}python step.py add {{input}} late; {COPY}", HELD_UP
    pipeline.write(copying(command), after=after, mode=None)
    assert "this input was modified while rule copy ran" in pipeline.run()
    assert raw_in_history(pipeline["a"])["id"] == large


def test_chunks_that_are_swapped_only_during_the_step_are_not_taken_for_the_input(pipeline, large):
    write_image(pipeline.folder / "other.zarr", pixels((3000, 3000), seed=1), levels=1, compressors=None)
    once_swapped = """
def _waiting(hashing, workers, finish=Hashing.finish):
    import time
    while not os.path.exists("swapped"):
        time.sleep(0.01)
    try:
        return finish(hashing, workers)
    finally:
        open("tried", "w").close()
Hashing.finish = _waiting
"""
    swap = "mv {input}/0 aside; mv other.z*/0 {input}/0; touch swapped; "
    back = "rm -r {input}/0; mv aside {input}/0; "
    pipeline.write(
        copying(swap + until("test -e tried") + back + COPY), after=LOGGING + once_swapped, mode=None
    )
    pipeline.run()
    assert hashed(pipeline) == ["data/raw.zarr/0 False"]
    assert raw_in_history(pipeline["a"])["id"] == steps(pipeline["a"])[0]["outputs"][0]["id"] == large


def test_a_step_may_make_hard_links_to_its_raw_data(pipeline, large):
    pipeline.write(copying(until("test -e held") + "cp -al {input} {output}"), after=HELD_UP, mode=None)
    pipeline.run()
    assert raw_in_history(pipeline["a"])["id"] == large


def test_a_block_of_python_gets_the_identity_of_large_raw_data(pipeline, large):
    result = pipeline.folder / "copy.zarr"
    with zarrtrail.step("copy", inputs=pipeline.raw, outputs=result):
        shutil.copytree(pipeline.raw, result)
    assert raw_in_history(result)["id"] == large


def test_a_job_with_little_memory_hashes_before_its_step(pipeline, large):
    rules = copying(f"test -s hashed.log; {COPY}", "resources: mem_mb=600")
    pipeline.write(rules, after=LOGGING, mode=None)
    pipeline.run()
    assert hashed(pipeline) == ["data/raw.zarr/0 False"]


def test_a_step_that_fails_does_not_wait_for_the_hashing(pipeline, large):
    pipeline.write(copying(until("test -e held") + "false"), after=LOGGING + HELD_UP, mode=None)
    pipeline.run(fails=True)
    assert hashed(pipeline) == []


def test_later_runs_and_reruns_decode_nothing_again(pipeline, large):
    rules = target(store("b")) + brighten("a", "raw") + label("b", "a") + reader("c", "b")
    pipeline.write(rules, after=LOGGING, mode=None)
    pipeline.run()
    arrays = [line.split()[0] for line in hashed(pipeline)]
    assert arrays == ["data/raw.zarr/0", "results/a.zarr/0", "results/b.zarr/labels/b/0"]
    shutil.rmtree(pipeline.folder / ".snakemake/zarrtrail")
    pipeline.run("--forceall", "results/c.txt")
    assert hashed(pipeline) == []
    assert zarrtrail.verify(pipeline["b"], deep=True).ok


def test_a_job_on_one_well_decodes_nothing_that_the_plates_maker_has(pipeline):
    write_plate(pipeline.folder / "data/plate.zarr", fields=1, shape=(1, 1000, 1000), levels=1)
    rules = """
    rule convert:
        output: directory("results/plate.zarr")
        shell: "cp -r data/plate.z* {output}"
    rule measure:
        input: "results/plate.zarr"
        params: well="results/plate.zarr/A/1"
        output: "results/well.txt"
        shell: "ls {params.well} > {output}"
    """
    pipeline.write(rules, after=LOGGING, mode=None)
    pipeline.run("results/plate.zarr")
    assert len(hashed(pipeline)) == 2
    pipeline.run("results/well.txt")
    assert hashed(pipeline) == []


def test_commands_in_one_folder_share_what_they_have_decoded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add_label(write_image(tmp_path / "a.zarr", pixels((1000, 1000)), levels=1), shape=(1000, 1000), levels=1)
    expected = {found.node_path: found.iscc for found in zarrtrail.identity("a.zarr")}
    zarrtrail.run(["cp", "-r", "a.zarr", "b.zarr"], inputs="a.zarr", outputs="b.zarr")
    monkeypatch.delattr("zarrtrail.identities.codes.Hashing.finish")
    zarrtrail.run(["cp", "-r", "b.zarr", "c.zarr"], inputs="b.zarr", outputs="c.zarr")
    (output, *_) = steps(tmp_path / "c.zarr")[-1]["outputs"]
    assert {".": output["id"]} | output["zarrtrail:identities"] == expected


@pytest.mark.parametrize("damage", [lambda text: "", lambda text: text.replace("ISCC:K4A", "ISCC:K4B")])
def test_a_damaged_note_on_an_array_is_passed_over_and_mended(tmp_path, monkeypatch, damage):
    monkeypatch.chdir(tmp_path)
    (expected,) = zarrtrail.identity(write_image(tmp_path / "a.zarr", pixels((1000, 1000)), levels=1))
    zarrtrail.run(["cp", "-r", "a.zarr", "b.zarr"], inputs="a.zarr", outputs="b.zarr")
    (note,) = tmp_path.glob("zarrtrail/identities/*/*")
    note.write_text(damage(note.read_text()))
    zarrtrail.run(["cp", "-r", "a.zarr", "c.zarr"], inputs="a.zarr", outputs="c.zarr")
    assert steps(tmp_path / "c.zarr")[-1]["outputs"][0]["id"] == expected.iscc
    assert json.loads(note.read_text())["iscc"] == expected.iscc
