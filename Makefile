PYTHON ?= python3
VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)

SEEDS ?= 0:300
CORE_TESTS := tests/identities/test_identity.py tests/ngff/test_kinds_of_store.py tests/view/test_open.py \
  $(addprefix tests/forms/test_,day_after.py modes.py nothing_lost.py) tests/test_stored_formats.py

.PHONY: demo test test-slow test-versions differential lint tools bench clean

demo: .venv/.demo
	snakemake --snakefile workflow/Snakefile --directory demo --cores 2
	@echo; sed "s|Report: |&$(CURDIR)/demo/|" demo/results/zarrtrail/report.log

test: .venv/.dev
	python -m compileall -q src
	pytest -n 3 --dist loadgroup -m "not slow"

test-slow: .venv/.dev
	python -m compileall -q src
	pytest -n 4 --dist loadgroup -m slow

# The core tests on the oldest and on the newest dependencies, which `make tools` installs.
# ngff-zarr's own writer fails with NumPy 2.0 and warns with 2.5, and the oldest ome-zarr has another reader.
test-versions:
	set -e; for versions in lowest newest; do \
	  PATH=$(CURDIR)/.tools/$$versions/bin:$$PATH .tools/$$versions/bin/python -m pytest -n 2 --dist loadgroup -m "not slow" \
	    -k "not from_ngff_zarr and not ome_zarr_reads" $(CORE_TESTS); \
	done

# Random pipelines with and without the two lines. Each seed takes about ten seconds.
differential: .venv/.dev
	SEEDS=$(SEEDS) pytest -n 2 tests/differential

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
