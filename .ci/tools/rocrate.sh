#!/usr/bin/env bash
# The validator that judges the RO-Crate of an export. It brings a SHACL engine, so it lives apart.
set -euo pipefail
cd "$(dirname "$0")/../.."
.venv/bin/uv venv --quiet --allow-existing --python .venv/bin/python .tools/rocrate
.venv/bin/uv pip install --quiet --python .tools/rocrate "roc-validator>=0.13,<0.14"
