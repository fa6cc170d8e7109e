#!/usr/bin/env bash
# The oldest supported Snakemake, beside this checkout of zarrtrail.
set -euo pipefail
cd "$(dirname "$0")/../.."
.venv/bin/uv venv --quiet --allow-existing --python .venv/bin/python .tools/snakemake8
.venv/bin/uv pip install --quiet --compile-bytecode --python .tools/snakemake8 --editable . snakemake==8.30.0
