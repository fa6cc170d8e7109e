"""The floor: read, decode and hash level 0 of each node of a benchmark plate; then delete, if asked to.

Usage: floor.py snapshot|normalize PLATE. Prints each node's Data-Code and Instance-Code as JSON.
"""

import glob
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import iscc_lib
import numpy as np
from numcodecs import blosc


def codes(node: str) -> list[str]:
    with open(f"{node}/0/.zarray") as file:
        metadata = json.load(file)
    *channels, height, width = metadata["shape"]
    side, dtype = metadata["chunks"][-1], np.dtype(metadata["dtype"])
    hashers = iscc_lib.DataHasher(), iscc_lib.InstanceHasher()
    band = np.empty((side, width), dtype.newbyteorder(">"))
    for plane in [f"{node}/0/{c}" for c in range(channels[0])] if channels else [f"{node}/0"]:
        for y in range(0, height, side):
            for x in range(0, width, side):
                with open(f"{plane}/{y // side}/{x // side}", "rb", buffering=0) as file:
                    tile = np.frombuffer(blosc.decompress(file.read()), dtype).reshape(side, side)
                band[:, x : x + side] = tile[:, : width - x]
            rows = band[: height - y].tobytes()
            for hasher in hashers:
                hasher.update(rows)
    return [hasher.finalize(bits=256)["iscc"] for hasher in hashers]


def main(command: str, plate: str) -> None:
    os.chdir(plate)
    blosc.use_threads = False
    images = glob.glob("*/*/*")
    nodes = [*images, *(label for image in images for label in glob.glob(f"{image}/labels/*"))]
    with ThreadPoolExecutor(2) as pool:
        found = dict(zip(nodes, pool.map(codes, nodes), strict=True))
        if command == "normalize":
            list(pool.map(shutil.rmtree, glob.glob("*/*/*/[0-9]")))
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
