#!/usr/bin/env bash
# More OME-Zarr writers, whose stores the tests take. They pin their own dependencies, so they live apart.
set -euo pipefail
cd "$(dirname "$0")/../.."
.venv/bin/uv venv --quiet --allow-existing --python .venv/bin/python .tools/writers
.venv/bin/uv pip install --quiet --python .tools/writers ngio==0.4.4 iohub==0.2.3.post1 "pandas<3"
