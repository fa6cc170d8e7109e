"""The page says what really happened, also after stores were deleted, renamed, restored or damaged."""

import shlex
import shutil

import pytest
import tifffile

import zarrtrail
from pages import brighten, page_text, show, step, three_steps
from stores import (
    add_label,
    array,
    copy_of,
    edit_ngff,
    normalized,
    pixels,
    referring,
    write_image,
    write_plate,
)
from zarrtrail.models.sizes import format_size

CORRECTED = "Steps that changed pixels 1 of 3 correct: pixel values changed in 1 of 4 images:"


def test_deleted_renamed_and_restored_stores_change_nothing(browser, tmp_path):
    results = three_steps(tmp_path, pinned=True)
    shutil.rmtree(results / "work")
    summary = show(browser, results, tmp_path)
    assert summary.problems == ()
    assert browser.text("#changing") == f"{CORRECTED} nuclei.zarr B/2/1"
    assert browser.texts(".graph .step") == ["correct", "segment", "expand"]
    assert browser.texts(".card b") == ["raw.zarr", "corrected.zarr", "nuclei.zarr", "cells.zarr"]
    assert browser.texts(".card.absent b") == ["corrected.zarr"]
    assert summary.bytes_pinned > 100_000
    net = summary.bytes_before - summary.bytes_after - summary.bytes_pinned
    assert browser.text("#saved strong").startswith(format_size(net))
    assert "work/corrected.zarr, of which a copy is kept in zarrtrail/sources" in browser.texts("#detail dd")
    browser.click("#changing .link")
    assert browser.text(".chosen > p") == "B/2/1: changed by an earlier step."
    assert browser.text(".chosen summary b") == "correct"

    zarrtrail.restore(results / "cells.zarr")
    (results / "cells.zarr").rename(results / "final.zarr")
    shutil.rmtree(results / "nuclei.zarr")
    show(browser, results, tmp_path)
    assert browser.text("#changing") == f"{CORRECTED} final.zarr B/2/1"
    row = ["final.zarr", "expand after correct, segment", "full", "pixel values changed"]
    assert browser.texts("tbody td")[:4] == row


@pytest.mark.filterwarnings("ignore::DeprecationWarning:bioio_ome_tiff")
@pytest.mark.xdist_group("iscc-bio")
def test_four_kinds_of_change_are_told_apart(browser, tmp_path):
    def rescale(plate):
        edit_ngff(
            plate / "A/1/1",
            lambda ngff: ngff["multiscales"][0]["datasets"][0]["coordinateTransformations"][0].update(
                scale=[1, 3, 3]
            ),
        )

    def remove(plate):
        shutil.rmtree(plate / "B/2/1")
        edit_ngff(plate / "B/2", lambda ngff: ngff["well"]["images"].pop())

    raw, results = write_plate(tmp_path / "raw.zarr"), tmp_path / "results"
    step("denoise", raw, results / "a.zarr", lambda plate: array(plate / "A/1/0/0", "r+").__setitem__(0, 7))
    step("calibrate", raw, results / "b.zarr", rescale)
    step("discard", raw, results / "c.zarr", remove)
    tifffile.imwrite(scan := tmp_path / "scan.ome.tiff", pixels(), metadata={"axes": "CYX"}, ome=True)
    zarrtrail.record(write_image(results / "d.zarr"), "convert", "1", inputs=scan)
    show(browser, results, tmp_path)

    words = ["pixel values changed", "geometry changed", "images removed", "converted losslessly"]
    assert browser.texts("tbody td:nth-child(4)") == words
    assert browser.texts("#steps .tag") == words
    assert browser.text("#changing strong") == "1 of 4"
    assert browser.texts(".step.changed") == ["denoise"]
    browser.enter("#pixels", "any-change")
    assert browser.texts("tbody .link") == ["a.zarr", "b.zarr", "c.zarr"]
    browser.click("#steps li:nth-child(3) .link")
    assert browser.text(".chosen > p") == "B/2/1: removed."


