"""The rule `normalize`. Its output is what `zarrtrail normalize --json` prints."""

import logging
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from explicit_job import logger, running

from zarrtrail.commands.normalize import normalize_with
from zarrtrail.forms.options import Options, source_policy
from zarrtrail.models.errors import RefusedError
from zarrtrail.steps.engines import durability
from zarrtrail.store.arguments import as_paths
from zarrtrail.store.documents import write_model
from zarrtrail.store.files import real
from zarrtrail.store.names import DEFAULT_POOL

with running(globals()["snakemake"]) as job:
    params = job.params("mode", "contract", "image", "task_id", "embed_iscc", "stable", "volatile", "pool")
    store, snapshot, output = job.store_to_change(), job.input("snapshot"), job.output()
    given = source_policy(
        params.pop("volatile", ()), params.pop("pool", Path("results", DEFAULT_POOL)), real(store)
    )
    known = partial(
        durability,
        stable=as_paths(params.pop("stable", ())),
        is_volatile=lambda source: given.durability(source) == "volatile",
    )
    policy = replace(given, durability=cache(known))
    options = Options(params.pop("mode", "shallow"), params.pop("embed_iscc", False), policy=policy)
    summary = normalize_with(options, store, snapshot, job.threads, **params)
    for outcome in summary.artifacts:
        level = logging.WARNING if outcome.attention else logging.INFO
        logger.log(level, "%s: %s: %s", outcome.path, outcome.result, outcome.reason)
    if any(outcome.failed for outcome in summary.artifacts):
        raise RefusedError(f"{store} could not be normalized; the next run tries again")
    write_model(output, summary)
