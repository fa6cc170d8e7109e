"""Real readers and viewers get the right pixels through `serve` and the napari plugin, or fail loudly."""

import json
import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest

import zarrtrail
from stores import (
    PROJECT,
    add_label,
    array,
    copy_of,
    is_shallow,
    normalized,
    pixels,
    referring,
    tool,
    unavailable,
    write_image,
    write_plate,
)

pytestmark = pytest.mark.slow

LABEL = pixels((16, 20), "uint32", 100)


@pytest.fixture
def client(tmp_path):
    """Call a function of clients.py. napari finds this checkout's plugin as if it were installed."""
    plugins = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["entry-points"]
    (info := tmp_path / "site/zarrtrail-0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: zarrtrail\nVersion: 0\n")
    manifest = plugins["napari.manifest"]["zarrtrail"]
    (info / "entry_points.txt").write_text(f"[napari.manifest]\nzarrtrail = {manifest}\n")
    path = os.pathsep.join(map(str, (info.parent, PROJECT / "src")))
    env = os.environ | {"PYTHONPATH": path, "HOME": str(tmp_path), "no_proxy": "127.0.0.1"}

    def call(*arguments, where="viewers"):
        command = [tool(f"{where}/bin/python"), Path(__file__).with_name("clients.py"), *arguments]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=400)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return call


def made_shallow(raw, result=None, **options):
    result = result or copy_of(raw, raw.with_name("result.zarr"))
    referring(result, raw, **options)
    assert is_shallow(result)
    return result


def test_zarr_ome_zarr_bioio_and_tensorstore_read_over_http(tmp_path, client):
    sharded = {"zarr_format": 3, "chunks": (1, 8, 10), "shards": (2, 16, 20)}
    raws = [write_image(tmp_path / f"{n}/raw.zarr", **how) for n, how in enumerate(({}, sharded, {}, {}))]
    rechunked = write_image(tmp_path / "2/result.zarr", **sharded)
    stores = [made_shallow(raw, rechunked if raw is raws[2] else None) for raw in raws]
    shutil.rmtree(raws[3])
    with zarrtrail.serve(stores) as server:
        *intact, lost = client("over_http", *server.urls)
    equal = dict.fromkeys(("zarr", "ome-zarr", "bioio", "tensorstore"), pixels().tolist())
    assert intact == [equal | {"keys": ["0", "1"], "zarr, one chunk": pixels()[1, :8, :10].tolist()}] * 3
    assert all(isinstance(lost[reader], str) for reader in equal)


def test_neuroglancer_draws_the_image_and_its_labels(tmp_path, client):
    chromium = shutil.which("chromium") or unavailable("chromium is not installed")
    raw = write_image(tmp_path / "raw.zarr", np.full((32, 32, 32), 200, "uint16"), axes="zyx", levels=1)
    result = copy_of(raw, tmp_path / "result.zarr")
    mask = array(add_label(result, shape=(32, 32, 32), axes="zyx", levels=1) / "0", "r+")
    mask[...], mask[:, :8] = 0, 1
    with zarrtrail.serve(made_shallow(raw, result)) as server:
        green, red = client("in_neuroglancer", server.urls[0], chromium)
    assert red > 100 and 2.5 * red < green < 4 * red


def partly_shallow(folder, **options):
    """A plate in which one field has changed, and so stays."""
    raw = write_plate(folder / "raw.zarr", ["A/1", "A/2"], 1, **options)
    changed = array(copy_of(raw, folder / "result.zarr") / "A/1/0/0", "r+")
    changed[...] = changed[...] + 1
    return raw, made_shallow(raw, folder / "result.zarr", mode="smallest")


def test_napari_opens_shallow_stores_and_leaves_full_ones(tmp_path, client):
    raw = write_image(tmp_path / "image/raw.zarr", zarr_format=3)
    add_label(labelled := copy_of(raw, tmp_path / "image/labelled.zarr"))
    plate = write_plate(tmp_path / "plate/raw.zarr", ["A/1", "A/2"], 1)
    for well in ("A/1", "A/2"):
        add_label(plate / well / "0")
    lost = made_shallow(write_plate(tmp_path / "lost/raw.zarr", ["A/1"], 1))
    shutil.rmtree(tmp_path / "lost/raw.zarr")
    image = made_shallow(raw, copy_of(labelled, tmp_path / "image/result.zarr"))
    partly = partly_shallow(tmp_path / "partly")[1]
    restored = zarrtrail.restore(partly, tmp_path / "restored.zarr")
    pairs = {image: labelled, image / "labels/nuclei": labelled, made_shallow(plate): plate, partly: restored}
    paths = list(dict.fromkeys([*pairs, *pairs.values(), lost]))
    seen = dict(zip(paths, client("in_napari", *paths), strict=True))
    for shallow, full in pairs.items():
        assert seen[shallow]["zarrtrail"] == seen[full]["napari-ome-zarr"]
        assert "refused" in seen[full]["zarrtrail"]
    assert all(isinstance(seen[store]["napari-ome-zarr"], str) for store in (image, partly))
    channels = [["Image", channel] for channel in pixels().tolist()]
    assert seen[image]["zarrtrail"] == [*channels, ["Labels", LABEL.tolist()]]
    assert [kind for kind, _ in seen[plate]["napari-ome-zarr"]] == ["Image", "Image", "Labels"]
    assert "is missing" in seen[lost]["zarrtrail"]


def test_a_wholly_or_partly_shallow_plate_fails_loudly_in_plate_readers(tmp_path, client):
    from ome_zarr.io import parse_url
    from ome_zarr.reader import Reader

    window = {"start": 0, "end": 99, "min": 0, "max": 99}
    omero = {"id": 0, "version": "0.4", "channels": [{"label": "DAPI", "color": "0000FF", "window": window}]}
    raw, partly = partly_shallow(tmp_path, shape=(shape := (1, 1, 1, 16, 20)), extra={"omero": omero})
    assert (partly / "A/1/0/0").exists() and not (partly / "A/2/0/0").exists()
    wholly = copy_of(raw, tmp_path / "wholly.zarr")
    assert normalized(wholly, raw).result == "normalized"
    full, *shallow = client("in_plate_readers", raw, partly, wholly, where="writers")
    assert full["iohub"] == full["ngio"] == [pixels(shape, seed=n).tolist() for n in (0, 1)]
    assert all(isinstance(error, str) for seen in shallow for error in seen.values()), shallow
    assert np.asarray(next(Reader(parse_url(raw))()).data[0]).any()
    with pytest.raises((LookupError, StopIteration)):
        np.asarray(next(Reader(parse_url(partly))()).data[0])
