"""What the demo's steps share. They use zarr and ome-zarr, and know nothing of zarrtrail."""

import shutil

import zarr
from ome_zarr.format import FormatV04
from ome_zarr.writer import write_multiscale_labels

FORMAT = FormatV04()
PIXEL_SIZE = 0.5
LEVELS = 2


def pyramid(pixels):
    return [pixels[..., :: 2**level, :: 2**level] for level in range(LEVELS)]


def scales(dimensions):
    sizes = (PIXEL_SIZE * 2**level for level in range(LEVELS))
    return [[{"type": "scale", "scale": [1.0] * (dimensions - 2) + [size, size]}] for size in sizes]


def fields(path, mode="r"):
    """Each field of a plate, with its path."""
    plate = zarr.open_group(path, mode=mode)
    for well in plate.attrs["plate"]["wells"]:
        for image in plate[well["path"]].attrs["well"]["images"]:
            name = f"{well['path']}/{image['path']}"
            yield name, plate[name]


def fields_of_copy(source, target):
    """The habit that zarrtrail is for: copy the whole plate, then change the copy."""
    shutil.copytree(source, target)
    return (field for _, field in fields(target, "r+"))


def levels(image):
    return [image[dataset["path"]] for dataset in image.attrs["multiscales"][0]["datasets"]]


def add_label(field, name, label):
    write_multiscale_labels(
        pyramid(label.astype("uint32")),
        field,
        name,
        fmt=FORMAT,
        axes="yx",
        coordinate_transformations=scales(2),
    )
