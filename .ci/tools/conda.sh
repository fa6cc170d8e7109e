#!/usr/bin/env bash
# conda, for the test of rules that run in an environment of their own.
set -euo pipefail
cd "$(dirname "$0")/../.."
if [ ! -x .tools/conda/bin/conda ]; then
  command -v micromamba >/dev/null || { echo "no micromamba, so conda is not installed" >&2; exit 0; }
  micromamba create --quiet --yes --prefix "$PWD/.tools/conda" --override-channels --channel conda-forge conda >/dev/null
fi
