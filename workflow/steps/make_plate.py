"""Stands in for the microscope: a plate of four wells, from two micrographs that ship inside scikit-image.

`immunohistochemistry`: colonic glands, FHL2 in DAB with a haematoxylin counterstain. Acquired at the Center
for Microscopy and Molecular Imaging (CMMI); no known copyright restrictions.
`cell`: a quantitative phase image by Paul Müller, Mirjam Schürmann, Salvatore Girardo, Gheorghe Cojoc and
Jochen Guck, Optics Express 26(8), 10729 (2018); CC0.
"""

import os
import sys

import numpy as np
import zarr
from ome_zarr.format import FormatV04
from ome_zarr.writer import write_multiscale, write_plate_metadata, write_well_metadata
from plates import pyramid, scales
from skimage import color, data, exposure

FORMAT = FormatV04()
SIZE = 512
CHANNELS = [
    {
        "label": label,
        "color": colour,
        "active": True,
        "window": {"min": 0, "max": 65535, "start": 0, "end": end},
    }
    for label, colour, end in (("structure", "5078FF", 1300), ("stain", "00B040", 700))
]


def micrographs():
    """Two channels each: nuclei or cell body, then the stain or its absence."""
    stains = color.rgb2hed(data.immunohistochemistry())
    tissue = np.stack([exposure.rescale_intensity(stains[..., index], out_range=(0, 1)) for index in (0, 2)])
    cell = data.cell()[-SIZE:, -SIZE:] / 255
    single_cell = np.stack([cell, np.zeros_like(cell)])
    return {"A/1": tissue, "A/2": tissue[:, ::-1], "B/1": np.rot90(tissue, axes=(1, 2)), "B/2": single_cell}


def photograph(scene):
    """With the uneven background that the first step takes out again."""
    glow = np.linspace(100, 900, SIZE)
    return (scene * 3000 + glow).astype("uint16")


def main(path):
    partial = f"{path}.partial"
    plate, wells = zarr.open_group(partial, mode="w", zarr_format=2), micrographs()
    write_plate_metadata(plate, ["A", "B"], ["1", "2"], list(wells), fmt=FORMAT, name="demo")
    for name, scene in wells.items():
        well = plate.require_group(name)
        write_well_metadata(well, ["0"], fmt=FORMAT)
        write_multiscale(
            pyramid(photograph(scene)),
            well.require_group("0"),
            fmt=FORMAT,
            axes="cyx",
            coordinate_transformations=scales(3),
            storage_options={"chunks": (1, 256, 256)},
        )
        well["0"].attrs["omero"] = {"channels": CHANNELS}
    os.rename(partial, path)


if __name__ == "__main__":
    main(*sys.argv[1:])
