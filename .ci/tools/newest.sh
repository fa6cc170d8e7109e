#!/usr/bin/env bash
# .tools/newest: the newest Python that the dependencies have wheels for, with the newest zarr.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=3.14
home=$PWD/.tools/python$python

if [ ! -x "$home/bin/python" ]; then
  command -v micromamba >/dev/null || { echo "no micromamba, so Python $python is not installed" >&2; exit 0; }
  micromamba create --quiet --yes --prefix "$home" --override-channels --channel conda-forge "python=$python" >/dev/null
fi
.venv/bin/uv venv --quiet --allow-existing --python "$home/bin/python" .tools/newest
.venv/bin/uv pip install --quiet --compile-bytecode --python .tools/newest --upgrade --only-binary pydantic-core,scikit-image \
  --editable '.[ome-zarr,ome-tiff]' --requirement .ci/core-tests.txt
