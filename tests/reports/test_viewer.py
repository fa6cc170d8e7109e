"""The pages of `serve` in a browser. What is on the screen is compared with the data."""

import io
import json
import shutil
import time
from urllib.parse import parse_qsl, urlencode

import numpy as np
import pytest
import zarr
from PIL import Image

import zarrtrail
from pages import step
from stores import add_label, array, copy_of, edit_ngff, normalized, write_image, write_plate
from web import WebSite
from zarrtrail.files import addresses

OUTLINE = (255, 210, 63)


@pytest.fixture
def viewer(chromium):
    """A browser whose page may be refused a tile, but throws nothing and asks no other server."""
    yield Tab(chromium)
    assert [found for found in chromium.complaints() if "exceptionDetails" in found] == []
    assert all(url.startswith("http://127.0.0.1:") for url in chromium.complaints() if isinstance(url, str))
    chromium.call("Page.navigate", url="about:blank")


class Tab:
    def __init__(self, browser):
        self.browser = browser

    def open(self, server, **choices):
        self.browser.open(f"{server.index_url}viewer/viewer.html#{urlencode(choices)}", 1100, 700)
        self.settle()

    def settle(self):
        """Wait until the picture has been complete for some frames."""
        frames = "await new Promise(done => requestAnimationFrame(() => setTimeout(done, 20)))"
        self.browser.wait_for(
            f"(async () => {{ for (let turn = 0; turn < 4; turn++) {{ {frames};"
            "if (!await window.isPictureComplete?.()) return false; } return true; })()"
        )

    def enter(self, selector, value):
        self.browser.enter(selector, value)
        self.settle()

    def click(self, selector):
        self.browser.click(selector)
        self.settle()

    @property
    def choices(self):
        return dict(parse_qsl(self.browser.evaluate("location.hash.slice(1)")))

    def screen(self, pane=0):
        """The pixels of one pane."""
        box = self.browser.evaluate(
            f"document.querySelectorAll('.picture')[{pane}].getBoundingClientRect().toJSON()"
        )
        whole = np.asarray(Image.open(io.BytesIO(self.browser.screenshot())).convert("RGB")).astype(int)
        return whole[round(box["top"]) : round(box["bottom"]), round(box["left"]) : round(box["right"])]

    def at(self, points, shape, pane=0):
        """The colours at some (row, column) of an image of this shape that is shown whole."""
        screen = self.screen(pane)
        zoom = min(screen.shape[0] / shape[0], screen.shape[1] / shape[1])
        places = (np.array(points) + 0.5 - np.array(shape) / 2) * zoom + np.array(screen.shape[:2]) / 2
        return [tuple(screen[int(row), int(column)]) for row, column in places]

    def outlined(self, shape, pane=0):
        """Top, bottom, left and right of the first label's outlines, in the image's pixels."""
        screen = self.screen(pane)
        zoom = min(screen.shape[0] / shape[0], screen.shape[1] / shape[1])
        found = np.argwhere(np.abs(screen - OUTLINE).max(axis=-1) < 40)
        places = (found - np.array(screen.shape[:2]) / 2) / zoom + np.array(shape) / 2
        return [round(end(places[:, axis])) for axis in (0, 1) for end in (min, max)] if len(found) else None

    def is_marked(self):
        return (np.abs(self.screen() - (255, 48, 48)).max(axis=-1) < 30).mean() > 0.02

    @property
    def trouble(self):
        return self.browser.text("#trouble li")


def quarters(shape=(64, 80)):
    values = np.zeros(shape, "uint16")
    rows, columns = shape[-2] // 2, shape[-1] // 2
    values[..., :rows, columns:], values[..., rows:, :columns], values[..., rows:, columns:] = 250, 500, 1000
    return values


CORNERS = [(8, 8), (8, 70), (56, 8), (56, 70)]
GREYS = [(level,) * 3 for level in (0, 63, 127, 255)]


