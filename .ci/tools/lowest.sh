#!/usr/bin/env bash
# .tools/lowest: the oldest release of each direct dependency that pyproject.toml allows.
set -euo pipefail
cd "$(dirname "$0")/../.."
.venv/bin/uv venv --quiet --allow-existing --python .venv/bin/python .tools/lowest
.venv/bin/uv pip compile --quiet --python .tools/lowest --resolution lowest-direct --no-deps pyproject.toml \
  >.tools/lowest/bounds.txt
.venv/bin/uv pip install --quiet --compile-bytecode --python .tools/lowest --constraint .tools/lowest/bounds.txt \
  --editable '.[ome-zarr,ome-tiff]' --requirement .ci/core-tests.txt
