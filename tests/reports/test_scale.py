"""Large runs give a page under 10 MB, which says what it leaves out."""

import json
import shutil

import pytest

import zarrtrail
from stores import copy_of, edit_json, edit_ngff, normalized, pixels, write_image, write_plate

LIMIT = 10_000_000


def long_history(store, steps):
    """No two steps are alike, so the page can share none of them."""
    return [
        {
            "name": f"step {number}",
            "software": {"name": "tool", "version": "1"},
            "parameters": {f"option {key}": f"{store.name} {number} {key} " * 8 for key in range(3)},
            "inputs": [{"uri": f"s3://bucket/{store.name}"}],
        }
        for number in range(steps)
    ]


@pytest.mark.slow
def test_a_thousand_stores_with_long_histories(browser, tmp_path):
    model = write_image(tmp_path / "model.zarr", pixels((8, 8)), levels=1, chunks=(8, 8))
    attributes = json.loads((model / ".zattrs").read_text())
    for number in range(1000):
        store = copy_of(model, tmp_path / "results" / f"sample{number}.zarr")
        (store / ".zattrs").write_text(json.dumps(attributes | {"provenance:steps": long_history(store, 12)}))
    zarrtrail.report(tmp_path / "results", page := tmp_path / "report.html")

    assert page.stat().st_size < LIMIT
    browser.open(page)
    assert "240 of 1,000" in browser.text("#capped")
    assert "shortened" in browser.text("#shortened")
    assert browser.texts(".history b")[-1] == "step 11"
    assert f"{12 - len(browser.texts('.history b'))} earlier steps not shown" in browser.text("#detail")
    assert browser.texts(".card b") == ["1,000 inputs", "1,000 stores"]
    assert len(browser.texts("tbody tr")) == 100
    browser.evaluate(
        "addEventListener('beforeprint', () => (printed = document.querySelectorAll('tbody tr').length))"
    )
    browser.call("Page.printToPDF", pageRanges="1")
    assert (browser.evaluate("printed"), len(browser.texts("tbody tr"))) == (1000, 100)
    browser.click("#more")
    assert len(browser.texts("tbody tr")) == 600
    browser.click("th.store button")
    browser.enter("#search", "sample99")
    assert browser.texts("tbody .link") == [f"sample{number}.zarr" for number in (99, *range(990, 1000))]
    browser.click("[data-stores]")
    assert len(browser.download("#export", tmp_path).read_text().splitlines()) == 1001


def test_a_plate_of_846_fields(browser, tmp_path):
    raw = write_plate(tmp_path / "raw.zarr", ["A/1"], 9, shape=(8, 8), levels=1, chunks=(8, 8))
    rows, columns = "ABCDEFGH", [str(number) for number in range(1, 13)]
    wells = [
        {"path": f"{row}/{column}", "rowIndex": y, "columnIndex": x}
        for y, row in enumerate(rows)
        for x, column in enumerate(columns)
    ][:94]
    for well in wells[1:]:
        copy_of(raw / "A/1", raw / well["path"])
        shutil.copy(raw / ".zgroup", (raw / well["path"]).parent)
    layout = {"rows": [{"name": r} for r in rows], "columns": [{"name": c} for c in columns], "wells": wells}
    edit_ngff(raw, lambda ngff: ngff["plate"].update(layout))
    result = copy_of(raw, tmp_path / "result.zarr")
    edit_json(
        result / "G/11/4/.zattrs",
        lambda image: image["multiscales"][0]["datasets"][0]["coordinateTransformations"][0].update(
            scale=[2, 2]
        ),
    )
    normalized(result, raw)
    zarrtrail.report(result, page := tmp_path / "report.html")

    assert page.stat().st_size < LIMIT
    browser.open(page)
    assert "image G/11/4 differs from the input raw.zarr in pixel size" in browser.text("tbody")
    assert len(browser.texts(".well.unchanged")) == 93
    assert browser.text(".chosen > p") == "G/11/4: pixels changed."
    assert browser.text("figcaption .hint") == "Image G/11/4"
    assert browser.evaluate("document.querySelector('.well.changed').style.gridArea") == "8 / 12"


def test_a_long_chain_of_steps(browser, tmp_path):
    model = write_image(tmp_path / "model.zarr", pixels((8, 8)), levels=1, chunks=(8, 8))
    for number in range(30):
        store = copy_of(model, tmp_path / "results" / f"{number}.zarr")
        step = {"name": f"step {number}", "inputs": [{"uri": store.with_stem(str(number - 1)).as_uri()}]}
        edit_json(store / ".zattrs", lambda attributes, s=step: attributes.update({"provenance:steps": [s]}))
    zarrtrail.report(tmp_path / "results", page := tmp_path / "report.html")
    browser.open(page)
    assert browser.texts(".graph .step") == [f"step {number}" for number in range(30)]
    browser.call("Emulation.setEmulatedMedia", media="print")
    assert browser.evaluate("document.querySelector('.graph').getBoundingClientRect().width") < 680
