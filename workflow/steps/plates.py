"""What the demo's steps share. They use zarr and ome-zarr, and know nothing of zarrtrail."""

import shutil

import zarr

PIXEL_SIZE = 0.5
LEVELS = 2


def pyramid(pixels):
    return [pixels[..., :: 2**level, :: 2**level] for level in range(LEVELS)]


def scales(dimensions):
    sizes = (PIXEL_SIZE * 2**level for level in range(LEVELS))
    return [[{"type": "scale", "scale": [1.0] * (dimensions - 2) + [size, size]}] for size in sizes]


def fields_of_well(well):
    return [(image["path"], well[image["path"]]) for image in well.attrs["well"]["images"]]


def fields(path, mode="r"):
    """Each field of a plate, with its path."""
    plate = zarr.open_group(path, mode=mode)
    for well in plate.attrs["plate"]["wells"]:
        for name, field in fields_of_well(plate[well["path"]]):
            yield f"{well['path']}/{name}", field


def fields_of_copy(source, target):
    """The habit that zarrtrail is for: copy the whole plate, then change the copy."""
    shutil.copytree(source, target)
    return (field for _, field in fields(target, "r+"))


def levels(image):
    return [image[dataset["path"]] for dataset in image.attrs["multiscales"][0]["datasets"]]


def add_label(field, name, label):
    # ome-zarr takes seconds to import, so only the steps that write with it do.
    from ome_zarr.format import FormatV04
    from ome_zarr.writer import write_multiscale_labels

    write_multiscale_labels(
        pyramid(label.astype("uint32")),
        field,
        name,
        fmt=FormatV04(),
        axes="yx",
        coordinate_transformations=scales(2),
    )
