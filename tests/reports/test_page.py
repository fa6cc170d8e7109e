"""The page of a small pipeline, as a reader sees it in Chromium."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import zarrtrail
from pages import show
from stores import (
    add_label,
    cli,
    contents,
    copy_of,
    edit_json,
    edit_ngff,
    files,
    normalized,
    referring,
    write_image,
)
from zarrtrail.files.workers import Workers
from zarrtrail.models.outcome import Problem
from zarrtrail.models.sizes import format_size
from zarrtrail.reports.subject import Subject
from zarrtrail.reports.writing import write_reports

NAMES = "tbody td:first-child"


def test_headline_and_chart_agree_with_the_summary(page, results):
    summary = json.loads((results / "summary.json").read_text())
    assert page.text("#saved strong").startswith(format_size(summary["bytesSaved"]))
    assert page.text("#changing") == (
        "Steps that changed pixels 1 of 3 "
        "correct: pixel values changed in 1 of 4 images: work/corrected.zarr B/2/1"
    )
    assert page.text("#ran") == "What ran 3 steps correct, segment, expand. Labels made: nuclei, cells."
    assert page.texts("#problems") == []
    assert page.texts(".bar b") == ["correct", "segment", "expand"]
    assert page.texts("#steps .tag") == ["pixel values changed", "pixels unchanged", "pixels unchanged"]
    cells = next(store for store in summary["artifacts"] if store["path"] == "cells.zarr")
    kept, dropped = format_size(cells["bytesAfter"]), format_size(cells["bytesBefore"] - cells["bytesAfter"])
    assert page.texts(".amount")[2] == f"{kept} kept, {dropped} saved"


def test_lineage_runs_from_the_input_and_says_where_pixels_are(page):
    assert page.texts(".card b") == ["raw.zarr", "corrected.zarr", "nuclei.zarr", "cells.zarr"]
    assert page.texts(".graph .step") == ["correct", "segment", "expand"]
    assert page.texts(".card.shallow span") == ["unchanged pixels are in", "corrected.zarr"] * 2
    # Both take their images from the corrected plate, and one takes a label from the other.
    assert len(page.texts("path.pixels")) == 3


def test_sorting(page):
    assert page.texts(NAMES) == ["work/corrected.zarr", "nuclei.zarr", "cells.zarr"]
    page.click("th.store button")
    assert page.texts(NAMES) == ["cells.zarr", "nuclei.zarr", "work/corrected.zarr"]
    page.click("th.store button")
    assert page.texts(NAMES) == ["work/corrected.zarr", "nuclei.zarr", "cells.zarr"]
    page.click("th.after button")
    sizes = page.evaluate("[...document.querySelectorAll('td:nth-child(6)')].map(e => +e.dataset.bytes)")
    assert sizes == sorted(sizes)
    assert page.texts(NAMES)[0] == "nuclei.zarr"


def test_filtering_and_exporting_what_is_left(page, tmp_path):
    page.enter("#search", "b/2/1 PIXEL")
    assert page.texts(NAMES) == ["work/corrected.zarr"]
    page.click("#count button")
    page.enter("#state", "shallow")
    assert page.texts(NAMES) == ["nuclei.zarr", "cells.zarr"]
    nuclei, cells = page.exported(tmp_path)
    assert (
        cells["labels"]
        == "nuclei: segment (segment-tool 1.2, sigma=2); cells: expand (expand-tool 1.2, distance=6)"
    )
    assert (nuclei["store"], nuclei["decision"]) == ("nuclei.zarr", "eligible")
    assert (cells["software"], cells["parameters"], cells["slurm_job"]) == (
        "expand-tool",
        "distance=6",
        "4711",
    )
    page.enter("#search", "no such store")
    assert page.texts(NAMES) == []


def test_a_store_shows_its_history(page):
    assert page.text("#detail h2 span:first-child") == "cells.zarr"
    assert page.texts(".history b") == ["correct", "segment", "expand"]
    step = dict(zip(page.texts("details[open] dt"), page.texts("details[open] dd"), strict=True))
    assert step["Slurm job"] == "4711"
    assert step["Started"] == "2026-01-02 10:00:00+01:00"
    assert step["Duration"] == "1 min 30 s"
    assert step["Environment"] == "docker://example.org/cells:3"
    assert step["Command"] == "expand 'two words'"
    assert step["distance"] == "6"
    assert step["nuclei.zarr"].endswith("4 images")
    assert page.evaluate("(i => i.decode().then(() => i.naturalWidth))(document.images[0])") == 320


@pytest.mark.parametrize("width", [360, 800, 1280])
def test_the_page_fits_the_screen(browser, results, width):
    browser.open(results / "report.html", width)
    assert browser.evaluate("document.documentElement.scrollWidth") <= width


def test_moved_results_keep_their_lineage(browser, results, tmp_path):
    moved = copy_of(results.parent, tmp_path / "moved")
    assert show(browser, moved / "results", tmp_path).problems == ()
    assert browser.texts(".graph .step") == ["correct", "segment", "expand"]
    assert browser.texts(".card b")[1:] == ["corrected.zarr", "nuclei.zarr", "cells.zarr"]


def test_problems_come_first_and_nothing_is_touched(browser, tmp_path):
    raw, folder = write_image(tmp_path / "raw.zarr"), tmp_path / "results"
    lost = write_image(tmp_path / "lost.zarr")
    for name, source in {"a-fine": raw, "orphan": lost, "record": raw, "receipt": raw}.items():
        referring(copy_of(source, folder / f"{name}.zarr"), source)
    shutil.rmtree(lost)
    (folder / "record.zarr/.zarrtrail-shallow.json").write_text("{")
    (folder / "receipt.zarr/.biomero-shallow-report.json").write_text("[]")
    (copy_of(raw, folder / "metadata.zarr") / ".zattrs").write_text("not JSON")
    (copy_of(raw, folder / "chunk.zarr") / "0/0.0.0").write_text("damaged")
    edit_json(copy_of(raw, folder / "history.zarr") / ".zattrs", lambda a: a.update({"provenance:steps": 3}))
    (folder / "empty.zarr").mkdir()
    shutil.make_archive(folder / "zipped.zarr", "zip", raw)
    before = files(folder)

    done = cli("report", folder, "-o", tmp_path / "report.html", "--summary", tmp_path / "summary.json")

    assert files(folder) == before
    broken = [
        f"{name}.zarr" for name in ("chunk", "empty", "history", "metadata", "orphan", "receipt", "record")
    ]
    problems = json.loads((tmp_path / "summary.json").read_text())["problems"]
    assert sorted(problem["path"] for problem in problems) == broken
    assert "9 store(s), 7 problem(s)" in done.stderr
    browser.open(tmp_path / "report.html")
    assert browser.evaluate("document.querySelector('main').firstElementChild.id") == "problems"
    assert f"its pixels are in {lost}, which is missing" in browser.text("#problems")
    assert sorted(browser.texts(NAMES)[:7]) == broken
    for index in range(9):
        browser.click(f"tbody tr:nth-child({index + 1}) button")
        assert len(browser.texts("#detail .problem")) == (index < 7)
    browser.enter("#state", "troubled")
    assert sorted(browser.texts(NAMES)) == broken


def test_a_damaged_receipt_does_not_cost_the_batch_report(tmp_path):
    raw, folder = write_image(tmp_path / "raw.zarr"), tmp_path / "results"
    normalized(copy_of(raw, folder / "a.zarr"), raw)
    (folder / "a.zarr/.biomero-shallow-report.json").write_text("{")
    summary = zarrtrail.report(folder, folder / "report.html", batch=folder / "batch.json")
    assert [problem.path for problem in summary.problems] == ["a.zarr"]
    assert json.loads((folder / "batch.json").read_text())["receipts"] == []


def test_damage_that_no_reader_expects_is_a_problem_too(raw, result, tmp_path):
    normalized(result, raw)
    edit_json(result / ".zarrtrail-shallow.json", lambda record: record.update(hidden={".": "{"}))
    add_label(raw)
    edit_ngff(raw / "labels", lambda group: group.update(labels=["\ud800"]))
    summary = zarrtrail.report([raw, result], tmp_path / "report.html")
    assert sorted(problem.path for problem in summary.problems) == ["raw.zarr", "results/result.zarr"]


def test_a_store_with_only_biomeros_records(browser, raw, result, tmp_path):
    normalized(result, raw)
    (result / ".zarrtrail-shallow.json").unlink()
    (problem,) = show(browser, result, tmp_path).problems
    assert "has lost .zarrtrail-shallow.json" in problem.message

    # As BIOMERO's own helper leaves it.
    (result / ".zarrtrail-outcome.json").unlink()
    manifest = result / ".biomero-shallow.json"
    manifest.write_text(manifest.read_text().replace('"local"', '"managed"'))
    assert show(browser, result, tmp_path).problems == ()
    assert "The pixels that 1 store left in BIOMERO were not checked" in browser.text("#headline")
    assert browser.texts(".command code")[0].endswith(" --root=managed=PATH")


def test_no_stores_and_a_store_that_is_gone(browser, tmp_path):
    page = tmp_path / "report.html"
    failure = Problem(path="rule convert", message="it could not be tracked")
    write_reports(Subject([], tmp_path, [failure]), Workers(1), page=page)
    browser.open(page)
    assert "No store was found" in browser.text("#headline")
    assert browser.text("#problems li") == "rule convert it could not be tracked"

    write_reports(Subject([tmp_path / "gone.zarr"], tmp_path), Workers(1), page=page)
    browser.open(page)
    assert "No such file" in browser.text("#problems li")


def test_a_copy_is_not_credited_with_the_step_of_its_source(browser, tmp_path):
    ours, theirs = write_image(tmp_path / "ours.zarr"), write_image(tmp_path / "theirs.zarr")
    zarrtrail.record(ours, "convert", "1")
    edit_json(theirs / ".zattrs", lambda a: a.update({"provenance:steps": [{"software": {"name": "other"}}]}))
    for source in (ours, theirs):
        normalized(copy_of(source, tmp_path / "results" / source.name), source)
    show(browser, tmp_path / "results", tmp_path)
    assert browser.texts("tbody td:nth-child(2)") == ["no recorded step"] * 2
    assert browser.texts(".graph .place:has(.shallow) .step") == []


def test_a_staged_link_is_listed_and_restored_by_its_own_name(browser, raw, result, tmp_path):
    normalized(result, raw)
    (tmp_path / "staged.zarr").symlink_to(result)
    assert show(browser, tmp_path / "staged.zarr", tmp_path).problems == ()
    assert browser.texts(NAMES) == ["staged.zarr"]
    assert shlex.split(browser.texts(".command code")[1]) == ["zarrtrail", "restore", "./staged.zarr"]
    assert browser.text("#refresh code") == "zarrtrail report . -o ./report.html # in the results folder"
    assert "Commands, to run in the results folder" in browser.texts("h3")


def test_odd_histories_of_other_tools(browser, tmp_path):
    store = write_image(tmp_path / "odd.zarr")
    here = {"uri": store.as_uri()}
    steps = [
        {},
        {"software": "bare", "name": ["a", 1], "inputs": "s3://bucket/x.zarr", "outputs": 7, "started": 3},
        {
            "software": {"name": None},
            "parameters": [1, float("nan")],
            "environment": "conda",
            "ended": "soon",
        },
        {
            "name": "loop",
            "inputs": [here, None, {"uri": "file:///%00/%FF.zarr"}, {"uri": {}}],
            "outputs": [here],
        },
        {"name": "upload", "parameters": {"api_key": "hunter2hunter2"}, "zarrtrail:command": "up --to x"},
    ]
    edit_json(store / ".zattrs", lambda attributes: attributes.update({"provenance:steps": steps}))
    assert show(browser, store, tmp_path).problems == ()
    assert browser.texts(".history b") == ["unnamed step", '["a", 1]', "unnamed step", "loop", "upload"]
    assert "up --to x" in browser.texts(".history dd")
    assert "hunter2" not in (tmp_path / "report.html").read_text()


def test_stores_that_name_each_other_as_input(browser, tmp_path):
    first, second = (write_image(tmp_path / "results" / name) for name in ("a.zarr", "b.zarr"))
    zarrtrail.record(first, "there", "1", inputs=second)
    zarrtrail.record(second, "back", "1", inputs=first)
    show(browser, tmp_path / "results", tmp_path)
    assert sorted(browser.texts(".card b")) == ["a.zarr", "b.zarr"]


@pytest.mark.parametrize(
    "name",
    ["-o x", "=SUM(A1)", "<img src=x onerror=alert(1)>\"'{{7*7}}", "$(touch made) `touch made`;\t+1\nß"],
)
def test_names_and_parameters_stay_text(browser, tmp_path, name, monkeypatch):
    markup = "</script><!--<script>alert(1)</script>"
    raw = write_image(tmp_path / "raw.zarr")
    store = copy_of(raw, tmp_path / "results" / f"{name}.zarr")
    add_label(store, name)
    zarrtrail.record(store, name, "@1", name=name, inputs=raw, parameters={name: markup})
    expected = contents(store)
    normalized(store, raw)
    show(browser, store, tmp_path)

    assert browser.texts(NAMES) == [store.name]
    assert browser.texts(".labels .name") == browser.texts(".history b") == [name]
    assert markup in browser.texts(".history dd")
    assert browser.evaluate("[document.scripts.length, document.images.length]") == [3, 2]

    (cells,) = browser.exported(tmp_path)
    assert not any(cell.startswith(("=", "+", "-", "@", '"')) for cell in cells.values())
    assert cells["store"].removeprefix("'") == store.name.replace("\t", "\\t").replace("\n", "\\n")

    monkeypatch.chdir(tmp_path)
    command = browser.texts(".command code")[2]
    subprocess.run(["sh", "-c", f'"$0" -m {command}', sys.executable], check=True)
    assert contents(Path("full", store.name)) == expected
    assert not Path("made").exists()


def test_copy_selects_the_command(page):
    page.click(".command button")
    assert page.evaluate("getSelection().toString()") == page.texts(".command code")[0]
    assert page.texts(".command button")[0] == "Copied"


def test_wrong_arguments(raw, tmp_path):
    assert "does not exist" in cli("report", tmp_path / "absent", "-o", tmp_path / "r.html", status=2).stderr
    with pytest.raises(zarrtrail.RefusedError, match="lies in a store"):
        zarrtrail.report(raw, raw / "report.html")
