#!/usr/bin/env bash
# Apptainer, for the tests of rules that run in a container.
set -euo pipefail
cd "$(dirname "$0")/../.."
if [ ! -x .tools/apptainer/bin/apptainer ]; then
  command -v micromamba >/dev/null || { echo "no micromamba, so Apptainer is not installed" >&2; exit 0; }
  micromamba create --quiet --yes --prefix "$PWD/.tools/apptainer" --override-channels --channel conda-forge \
    apptainer >/dev/null
fi
