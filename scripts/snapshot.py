"""The rule `snapshot`."""

from explicit_job import logger, running

import zarrtrail

with running(globals()["snakemake"]) as job:
    taken = zarrtrail.snapshot(job.inputs("stores"), job.output(), threads=job.threads, **job.params())
    for store in taken.stores:
        logger.info("%s: identified %d image(s) and label(s)", store.path, len(store.nodes))
