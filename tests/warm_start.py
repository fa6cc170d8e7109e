"""The imports of Snakemake and zarrtrail, done once in the process that the tests' runs are forked from."""

import importlib
import pkgutil
from functools import cache

from snakemake import cli

import zarrtrail.cli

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

cli.get_argument_parser = cache(cli.get_argument_parser)  # most of the time of a small run
cli.get_argument_parser()

PROGRAMS = {"snakemake": cli.main, "zarrtrail": zarrtrail.cli.main}
