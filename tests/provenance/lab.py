"""A small analysis, recorded with `zarrtrail.step`: a raw image, a smoothed one, a label, and two tables."""

from pathlib import Path

import zarrtrail
from stores import add_label, array, copy_of, group, pixels, write_array, write_image


def names(path):
    return [step["name"] for step in zarrtrail.log(path) if step["software"]["name"] != "zarrtrail"]


def add_table(image, name="areas", seed=0):
    table = Path(image, "tables", name)
    group(table.parent, "a", zarr_format=2)
    group(table, "a", zarr_format=2)
    write_array(table / "X", pixels((4, 4), seed=seed))
    return table


def analyse(folder, sample="a", *, sigma=1, version="1.2.0", seed=0):
    """Returns the results folder."""
    raw, results = folder / "raw" / f"{sample}.zarr", folder / "results"
    smooth, cells, mean = (results / f"{sample}{ending}" for ending in (".zarr", ".csv", "-mean.txt"))
    write_image(raw, pixels(seed=seed))
    software = {"software": "smoother", "software_version": version}
    with zarrtrail.step("smooth", inputs=raw, outputs=smooth, parameters={"sigma": sigma}, **software):
        array(copy_of(raw, smooth) / "0", "r+")[0, 0, 0] = 1000 + sigma
    with zarrtrail.step("segment", inputs=smooth, outputs=smooth):
        add_label(smooth)
    with zarrtrail.step("measure", inputs=smooth, outputs=cells):
        cells.write_text(f"sum\n{array(smooth / '0')[...].sum()}\n")
    with zarrtrail.step("count", inputs=cells, outputs=mean):
        mean.write_text(f"{sample}: {len(cells.read_text().splitlines())} rows")
    return results
