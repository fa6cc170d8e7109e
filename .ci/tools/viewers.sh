#!/usr/bin/env bash
# The viewers and clients that the tests of `serve` and of the napari plugin use. napari needs no window.
set -euo pipefail
cd "$(dirname "$0")/../.."
.venv/bin/uv venv --quiet --allow-existing --python .venv/bin/python .tools/viewers
.venv/bin/uv pip install --quiet --python .tools/viewers \
  napari "napari-ome-zarr>=0.10" bioio bioio-ome-zarr tensorstore "neuroglancer>=2.41" aiohttp requests \
  --requirement pyproject.toml
