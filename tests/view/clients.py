"""Run in the environment of the outside readers: `clients.py FUNCTION ARGUMENT...` prints what they saw."""

import json
import os
import signal
import subprocess
import sys
import tempfile

import numpy as np


def over_http(*urls):
    import tensorstore
    import zarr
    from bioio import BioImage
    from ome_zarr.io import parse_url
    from ome_zarr.reader import Reader

    def read(url):
        group = zarr.open_group(url, mode="r")
        driver = {2: "zarr", 3: "zarr3"}[group.metadata.zarr_format]
        spec = {
            "driver": driver,
            "kvstore": f"{url}/0/",
            "context": {"http_request_retries": {"max_retries": 1}},
        }
        readers = {
            "zarr": lambda: group["0"][...],
            "zarr, one chunk": lambda: group["0"][1, :8, :10],
            "ome-zarr": lambda: next(Reader(parse_url(url))()).data[0],
            "bioio": lambda: BioImage(url).get_image_data("CYX"),
            "tensorstore": lambda: tensorstore.open(spec).result().read().result(),
        }
        return {"keys": sorted(group.keys())} | {name: attempt(reader) for name, reader in readers.items()}

    return [read(url) for url in urls]


def attempt(read):
    """The values, or the name of the error."""
    try:
        return np.asarray(read()).tolist()
    except Exception as error:
        return type(error).__name__


def in_napari(*paths):
    """For each path, the layers that each of the two plugins gives, or its error."""
    from napari.components import ViewerModel
    from napari.plugins import _initialize_plugins

    def layers(path, plugin):
        try:
            opened = ViewerModel().open(path, plugin=plugin)
            levels = ((layer, layer.data[0] if layer.multiscale else layer.data) for layer in opened)
            return [[type(layer).__name__, np.asarray(level).tolist()] for layer, level in levels]
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    _initialize_plugins()
    return [{plugin: layers(path, plugin) for plugin in ("zarrtrail", "napari-ome-zarr")} for path in paths]


def in_neuroglancer(url, chromium):
    """The number of green and of red pixels on the screen, where the image is green and its label red."""
    import neuroglancer

    viewer = neuroglancer.Viewer()
    with viewer.txn() as state:
        shader = "void main() { emitRGB(vec3(0.0, float(getDataValue().value) / 200.0, 0.0)); }"
        state.layers["image"] = neuroglancer.ImageLayer(source=f"zarr://{url}", shader=shader, opacity=1)
        state.layers["label"] = neuroglancer.SegmentationLayer(
            source=f"zarr://{url}/labels/nuclei", segment_colors={1: "#ff0000"}, selected_alpha=1
        )
        state.layout, state.show_axis_lines, state.show_scale_bar = "xy", False, False
        state.show_default_annotations = False
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = [
            *("--headless", "--no-first-run", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"),
            *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
            *(
                "--disable-quic",
                "--no-proxy-server",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ),
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
        ]
        command = [chromium, *flags, f"--user-data-dir={profile}", viewer.get_viewer_url()]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as browser:
            try:
                signal.signal(signal.SIGALRM, signal.default_int_handler)
                signal.alarm(200)
                screen = viewer.screenshot(size=[128, 128]).screenshot.image_pixels[..., :3]
            finally:
                browser.terminate()
    return [int((screen == colour).all(-1).sum()) for colour in ([0, 255, 0], [255, 0, 0])]


def in_plate_readers(*paths):
    """The fields of each plate as iohub and ngio read it, or their errors."""
    import ngio
    from iohub import open_ome_zarr

    readers = {
        "iohub": lambda path: [field["0"][:] for _, field in open_ome_zarr(path, mode="r").positions()],
        "ngio": lambda path: [
            field.get_image().get_as_numpy()
            for field in ngio.open_ome_zarr_plate(path, mode="r").get_images().values()
        ],
    }
    return [{name: attempt(lambda r=read, p=path: r(p)) for name, read in readers.items()} for path in paths]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