def add_square(image, name="nuclei"):
    label = add_label(image, name, shape=(64, 80), levels=1)
    array(label / "0", "r+")[...] = np.pad(np.ones((20, 30), "uint32"), [(10, 34), (20, 30)])
    return label


@pytest.fixture
def segmented(tmp_path):
    """A shallow result with one label, whose raw data is at `raw.zarr`."""
    raw = write_image(tmp_path / "raw.zarr", quarters(), levels=1)
    return step("segment", raw, tmp_path / "results/seg.zarr", add_square)


@pytest.mark.parametrize("form", ["full", "shallow", "zipped", "remote", "linked"])
def test_every_form_is_shown_with_its_label(viewer, segmented, tmp_path, form, monkeypatch):
    monkeypatch.setattr(addresses, "_given", {})
    zarrtrail.restore(segmented, full := tmp_path / "www/full.zarr")
    if form == "linked":
        assert normalized(full, tmp_path / "raw.zarr", mode="linked").result == "kept-full"
    with WebSite(tmp_path / "www") as site:
        zipped = form == "zipped" and zarrtrail.export(segmented, tmp_path / "seg.zip")
        path = {"shallow": segmented, "zipped": zipped, "remote": f"{site.url}/full.zarr"}.get(form, full)
        with zarrtrail.serve(path) as server:
            viewer.open(server)
            assert viewer.at(CORNERS, (64, 80)) == GREYS
            assert viewer.outlined((64, 80)) == [10, 30, 20, 50]
            viewer.click("#label0")
            assert viewer.outlined((64, 80)) is None and viewer.choices["hide"] == "nuclei"


def test_full_resolution_shows_every_pixel(viewer, tmp_path, zarr_format):
    values = np.random.default_rng(0).integers(0, 256, (1500, 1700), "uint8")
    store = write_image(tmp_path / "a.zarr", values, levels=3, chunks=(300, 300), zarr_format=zarr_format)
    with zarrtrail.serve(store) as server:
        viewer.open(server, contrast0="0,255")
        viewer.click("#actual")
        screen = viewer.screen()[..., 0]
    top, left = (1500 - screen.shape[0]) // 2, (1700 - screen.shape[1]) // 2
    crops = (values[row : row + screen.shape[0], left : left + screen.shape[1]] for row in (top, top + 1))
    assert min((np.abs(screen - crop) > 1).mean() for crop in crops) < 0.01


def test_choices_survive_a_change_of_well_and_a_reload(viewer, tmp_path):
    plate = write_plate(tmp_path / "plate.zarr", shape=(2, 2, 3, 64, 80))
    for number, field in enumerate(["A/1/1", "B/2/1"]):
        values = np.zeros((2, 2, 3, 64, 80), "uint16")
        values[1, 1, 2] = quarters() // (number + 1)
        values[:, 0] = 900
        array(plate / field / "0", "r+")[...] = values
    with zarrtrail.serve(plate) as server:
        viewer.open(server)
        for control, value in {"#field": "A/1/1", "#z": 2, "#t": 1, "#low1": 0, "#high1": 1000}.items():
            viewer.enter(control, value)
        viewer.click("#channel0")
        assert viewer.at(CORNERS[-1:], (64, 80)) == [(0x30, 0xD9, 0x30)]
        viewer.enter("#well", "B/2")
        chosen = viewer.choices
        assert chosen == {"image": "B/2/1", "z": "3", "t": "2", "contrast1": "0,1000", "channels": "1"}
        viewer.open(server, **chosen)
        assert viewer.at([CORNERS[0], CORNERS[-1]], (64, 80)) == [(0, 0, 0), (24, 108, 24)]