def test_a_full_result_whose_chunks_are_gone_is_a_problem(tmp_path):
    results = three_steps(tmp_path)
    for name in ("nuclei", "cells"):
        shutil.rmtree(results / f"{name}.zarr")
    page = tmp_path / "report.html"
    before = zarrtrail.report(results, page)
    chunks = list(results.glob("work/corrected.zarr/A/1/0/0/0.*"))
    gone = sum(chunk.stat().st_size for chunk in chunks)
    for chunk in chunks:
        chunk.unlink()
    after = zarrtrail.report(results, page)
    assert (before.problems, [problem.path for problem in after.problems]) == ((), ["work/corrected.zarr"])
    assert after.bytes_after == before.bytes_after - gone
    assert page_text(page, "attention").startswith("Attention 1 problem Checked on 20")


def test_a_store_that_was_never_normalized_may_be_blank_but_not_emptied(tmp_path):
    raw = write_plate(tmp_path / "raw.zarr", levels=1)
    plate = copy_of(raw, tmp_path / "results/plate.zarr")
    array(plate / "A/1/0/0", "r+")[...] = 0
    zarrtrail.record(plate, "mask", "1", inputs=raw)
    assert not list(plate.glob("A/1/0/0/[0-9]*"))
    assert zarrtrail.report(plate, tmp_path / "report.html").problems == ()
    for chunk in plate.glob("B/2/*/0/[0-9]*"):
        chunk.unlink()
    (problem,) = zarrtrail.report(plate, tmp_path / "report.html").problems
    assert problem.message.startswith("B/2/0 has ") and "(and 1 more;" in problem.message


def test_one_missing_source_is_one_problem_whose_command_mends_it(browser, tmp_path, command):
    raw, results = write_plate(tmp_path / "my data/raw.zarr"), tmp_path / "results"
    for name in "abc":
        referring(copy_of(raw, results / f"{name}.zarr"), raw)
    moved = raw.parent.rename(tmp_path / "elsewhere")
    (problem,) = show(browser, results, tmp_path).problems
    assert problem.message.startswith(
        f"the pixels of 3 stores (a.zarr, b.zarr, c.zarr) are in {raw}, which is missing."
    )
    assert len(browser.texts("#problems li")) == 1 and len(browser.texts("tr.troubled")) == 3

    _, *arguments, placeholder = shlex.split(browser.text("#problems code"))
    assert placeholder == "FOLDER"
    command(*arguments, moved)
    command(*shlex.split(browser.text("#refresh code"))[1:])
    assert "No problems" in page_text(tmp_path / "report.html", "attention")


def test_a_deleted_pool_is_one_problem_too(tmp_path, command):
    results, page = three_steps(tmp_path, pinned=True), tmp_path / "report.html"
    shutil.rmtree(results / "zarrtrail")
    moved = (results / "work").rename(tmp_path / "elsewhere")
    (problem,) = zarrtrail.report(results, page).problems
    assert (
        "(cells.zarr, nuclei.zarr) are lost, as the copy of them in zarrtrail/sources is missing"
        in problem.message
    )
    command(*shlex.split(problem.message.partition("run: zarrtrail")[2])[:-1], moved)
    assert zarrtrail.report(results, page).problems == ()


def test_a_partly_shallow_plate_shows_every_field(browser, tmp_path):
    raw = write_plate(tmp_path / "raw.zarr", shape=(2, 160, 200))
    step("correct", raw, tmp_path / "results/a.zarr", brighten, {"mode": "smallest"})
    assert show(browser, tmp_path / "results", tmp_path).problems == ()
    assert browser.texts("tbody .tag") == ["shallow", "pixel values changed"]
    assert browser.text(".chosen > p") == "B/2/1: pixels changed."
    assert len(browser.texts(".well.pictured")) == 2


def test_a_remote_input_and_its_local_copy_are_one_card(browser, tmp_path):
    fetched, results = write_image(tmp_path / "storage/raw.zarr"), tmp_path / "results"
    zarrtrail.record(store := copy_of(fetched, results / "a.zarr"), "copy", "1", inputs="s3://lab/raw.zarr")
    normalized(store, fetched, volatile=fetched.parent, pool=results / "zarrtrail/sources")
    shutil.rmtree(fetched.parent)
    show(browser, results, tmp_path)
    assert browser.texts(".card b") == ["raw.zarr", "a.zarr"]
    assert browser.text(".card.shallow span") == "unchanged pixels are in a copy of raw.zarr"


