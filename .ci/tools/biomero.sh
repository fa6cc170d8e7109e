#!/usr/bin/env bash
# BIOMERO's reference helper, one environment for each contract: .tools/biomero1 and .tools/biomero2.
set -euo pipefail
cd "$(dirname "$0")/../.."

install() {
  local home=.tools/$1
  shift
  # Written last, so that an interrupted or outdated install is done again.
  [ "$(cat "$home/installed" 2>/dev/null)" = "$*" ] && [ -x "$home/bin/python" ] && return
  rm -rf "$home"
  .venv/bin/uv venv --quiet --python .venv/bin/python "$home"
  .venv/bin/uv pip install --quiet --compile-bytecode --python "$home" "$@"
  echo "$*" >"$home/installed"
}

install biomero1 biomero-shallower==0.1.0b1 biomero-schema==0.2.1b1
install biomero2 'biomero-shallower[identity]==0.1.0b6' biomero-schema==0.3.0b2
