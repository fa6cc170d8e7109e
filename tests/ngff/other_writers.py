"""Run in the environment of ngio and iohub: writes one store of each into a folder."""

import sys
from pathlib import Path

import ngio
import numpy as np
from iohub import open_ome_zarr

folder = Path(sys.argv[1])
values = np.random.default_rng(0).integers(0, 100, (1, 2, 3, 16, 20), "uint16")

container = ngio.create_ome_zarr_from_array(
    folder / "ngio/raw.zarr", values[0], 0.5, axes_names=list("czyx"), levels=2
)
container.derive_label("nuclei")
container.add_table("regions", container.build_image_roi_table())

with open_ome_zarr(folder / "iohub/raw.zarr", layout="hcs", mode="w", channel_names=["a", "b"]) as plate:
    plate.create_position("A", "1", "fov0").create_image("0", values)
