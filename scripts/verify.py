"""The rule `verify`. Its output is what `zarrtrail verify --json` prints."""

from explicit_job import logger, running

import zarrtrail
from zarrtrail.files.documents import write_model
from zarrtrail.models.outcome import Verification

with running(globals()["snakemake"]) as job:
    options, output = job.params("deep", "source"), job.output()
    checks = [zarrtrail.verify(path, threads=job.threads, **options) for path in job.inputs("stores")]
    verdicts = tuple(verdict for check in checks for verdict in check.stores)
    for verdict in verdicts:
        for note in verdict.notes:
            logger.info("%s: %s", verdict.path, note)
        for problem in verdict.problems:
            logger.error("%s: %s", verdict.path, problem)
    if failed := sum(not verdict.ok for verdict in verdicts):
        raise zarrtrail.RefusedError(f"{failed} of {len(verdicts)} store(s) failed the check")
    logger.info("%d store(s) passed the check", len(verdicts))
    write_model(output, Verification(ok=True, deep=checks[0].deep, stores=verdicts))