def test_a_changed_image_stands_beside_its_input(viewer, tmp_path):
    raw = write_image(tmp_path / "raw.zarr", quarters(), levels=1)

    def brighten(store):
        array(store / "0", "r+")[:32, :40] = 1000

    result = step("correct", raw, tmp_path / "out.zarr", brighten)
    with zarrtrail.serve(result) as server:
        viewer.open(server, contrast0="0,1000")
        assert viewer.at(CORNERS, (64, 80), pane=0) == GREYS
        assert viewer.at(CORNERS, (64, 80), pane=1) == [GREYS[-1], *GREYS[1:]]
        viewer.browser.wait_for("document.body.innerText.includes('It has the pixels that the step read')")
        array(raw / "0", "r+")[0, 0] = 5
        viewer.open(server)
        viewer.browser.wait_for("document.querySelector('#trouble').innerText.includes('has changed')")
        shutil.rmtree(raw)
        viewer.open(server)
        assert f"made it from {raw}, which cannot be opened" in viewer.browser.text("#remarks")


def test_a_separate_mask_lies_over_its_image_also_after_a_move(viewer, tmp_path):
    raw, mask = write_image(tmp_path / "old/raw.zarr", quarters(), levels=1), tmp_path / "old/results/m.zarr"
    with zarrtrail.step("segment", inputs=raw, outputs=mask):
        write_image(mask, np.pad(np.ones((20, 30), "uint8"), [(10, 34), (20, 30)]), levels=1)
        edit_ngff(mask, lambda ngff: ngff.update({"image-label": {}}))
    (tmp_path / "old").rename(tmp_path / "new")
    with zarrtrail.serve(tmp_path / "new/results") as server:
        viewer.open(server)
        assert viewer.at(CORNERS, (64, 80)) == GREYS
        assert viewer.outlined((64, 80)) == [10, 30, 20, 50]


def test_a_lost_chunk_of_a_label_is_marked_until_it_is_back(viewer, segmented, tmp_path):
    chunk = next(path for path in (segmented / "labels/nuclei/0").rglob("[0-9]*") if path.is_file())
    with zarrtrail.serve(segmented) as server:
        viewer.open(server)
        assert not viewer.is_marked()
        chunk.rename(tmp_path / "away")
        viewer.open(server)
        assert viewer.is_marked()
        assert "labels/nuclei has lost" in viewer.trouble and f"Bring back {segmented}" in viewer.trouble
        (tmp_path / "away").rename(chunk)
        time.sleep(0.6)  # a store that has lost chunks is not listed again for each tile
        viewer.click("#again")
        assert (viewer.trouble, viewer.outlined((64, 80))) == ("", [10, 30, 20, 50])


def test_lost_pixels_name_the_store_to_bring_back(viewer, segmented, tmp_path, caplog):
    raw = tmp_path / "raw.zarr"
    raw.rename(tmp_path / "away.zarr")
    shutil.rmtree(tmp_path / "results/zarrtrail/sources")
    with zarrtrail.serve(segmented) as server:
        viewer.open(server)
        assert viewer.is_marked()
        assert f"or else {raw} as it was" in viewer.trouble and f"or else {raw} as it was" in caplog.text
        (tmp_path / "away.zarr").rename(raw)
        viewer.click("#again")
        assert (viewer.trouble, viewer.at(CORNERS, (64, 80))) == ("", GREYS)


def test_an_unknown_store_or_field_is_named(viewer, segmented):
    with zarrtrail.serve(segmented) as server:
        viewer.open(server, store="<b>.zarr")
        assert viewer.trouble == "No store named <b>.zarr is served."
        for path in ("Z/9", "../raw.zarr"):
            viewer.open(server, image=path)
            assert viewer.trouble == f"seg.zarr has no image {path}."


