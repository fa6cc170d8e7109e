"""Tables in stores and plain files have histories, and `verify` finds one that was edited or deleted."""

import json
import shutil
from itertools import pairwise

import pytest

import zarrtrail
from provenance.lab import add_table, analyse, names
from stores import array, cli, copy_of, write_image

ALL_STEPS = ["smooth", "segment", "measure", "count"]


@pytest.fixture
def results(tmp_path):
    return analyse(tmp_path)


def problems(path, **options):
    verified = zarrtrail.verify(path, **options)
    return " ".join(
        problem for verdict in (*verified.stores, *verified.files) for problem in verdict.problems
    )


def test_a_files_history_goes_back_to_the_raw_data(results, tmp_path, command):
    assert names(results / "a-mean.txt") == ALL_STEPS
    assert zarrtrail.log(results / "a-mean.txt")[0]["inputs"][0]["uri"] == (tmp_path / "raw/a.zarr").as_uri()
    assert names(results / "a.zarr") == ["smooth", "segment"]
    assert "sigma" in command("log", results / "a.csv").stdout
    assert 'wrote the file "a.csv"' in zarrtrail.log(results / "a.csv", methods=True)


def test_the_history_follows_a_move_and_a_rename(results, tmp_path):
    moved = results.rename(tmp_path / "moved")
    assert names((moved / "a.csv").rename(moved / "renamed.csv")) == ALL_STEPS[:3]


def test_a_file_that_no_step_wrote(results, command):
    (results / "notes.txt").write_text("mine")
    assert "no step is known" in command("log", results / "notes.txt", status=2).stderr
    assert zarrtrail.verify(results).ok


def test_verify_finds_an_edited_and_a_deleted_file(results, caplog):
    assert [verdict.checked for verdict in zarrtrail.verify(results).files] == [True, True]
    (results / "a.csv").write_text((results / "a.csv").read_text().replace("sum", "mus"))
    (results / "a-mean.txt").unlink()
    assert "a.csv has been changed since the step measure wrote it" in problems(results / "a.csv")
    assert "a-mean.txt is missing: the step count wrote it" in problems(results)
    zarrtrail.log(results / "a.csv")
    assert "has been changed since these steps made it" in caplog.text


def test_a_file_that_was_deleted_on_purpose_can_be_forgotten(results):
    (results / "a-mean.txt").unlink()
    zarrtrail.gc(results, delete=True, forget=results / "a-mean.txt")
    assert zarrtrail.verify(results).ok


def test_an_edited_file_passes_no_history_on_but_is_found(results, tmp_path):
    (results / "a.csv").write_text("by hand")
    with zarrtrail.step("plot", inputs=results / "a.csv", outputs=results / "plot.svg"):
        (results / "plot.svg").write_text("<svg/>")
    assert names(results / "plot.svg") == ["plot"]
    assert results / "plot.svg" in zarrtrail.find(results, origin=tmp_path / "raw/a.zarr")


def test_a_store_inherits_through_a_file(results):
    with zarrtrail.step("paint", inputs=results / "a.csv", outputs=results / "painted.zarr"):
        write_image(results / "painted.zarr")
    assert names(results / "painted.zarr") == [*ALL_STEPS[:3], "paint"]


def test_a_chain_of_files_too_long_for_attributes(tmp_path):
    files = [tmp_path / f"{number}.txt" for number in range(41)]
    files[0].write_text("0")
    for read, written in pairwise(files):
        with zarrtrail.step(written.stem, inputs=read, outputs=written):
            written.write_text(written.stem)
    with zarrtrail.step("paint", inputs=files[-1], outputs=tmp_path / "painted.zarr"):
        write_image(tmp_path / "painted.zarr")
    assert names(tmp_path / "painted.zarr") == ["paint"]
    assert zarrtrail.log(tmp_path / "painted.zarr", methods=True).count("the step") == 41
    assert tmp_path / "painted.zarr" in zarrtrail.find(tmp_path, origin=files[0])


