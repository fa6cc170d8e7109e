"""The rule `report`."""

from explicit_job import logger, running

import zarrtrail
from zarrtrail.models.sizes import format_size

with running(globals()["snakemake"]) as job:
    outputs = job.outputs()
    if "page" not in outputs or outputs.keys() - {"page", "summary", "batch"}:
        raise zarrtrail.InputError(
            "the rule needs an output named `page`, and may have `summary` and `batch`"
        )
    page = outputs.pop("page")
    totals = zarrtrail.report(
        job.inputs("stores"), page, threads=job.threads, **outputs, **job.params("image")
    )
    logger.info("saved %s of %s", format_size(totals.bytes_saved), format_size(totals.bytes_before))
