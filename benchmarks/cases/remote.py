"""Checking a store on a distant web server that lists no folders."""

import subprocess
import sys

import numpy as np
import zarr

import zarrtrail
from harness import ZARRTRAIL, Bench, Work, require, script
from tables import at_most, seconds, table

_DELAY = 0.03
_SIDE = 128
_READ = "import sys, zarr; print(zarr.open_array(sys.argv[1], mode='r')[...].sum())"


def remote(bench: Bench) -> str:
    """A remote store"""
    rows, columns = bench.scale((40, 50), (2, 2))
    values = np.random.default_rng(0).integers(1, 4096, (rows * _SIDE, columns * _SIDE), np.uint16)
    root = zarr.open_group(bench.folder / "a.zarr", mode="w", zarr_format=2)
    root.create_array("0", data=values, chunks=(_SIDE, _SIDE))
    axes = [{"name": name, "type": "space"} for name in "yx"]
    root.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": [{"path": "0"}]}]
    zarrtrail.record(bench.folder / "a.zarr", "convert", "1")

    command = list(map(str, (*script("slow_server"), bench.folder, _DELAY)))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = f"http://127.0.0.1:{server.stdout.readline().strip()}/a.zarr"
            ours, theirs = bench.time(
                Work([*ZARRTRAIL, "verify", url, "--deep"]), Work([sys.executable, "-c", _READ, f"{url}/0"])
            )
        finally:
            server.terminate()
    require(": ok" in ours.output and int(theirs.output) == values.sum(), "both have read the store")
    row = [f"{rows * columns:,} chunks", seconds(ours.seconds), seconds(theirs.seconds)]
    return table(
        ["Store", "`verify --deep`", "zarr-python reads it", "Ratio", "Target", "Verdict"],
        [[*row, *at_most(1.25).judge(ours.seconds / theirs.seconds)]],
        f"Each request waits {_DELAY * 1000:.0f} ms. A chunk has {_SIDE} by {_SIDE} pixels.",
    )
