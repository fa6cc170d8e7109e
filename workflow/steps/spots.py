"""Spot detection in one well, which adds a label to the plate in place: spots.py WELL THRESHOLD"""

import sys

import zarr
from plates import fields_of_well, levels, pyramid
from scipy import ndimage

well, threshold = sys.argv[1:]
for _, field in fields_of_well(zarr.open_group(well, mode="r+")):
    stain = ndimage.gaussian_filter(levels(field)[0][1], 1.5)
    spots, _ = ndimage.label(stain > float(threshold), output="uint32")
    labels = field["labels"]
    like_nuclei = labels["nuclei"].attrs["multiscales"][0] | {"name": "spots"}
    described = {"multiscales": [like_nuclei], "image-label": {"version": "0.4"}}
    label = labels.create_group("spots", attributes=described, overwrite=True)
    for dataset, pixels in zip(like_nuclei["datasets"], pyramid(spots), strict=True):
        label.create_array(dataset["path"], data=pixels, chunk_key_encoding={"name": "v2", "separator": "/"})
    labels.attrs["labels"] = list(dict.fromkeys([*labels.attrs["labels"], "spots"]))