def test_what_another_mode_would_save(results):
    (corrected,) = zarrtrail.report(results / "work", results.parent / "other.html").artifacts
    saving = format_size(corrected.could_save["smallest"])
    assert f"the setting stable, with mode: smallest, would save {saving} more." in page_text(
        results / "report.html", "saved"
    )
    assert "instanceCode" not in page_text(results / "report.html")


def test_a_linked_store_counts_as_saved(tmp_path):
    raw = write_image(tmp_path / "raw.zarr", pixels((2, 200, 200)))
    for name in "ab":
        result = copy_of(raw, tmp_path / f"results/{name}.zarr")
        add_label(result)
        normalized(result, raw, mode="linked")
    page = tmp_path / "report.html"
    summary = zarrtrail.report(tmp_path / "results", page)
    assert summary.bytes_saved > 50_000
    assert page_text(page, "saved").startswith(f"Space saved {format_size(summary.bytes_saved)}")
    assert "2 linked stores (equal files are stored once)." in page_text(page, "saved")


def test_each_lost_sample_is_a_problem_and_is_offered_no_restore(browser, tmp_path):
    results = tmp_path / "results"
    for number in range(7):
        raw = write_image(tmp_path / f"raw/{number}.zarr", pixels(seed=number))
        step("segment", raw, results / f"{number}.zarr", add_label)
    for folder in (tmp_path / "raw", results / "zarrtrail/sources"):
        shutil.rmtree(folder)
    summary = show(browser, results, tmp_path)
    problems = summary.problems
    assert summary.bytes_saved == 0
    assert [problem.path for problem in problems] == [f"{number}.zarr" for number in range(7)]
    assert f"or else {tmp_path}/raw/3.zarr as it was" in problems[3].message
    assert set(browser.texts("#stores td:nth-child(3)")) == {"lost"}
    assert not browser.texts(".tag.shallow, .card.shallow")
    assert not any("restore" in command for command in browser.texts(".command code"))
    assert not browser.evaluate("document.querySelector('#problems details').open")
    browser.call("Page.printToPDF")
    assert browser.evaluate("document.querySelector('#problems details').open")


def test_a_linked_store_whose_partners_are_gone_saves_nothing(browser, tmp_path):
    raw, results = write_image(tmp_path / "raw.zarr", pixels((2, 160, 200))), tmp_path / "results"
    first = step("copy", raw, results / "a.zarr", lambda store: None, {"mode": "linked"})
    step("segment", first, results / "b.zarr", add_label, {"mode": "linked"})
    assert show(browser, results, tmp_path).bytes_saved > 0
    assert all("kB with other results" in text for text in browser.texts("#stores td:last-child"))
    shutil.rmtree(first)
    zarrtrail.gc(results)
    assert show(browser, results, tmp_path).bytes_saved <= 0
    assert "Shares nothing" in browser.text("#stores td:last-child")


def test_the_table_has_the_changes_of_a_deleted_intermediate(browser, tmp_path):
    results = three_steps(tmp_path, pinned=True)
    shutil.rmtree(results / "work")
    show(browser, results, tmp_path)
    assert "1 of 3" in browser.text("#changing strong")
    browser.enter("#pixels", "any-change")
    assert browser.texts("#stores td:nth-child(-n+2)") == ["nuclei.zarr", "segment after correct"]


def test_a_project_that_moved_with_its_data_still_has_its_inputs(browser, tmp_path):
    three_steps(tmp_path / "old", pinned=True)
    (tmp_path / "old").rename(tmp_path / "new")
    assert not show(browser, tmp_path / "new/results", tmp_path).problems
    assert browser.texts(".card.absent") == [] and browser.texts(".card.input b") == ["raw.zarr"]


def test_every_label_of_a_step_is_listed(browser, tmp_path):
    names = [f"label{number}" for number in range(12)]
    raw = write_image(tmp_path / "raw.zarr")
    step(
        "segment", raw, tmp_path / "results/a.zarr", lambda store: [add_label(store, name) for name in names]
    )
    show(browser, tmp_path / "results", tmp_path)
    assert sorted(browser.text("#steps").partition("made: ")[2].split(", ")) == sorted(names)
