"""The rule `record`. Its output lists the nodes that got the step."""

import os

from explicit_job import logger, running

import zarrtrail
from zarrtrail.files.documents import serialize
from zarrtrail.files.durable import write_atomic

# The step ran in another job, so this job's ID would be a false record.
os.environ.pop("SLURM_JOB_ID", None)

with running(globals()["snakemake"]) as job:
    step = job.params(
        "name",
        "parameters",
        "category",
        "description",
        "environment",
        "extra",
        required=("software", "software_version"),
    )
    store, output = job.store_to_change(), job.output()
    nodes = zarrtrail.record(store, inputs=job.inputs("sources", required=False), threads=job.threads, **step)
    logger.info("%s: the step was added to %d node(s)", store, len(nodes))
    write_atomic(output, serialize({"store": str(store), "nodes": nodes}))
