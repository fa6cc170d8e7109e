"""`zarrtrail.MODULE`: six rules for `use rule … with:`. See docs/explicit-rules.md.

Each use names its inputs. An input that a rule does not know, such as `after`, only makes it wait.
Params have their defaults in the scripts, because Snakemake 8 replaces all of a rule's params at once.
"""

import shutil

import snakemake
from snakemake.utils import min_version

min_version("8.30")

# Snakemake 8 gives a module no `config` unless the user passes one, yet `script:` needs it.
config = {}

# Snakemake 8 hangs when a job that names an environment fails on a machine without conda.
WOULD_HANG = snakemake.__version__.startswith("8.") and not shutil.which("conda")
ENVIRONMENT = None if WOULD_HANG else "../envs/zarrtrail.yaml"


rule snapshot:
    """Note the pixel identities of `input.stores`."""
    output:
        "results/zarrtrail/{name}.snapshot.json",
    log:
        "logs/zarrtrail/{name}.snapshot.log",
    threads: 4
    resources:
        mem_mb=4000,
        runtime=120,
    conda:
        ENVIRONMENT
    script:
        "../scripts/snapshot.py"


rule record:
    """Append the step that made `input.store` from `input.sources` to that store's history."""
    output:
        "results/zarrtrail/{name}.recorded.json",
    log:
        "logs/zarrtrail/{name}.record.log",
    threads: 4
    resources:
        mem_mb=4000,
        runtime=120,
    conda:
        ENVIRONMENT
    script:
        "../scripts/record.py"


rule normalize:
    """Drop the pixels of `input.store` that are proven equal to those in `input.snapshot`."""
    output:
        "results/zarrtrail/{name}.normalized.json",
    log:
        "logs/zarrtrail/{name}.normalize.log",
    threads: 4
    resources:
        mem_mb=4000,
        runtime=120,
    conda:
        ENVIRONMENT
    script:
        "../scripts/normalize.py"


rule restore:
    """Make a full copy of `input.store`, for a step that reads its pixels."""
    output:
        temp(directory("restored/{name}.zarr")),
    log:
        "logs/zarrtrail/{name}.restore.log",
    threads: 4
    resources:
        mem_mb=4000,
        runtime=120,
    conda:
        ENVIRONMENT
    script:
        "../scripts/restore.py"


rule verify:
    """Fail unless each of `input.stores` can be restored."""
    output:
        "results/zarrtrail/{name}.verified.json",
    log:
        "logs/zarrtrail/{name}.verify.log",
    threads: 4
    resources:
        mem_mb=4000,
        runtime=120,
    conda:
        ENVIRONMENT
    script:
        "../scripts/verify.py"


rule report:
    """Write the page, the summary and BIOMERO's batch report for `input.stores`."""
    output:
        page=report(
            "results/zarrtrail/report.html",
            category="zarrtrail",
            labels={"report": "Pixels and provenance"},
        ),
        summary="results/zarrtrail/summary.json",
        batch="results/.biomero-shallow-batch.json",
    log:
        "logs/zarrtrail/report.log",
    threads: 2
    resources:
        mem_mb=4000,
        runtime=60,
    conda:
        ENVIRONMENT
    script:
        "../scripts/report.py"
