"""The rule `restore`."""

from explicit_job import logger, running

import zarrtrail

with running(globals()["snakemake"]) as job:
    store = job.input("store")
    copy = zarrtrail.restore(store, job.output(), threads=job.threads, **job.params("source"))
    logger.info("%s is a full copy of %s", copy, store)
