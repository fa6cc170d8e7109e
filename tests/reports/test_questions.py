"""The page answers a reader's questions, and behaves as a web page should."""

import re
import shlex
import unicodedata

import zarrtrail
from pages import decoded, show, step, three_steps
from stores import add_label, array, contents, copy_of, normalized, pixels, write_image, write_plate

NAMES = "tbody td:first-child"


def test_each_label_names_its_step_software_and_parameters(page, results):
    labels = "#detail .columns > :last-child .labels"
    assert page.texts(f"{labels} .name, {labels} .tag") == ["nuclei", "inherited", "cells", "new"]
    assert page.texts(f"{labels} summary > *") == [
        *("segment", "segment-tool 1.2 · sigma=2"),
        *("expand", "expand-tool 1.2 · distance=6"),
    ]
    page.click(".methods button")
    assert re.search("segment-tool.*sigma.*expand-tool", page.evaluate("getSelection().toString()"))


def test_a_step_on_the_label_alone(browser, raw, tmp_path):
    zarrtrail.record(add_label(raw), "cellpose", "4.0", parameters={"diameter": 30})
    add_label(raw, "drawn")
    show(browser, raw, tmp_path)
    assert browser.exported(tmp_path)[0]["labels"] == (
        "nuclei: cellpose (cellpose 4.0, diameter=30); drawn: no recorded step"
    )
    assert browser.texts("#software option") == ["All software", "cellpose"]


def test_the_headline_leads_to_the_changed_field_and_its_own_picture(browser, tmp_path):
    def blank(plate):
        for level in "01":
            array(plate / "B/2/2" / level, "r+")[...] = 0

    raw = write_plate(tmp_path / "raw.zarr", fields=3)
    step("segment", raw, tmp_path / "results/b.zarr", lambda plate: add_label(plate / "A/1/0"))
    step("blank", raw, tmp_path / "results/a.zarr", blank)
    show(browser, tmp_path / "results", tmp_path)
    browser.click("#changing .link")
    assert browser.text("#detail h2 span:first-child") == "a.zarr"
    assert browser.text(".chosen > p") == "B/2/2: pixels changed."
    assert browser.text("figcaption .hint") == "Image B/2/2"
    assert decoded(browser.evaluate("document.images[0].src")).max() == 0
    browser.click(".fields button")
    assert browser.text(".chosen > p") == "B/2/0: unchanged."
    assert decoded(browser.evaluate("document.images[0].src")).max() > 200
    browser.open(tmp_path / "report.html", fragment="#store=a.zarr")
    assert browser.text(".chosen > p") == "B/2/2: pixels changed."


def test_filters(page):
    for control, value, expected in [
        ("#search", "changed", ["work/corrected.zarr"]),
        ("#search", "unchanged", ["nuclei.zarr", "cells.zarr"]),
        ("#search", "(", []),
        ("#state", "full", ["work/corrected.zarr"]),
        ("#pixels", "changed-values", ["work/corrected.zarr"]),
        ("#label", "nuclei", ["nuclei.zarr", "cells.zarr"]),
        ("#software", "expand-tool", ["cells.zarr"]),
    ]:
        page.enter(control, value)
        assert page.texts(NAMES) == expected, value
        page.click("#count button")
        assert len(page.texts(NAMES)) == 3


def test_the_search_ignores_accents(browser, tmp_path):
    forms = [unicodedata.normalize(form, "Müller") for form in ("NFC", "NFD")]
    for number, name in enumerate([*forms, "Muller"]):
        write_image(tmp_path / f"results/{number} {name}.zarr", pixels((4, 4)), levels=1)
    show(browser, tmp_path / "results", tmp_path)
    for typed in (*forms, "Muller"):
        browser.enter("#search", typed.upper())
        assert [name[0] for name in browser.texts(NAMES)] == ["0", "1", "2"]