def test_a_folder_of_files(results):
    plots = results / "plots"
    with zarrtrail.step("plot", inputs=results / "a.csv", outputs=plots):
        plots.mkdir()
        (plots / "one.svg").write_text("1")
        (plots / "two.svg").write_text("2")
    assert names(plots) == names(plots / "one.svg") == [*ALL_STEPS[:3], "plot"]
    (plots / "two.svg").write_text("3")
    assert "plots has been changed" in problems(results)
    assert problems(plots / "one.svg") == ""


def test_a_table_in_a_store(results):
    store = results / "a.zarr"
    with zarrtrail.step("tabulate", inputs=store, outputs=store):
        table = add_table(store)
    assert names(table) == ["tabulate"]
    assert 'the step "segment"' in zarrtrail.log(table, methods=True)
    copy = results / "copy.zarr"
    with zarrtrail.step("copy", inputs=store, outputs=copy):
        copy_of(store, copy)
    assert (names(copy / "tables/areas"), problems(results)) == (["tabulate"], "")

    array(table / "X", "r+")[0, 0] += 1
    shutil.rmtree(copy / "tables/areas")
    assert "tables/areas has been changed since the step tabulate" in problems(store)
    assert "tables/areas is missing" in problems(copy)


def test_the_fortieth_table_is_counted_and_listed_in_full(results):
    store = results / "a.zarr"
    with zarrtrail.step("tabulate", inputs=store, outputs=store):
        tables = [add_table(store, f"t{number}", number) for number in range(40)]
    (counted,) = (found for found in zarrtrail.log(store)[-1]["outputs"] if "zarrtrail:count" in found)
    listed = json.loads(
        (results / "zarrtrail/lists" / counted["checksum"].removeprefix("sha256:")).read_text()
    )
    assert counted["zarrtrail:count"] == len(listed["entries"]) == 40
    assert names(tables[-1]) == ["tabulate"]


def test_run_records_a_step_from_table_to_table(results):
    cli("run", "--input", "a.csv", "--output", "b.csv", "--", "sh", "-c", "sort a.csv > b.csv", cwd=results)
    *earlier, own = zarrtrail.log(results / "b.csv")
    assert ([step["name"] for step in earlier], own["software"]["name"]) == (ALL_STEPS[:3], "sort")


def write(name, file, text, output=None, mode="w", **step):
    with zarrtrail.step(name, outputs=output or file, **step):
        if text:
            with file.open(mode) as opened:
                opened.write(text)


def test_steps_that_write_into_one_folder_keep_their_own_files(tmp_path):
    folder = tmp_path / "tables"
    folder.mkdir()
    for name in "abc":
        write(name, folder / f"{name}.csv", name, folder)
    assert [names(folder / f"{name}.csv") for name in "abc"] == [["a"], ["b"], ["c"]]
    assert [verdict.ok for verdict in zarrtrail.verify(tmp_path).files] == [True] * 3


def test_a_file_that_was_there_is_compared_with_itself(tmp_path):
    file = tmp_path / "rows.csv"
    write("first", file, "1\n")
    write("skip", file, None)
    assert names(file) == ["first"]
    write("append", file, "2\n", mode="a")
    assert names(file) == ["first", "append"]
    write("again", file, "3\n4\n5\n")
    assert names(file) == ["again"]


def test_a_renamed_file_is_still_found_and_verified(results, tmp_path):
    renamed = (results / "a.csv").rename(results / "final.csv")
    assert renamed in zarrtrail.find(results, origin=tmp_path / "raw/a.zarr")
    assert problems(results) == ""


def test_equal_content_alone_is_said_to_be_that(results, caplog):
    assert names(shutil.copy(results / "a.csv", results / "mine.csv")) == ALL_STEPS[:3]
    assert "It has the same content as" in caplog.text


def test_two_results_with_equal_content_are_told_apart(tmp_path):
    for sample in "ab":
        write("count", tmp_path / f"{sample}.csv", "label,area")
        write("plot", tmp_path / f"{sample}.svg", sample, inputs=tmp_path / f"{sample}.csv")
    assert zarrtrail.find(tmp_path, origin=tmp_path / "a.csv") == [tmp_path / "a.svg"]


def test_a_block_may_change_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").mkdir()
    with zarrtrail.step("write", outputs="out/a.txt"):
        monkeypatch.chdir("out")
        (tmp_path / "out/a.txt").write_text("a")
    assert names(tmp_path / "out/a.txt") == ["write"]
