# The include uses Snakemake's private API. This finds a release that breaks it before users do.
name: Newest Snakemake
on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  pipelines:
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: Latest release
            snakemake: snakemake
          - name: Main branch
            snakemake: snakemake @ git+https://github.com/snakemake/snakemake
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: make .venv/.dev
      # Installed apart from zarrtrail, so that its upper bound does not hold a new major release back.
      - run: .venv/bin/uv pip install --python .venv --upgrade-package snakemake "$SNAKEMAKE"
        env:
          SNAKEMAKE: ${{ matrix.snakemake }}
      - run: .venv/bin/snakemake --version
      - run: PATH="$PWD/.venv/bin:$PATH" pytest -n 3 --dist loadgroup tests/pipelines tests/explicit tests/differential
