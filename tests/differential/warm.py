"""The start-up work of Snakemake, done once in the process that its runs are forked from."""

import importlib
import pkgutil
from functools import cache

from snakemake import cli

import zarrtrail
from differential.engine import arguments

for name in (
    "snakemake.api",
    "snakemake.workflow",
    "snakemake.executors.local",
    "snakemake.profiles",
    "zarr",
):
    importlib.import_module(name)
for module in pkgutil.walk_packages(zarrtrail.__path__, "zarrtrail."):
    if module.name.startswith(("zarrtrail.commands.", "zarrtrail.snakemake.", "zarrtrail.reports.")):
        importlib.import_module(module.name)

# No checksums, not even of empty files. After a kill, Snakemake would skip a job whose flag was made again.
cli.parse_size_in_bytes = lambda _: -1
cli.parse_args = cache(cli.parse_args)  # most of the time of a small run
for cores in (1, 3):
    cli.parse_args(arguments(cores))
