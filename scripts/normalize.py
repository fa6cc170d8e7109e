"""The rule `normalize`. Its output is what `zarrtrail normalize --json` prints."""

import logging
from pathlib import Path

from explicit_job import logger, made_by_snakemake, running

import zarrtrail
from zarrtrail.biomero.inputs import read_snapshot_file
from zarrtrail.store.arguments import as_paths
from zarrtrail.store.documents import write_model
from zarrtrail.store.names import DEFAULT_POOL

with running(snakemake) as job:  # noqa: F821
    options = job.params("contract", "image", "task_id", "embed_iscc", "volatile", "pool")
    store, snapshot, output = job.store_to_change(), job.input("snapshot"), job.output()
    sources = (
        Path(path) for read in read_snapshot_file(snapshot, {}).stores for path in (read.path, *read.sources)
    )
    produced = [source for source in sources if source.is_dir() and made_by_snakemake(source)]
    options["volatile"] = [*produced, *as_paths(options.get("volatile", ()))]
    options.setdefault("pool", Path("results", DEFAULT_POOL))
    summary = zarrtrail.normalize(store, snapshot, threads=job.threads, **options)
    for outcome in summary.artifacts:
        level = logging.WARNING if outcome.attention else logging.INFO
        logger.log(level, "%s: %s: %s", outcome.path, outcome.result, outcome.reason)
    if any(outcome.failed for outcome in summary.artifacts):
        raise zarrtrail.RefusedError(f"{store} could not be normalized; the next run tries again")
    write_model(output, summary)