def test_a_link_a_reload_and_back_show_the_same(page, results):
    def shown():
        return page.text("#detail h2 span:first-child"), page.text(".chosen > p b"), page.texts(NAMES)

    start = shown()
    for typed in ("n", "nu", "nuclei"):
        page.enter("#search", typed)
    filtered = shown()
    page.click("tbody .link")
    page.click(".well.labelled")
    chosen, fragment = shown(), page.evaluate("location.hash")
    assert chosen == ("nuclei.zarr", "A/1/0:", ["nuclei.zarr", "cells.zarr"])
    page.back()
    page.back()
    assert shown() == filtered
    page.back()
    assert shown() == start and page.evaluate("search.value") == ""
    page.open(results / "report.html", fragment=fragment)
    assert shown() == chosen and page.evaluate("search.value") == "nuclei"
    page.open(results / "report.html", fragment="#store=gone&image=%&sort=x&group=%22")
    assert shown() == start


def test_arrow_keys_move_over_the_wells_that_exist(browser, tmp_path):
    show(browser, write_plate(tmp_path / "a.zarr", ["A/1", "A/3", "B/2", "B/3"], 1, levels=1), tmp_path)
    browser.evaluate("document.querySelector('.well[tabindex=\"0\"]').focus()")
    for key, well in [("Right", "A/3"), ("Right", "A/3"), ("Down", "B/3"), ("Left", "B/2"), ("Up", "B/2")]:
        browser.press(f"Arrow{key}")
        assert browser.text(".chosen > p b") == f"{well}/0:"
        assert browser.evaluate("document.activeElement.title").startswith(well)


def test_the_dark_theme_follows_the_system(browser, results):
    def brightness(name):
        return int(re.search(r"\d+", browser.evaluate(f"getComputedStyle(document.body).{name}"))[0])

    for scheme in ("light", "dark"):
        browser.open(results / "report.html", scheme=scheme)
        assert (brightness("color") - brightness("backgroundColor")) * (1 if scheme == "dark" else -1) > 180


def test_copied_commands_do_not_collide(browser, raw, tmp_path, command, monkeypatch):
    expected = {}
    for seed, sample in enumerate("ab"):
        add_label(store := copy_of(raw, tmp_path / "results" / sample / "seg.zarr"), seed=seed)
        expected[sample] = contents(store)
        normalized(store, raw)
    show(browser, tmp_path / "results", tmp_path)
    monkeypatch.chdir(tmp_path)
    for row in (1, 2):
        browser.click(f"tbody tr:nth-child({row}) button")
        command(*shlex.split(next(text for text in browser.texts(".command code") if " -o " in text))[1:])
    assert {sample: contents(tmp_path / "full" / sample / "seg.zarr") for sample in "ab"} == expected


def test_a_link_to_something_unknown_says_so(browser, results):
    browser.open(results / "report.html", fragment="#store=gone.zarr")
    assert "no store gone.zarr" in browser.text("#unknown")
    browser.open(results / "report.html", fragment="#store=cells.zarr&image=Z/9/0")
    assert "no image Z/9/0" in browser.text("#unknown")
    browser.click(".well")
    assert browser.text("#unknown") == ""


def test_the_headers_links_move_the_focus(page):
    page.click("nav [data-section=lineage]")
    assert page.evaluate("document.activeElement.id") == "lineage"


def test_the_first_screen_has_no_word_of_ours(browser, tmp_path):
    show(browser, three_steps(tmp_path, pinned=True), tmp_path)
    first = browser.text("#headline, #steps, #space, #lineage, th")
    assert not re.search(r"(?i)\b(pins?|pool|sources?|why|before)\b", first)
    assert re.findall(r"shallow[^(]*\(([^)]*)", first) == ["only what is new is stored"]


def test_a_field_without_a_picture_gives_the_command_that_shows_it(browser, tmp_path, monkeypatch):
    monkeypatch.setattr("zarrtrail.reports.gallery.MOST_THUMBNAILS", 1)
    plate = write_plate(tmp_path / "my results/plate.zarr")
    zarrtrail.report(plate, tmp_path / "report.html")
    browser.open(tmp_path / "report.html", fragment="#store=plate.zarr&image=B/2/1")
    assert shlex.split(browser.text(".chosen code")) == ["zarrtrail", "serve", str(plate / "B/2/1")]
