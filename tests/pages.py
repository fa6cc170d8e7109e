"""Reading a report's page without a browser, and small runs to write pages about."""

import base64
import html
import io
import re
from pathlib import Path

import numpy as np
from PIL import Image

import zarrtrail
from stores import add_label, array, copy_of, is_shallow, normalized, write_plate


def page_text(page, part=None):
    """The words of a page, or of its section or headline figure with this id, with white space collapsed."""
    text = re.sub(r"<(script|style)\b.*?</\1>", "", Path(page).read_text(), flags=re.DOTALL)
    if part:
        found = re.search(rf'<(section|div)\b[^>]* id="{part}"[^>]*>(.*?)</\1>', text, re.DOTALL)
        text = found[2] if found else ""
    text = re.sub(r"</?(b|code|button|span)\b[^>]*>", "", text)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", text)).split())


def decoded(uri, mode="RGB"):
    """The pixels of a picture in the page."""
    picture = Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))
    return np.asarray(picture.convert(mode)).astype(int)


def show(browser, paths, folder):
    summary = zarrtrail.report(paths, folder / "report.html")
    browser.open(folder / "report.html")
    return summary


def step(name, source, target, change, keeping=None, **recorded):
    """Copy a store, change the copy, record that, and normalize it."""
    if is_shallow(source):
        zarrtrail.restore(source, target)
    else:
        copy_of(source, target)
    change(target)
    zarrtrail.record(target, f"{name}-tool", "1.2", name=name, inputs=source, **recorded)
    normalized(target, source, **(keeping or {}))
    return target


def brighten(plate):
    array(plate / "B/2/1/0", "r+")[0, 0, 0] = 5000


def three_steps(folder, *, pinned=False):
    """One step changes the field B/2/1, and two add a label to A/1/0. Returns the results folder."""
    raw, results = write_plate(folder / "raw.zarr", shape=(2, 160, 200)), folder / "results"
    corrected = step("correct", raw, results / "work" / "corrected.zarr", brighten)
    keeping = {} if pinned else {"stable": corrected}
    nuclei = step(
        "segment",
        corrected,
        results / "nuclei.zarr",
        lambda plate: add_label(plate / "A/1/0"),
        keeping,
        parameters={"sigma": 2},
    )
    step(
        "expand",
        nuclei,
        results / "cells.zarr",
        lambda plate: add_label(plate / "A/1/0", "cells", seed=7, shape=(160, 200)),
        keeping,
        parameters={"distance": 6},
        environment="docker://example.org/cells:3",
        started="2026-01-02T10:00:00.123+01:00",
        ended="2026-01-02T10:01:30.123+01:00",
        extra={"zarrtrail:slurm_job_id": "4711", "zarrtrail:command": ["expand", "two words"]},
    )
    return results
