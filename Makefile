PYTHON ?= python3
VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)

.PHONY: demo test lint tools bench clean

demo: .venv/.demo
	snakemake --snakefile workflow/Snakefile --directory demo --cores 2
	@echo; sed "s|Report: |&$(CURDIR)/demo/|" demo/results/zarrtrail/report.log

test: .venv/.dev
	python -m compileall -q src
	pytest -n 3 --dist loadgroup

lint: .venv/.dev
	ruff check .
	ruff format --check .
	mypy
	lint-imports

# The outside programs that some tests run. Without them, those tests are skipped.
tools: .venv/.dev
	set -e; for script in .ci/tools/*.sh; do bash $$script; done

bench: .venv/.dev
	bash .ci/tools/biomero.sh
	python benchmarks/run.py $(ARGS)

clean:
	rm -rf .venv .tools demo

.venv/bin/uv:
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet uv

.venv/.demo .venv/.dev: .venv/.%: pyproject.toml | .venv/bin/uv
	.venv/bin/uv pip install --quiet --compile-bytecode --python .venv --editable '.[$*]'
	touch $@