def test_a_large_plane_without_smaller_levels_opens_on_its_centre(viewer, tmp_path):
    store = write_image(
        tmp_path / "a.zarr", np.full((1024, 1024), 200, "uint8"), levels=1, chunks=(1024, 1024)
    )
    metadata = json.loads((store / "0/.zarray").read_text())
    (store / "0/.zarray").write_text(json.dumps(metadata | {"shape": [40_000, 40_000]}))
    (store / "0/0.0").rename(store / "0/19.19")
    with zarrtrail.serve(store) as server:
        viewer.open(server, contrast0="0,200")
        screen = viewer.screen()
    assert screen[screen.shape[0] // 2, screen.shape[1] // 2].min() > 245 and screen[5, 5].max() < 10


def test_the_index_is_the_report_as_things_stand(viewer, tmp_path):
    results, browser = tmp_path / "results", viewer.browser
    plate = write_plate(results / "plate.zarr", shape=(64, 80))
    array(plate / "B/2/1/0", "r+")[...] = quarters()
    with zarrtrail.serve(results) as server:
        copy_of(plate, results / "later.zarr")
        browser.open(server.index_url, fragment="#store=later.zarr&image=B/2/1")
        assert browser.texts("#stores td:first-child") == ["later.zarr", "plate.zarr"]
        assert server.urls[0] in browser.texts("#served dd")
        browser.wait_for("document.querySelector('.layers img')?.complete")
        browser.click("a.open")
        time.sleep(0.2)
        viewer.settle()
        assert viewer.choices == {"store": "later.zarr", "image": "B/2/1"}
        assert viewer.at(CORNERS, (64, 80)) == GREYS


def test_one_field_opens_in_the_viewer_and_shows_no_other(viewer, tmp_path):
    plate = write_plate(tmp_path / "plate.zarr", shape=(64, 80))
    array(plate / "B/2/1/0", "r+")[...] = quarters()
    with zarrtrail.serve(plate / "B/2/1") as server:
        viewer.browser.open(server.index_url)
        time.sleep(0.5)
        viewer.settle()
        assert viewer.at(CORNERS, (64, 80)) == GREYS
        viewer.open(server, image="A/1/0")
        assert "has no image A/1/0" in viewer.trouble


def test_pixels_that_are_not_square_are_stretched(viewer, tmp_path):
    store = write_image(tmp_path / "a.zarr", quarters((32, 80)), levels=1)
    scale = [{"type": "scale", "scale": [2, 1]}]
    edit_ngff(store, lambda ngff: ngff["multiscales"][0].update(coordinateTransformations=scale))
    with zarrtrail.serve(store) as server:
        viewer.open(server)
        assert viewer.at(CORNERS, (64, 80)) == GREYS


def test_a_crop_and_its_input_show_the_same_place(viewer, tmp_path):
    raw, crop = write_image(tmp_path / "raw.zarr", quarters(), levels=1), tmp_path / "crop.zarr"
    with zarrtrail.step("crop", inputs=raw, outputs=crop):
        write_image(crop, quarters()[32:, :40], levels=1)
        shift = {"type": "translation", "translation": [16, 0]}
        edit_ngff(
            crop,
            lambda ngff: ngff["multiscales"][0]["datasets"][0]["coordinateTransformations"].append(shift),
        )
    with zarrtrail.serve(crop) as server:
        viewer.open(server, contrast0="0,1000")
        assert viewer.at([(2, 2), (29, 37)], (32, 40), pane=0) == [GREYS[2]] * 2


@pytest.mark.parametrize("folder", ["labels/nuclei", "labels/nuclei/0"])
def test_a_lost_folder_is_named_and_shown_again_once_it_is_back(viewer, segmented, tmp_path, folder):
    (segmented / folder).rename(tmp_path / "away")
    with zarrtrail.serve(segmented) as server:
        viewer.open(server)
        assert f"{folder} is missing" in viewer.trouble and f"Bring back {segmented}" in viewer.trouble
        assert viewer.at(CORNERS[:1], (64, 80)) == GREYS[:1]
        (tmp_path / "away").rename(segmented / folder)
        assert zarr.open_array(f"{server.urls[0]}/labels/nuclei/0", mode="r")[15, 25] == 1
        viewer.click("#again")
        assert (viewer.trouble, viewer.outlined((64, 80))) == ("", [10, 30, 20, 50])
