"""The viewer of `serve`: how soon its first picture is there, and how much memory the server takes."""

import json
import re
import shutil
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from cases.serve import serving
from data import Field, Tiled, write_image, write_labels, write_wells
from harness import HERE, ZARRTRAIL, Bench, BenchmarkError, require
from tables import at_most, table, untargeted

sys.path.append(str(HERE.parent / "tests"))

from chromium import Browser

_IS_COMPLETE = "(async () => Boolean(await window.isPictureComplete?.()))()"


def _seconds_until(browser: Browser, start: float, condition: str = _IS_COMPLETE) -> float:
    browser.wait_for(condition, seconds=600)
    require(not browser.text("#trouble li"), "every tile is read")
    return time.perf_counter() - start


def _opening(browser: Browser, address: str) -> float:
    """From the click on a link into the viewer, until every tile on the screen is drawn."""
    start = time.perf_counter()
    browser.open(address)
    return _seconds_until(browser, start)


def _choosing(browser: Browser, control: str) -> float:
    start = time.perf_counter()
    browser.evaluate(
        "new Promise(done => (addEventListener('hashchange', () => setTimeout(done), { once: true }),"
        f" document.querySelector({json.dumps(control)}).click()))"
    )
    browser.wait_for(_IS_COMPLETE, seconds=600)
    browser.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return _seconds_until(browser, start)


def _peak(pid: int) -> list[str]:
    kib = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    return at_most(500, " MB").judge(kib * 1024 / 1e6)


def _plate(bench: Bench, browser: Browser) -> Iterator[list[str]]:
    """All fields are hard links to one, as the plate would take 7 GB."""
    field, wells = bench.scale((Field(2000, levels=3), 384), (Field(80, levels=2), 4))
    write_image(one := bench.folder / "field", field, 0)
    write_labels(one, field, 0, 1)
    plate = write_wells(bench.folder / "plate.zarr", wells, one)
    with serving([*ZARRTRAIL, "serve", plate]) as (url, pid):
        index, what = url.rpartition("/")[0], f"A plate of {wells} wells, with fields of {field} and a label"
        start = time.perf_counter()
        browser.open(f"{index}/")
        report = _seconds_until(browser, start, "document.querySelector('.layers img')?.complete")
        yield [f"{what}: its report", *untargeted(f"{report:.1f} s")]
        first = _opening(browser, f"{index}/viewer/viewer.html#store=plate.zarr&image=A/2/0")
        yield ["The first field in the viewer", *at_most(2, " s").judge(first)]
        further = [_choosing(browser, "#next") for _ in range(bench.scale(20, 1))]
        yield ["Each next field", *at_most(2, " s").judge(statistics.median(further))]
        yield ["Peak memory of the server", *_peak(pid)]


def _plane(bench: Bench, browser: Browser) -> Iterator[list[str]]:
    side = bench.scale(40_000, 2048)
    image = Tiled((side, side), (1024, 1024)).write(bench.folder / "plane.zarr")
    with serving([*ZARRTRAIL, "serve", image]) as (url, pid):
        first = _opening(browser, f"{url.rpartition('/')[0]}/viewer/viewer.html")
        yield [
            f"One plane of {side:,} pixels square without a pyramid: its centre",
            *at_most(2, " s").judge(first),
        ]
        yield ["All of it", *untargeted(f"{_choosing(browser, '#whole'):.1f} s")]
        yield ["Peak memory of the server", *_peak(pid)]


def viewer(bench: Bench) -> str:
    """The viewer"""
    program = shutil.which("chromium")
    if not program:
        raise BenchmarkError("it needs chromium")
    browser = Browser(program, bench.folder / "chromium")
    try:
        rows = [*_plate(bench, browser), *_plane(bench, browser)]
    finally:
        browser.close()
    note = "Chromium runs on the same two cores. A picture counts when all its tiles are drawn."
    return table(["Work", "Figure", "Target", "Verdict"], rows, note)
