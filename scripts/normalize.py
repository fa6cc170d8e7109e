"""The rule `normalize`. Its output is what `zarrtrail normalize --json` prints."""

import logging
from pathlib import Path

from explicit_job import logger, running

from zarrtrail.commands.normalize import normalize_with
from zarrtrail.files.documents import write_model
from zarrtrail.files.names import DEFAULT_POOL
from zarrtrail.files.paths import real
from zarrtrail.forms.options import Options, Request
from zarrtrail.models.errors import RefusedError
from zarrtrail.pool.keeping import keeping_for

with running(globals()["snakemake"]) as job:
    params = job.params("mode", "contract", "image", "task_id", "embed_iscc", "stable", "volatile", "pool")
    store, snapshot, output = job.store_to_change(), job.input("snapshot"), job.output()
    pool = params.pop("pool", Path("results", DEFAULT_POOL))
    keeping = keeping_for(
        real(store), pool, params.pop("stable", ()), params.pop("volatile", ()), results_stay=True
    )
    request = Request(params.pop("mode", "shallow"), keeping)
    options = Options(embed_iscc=params.pop("embed_iscc", False))
    summary = normalize_with(request, options, store, snapshot, job.threads, **params)
    for outcome in summary.artifacts:
        level = logging.WARNING if outcome.attention else logging.INFO
        logger.log(level, "%s: %s: %s", outcome.path, outcome.result, outcome.reason)
    if any(outcome.failed for outcome in summary.artifacts):
        raise RefusedError(f"{store} could not be normalized; the next run tries again")
    write_model(output, summary)
