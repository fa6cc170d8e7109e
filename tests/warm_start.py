"""What every start of Snakemake or zarrtrail would do, done once in the process that runs are forked from."""

import gc
import importlib
import pkgutil
from functools import cache

from PIL import Image
from snakemake import cli

import zarrtrail.cli
from zarrtrail.models.base import Model
from zarrtrail.reports.page import templates
from zarrtrail.snakemake.settings import Settings


def _build(model):
    model.model_rebuild()
    for subclass in model.__subclasses__():
        _build(subclass)


for name in (
    "smart_open",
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

Image.preinit()
_build(Model)
_build(Settings)
for name in templates().list_templates(extensions=["j2"]):
    templates().get_template(name)
cli.get_argument_parser = cache(cli.get_argument_parser)  # most of the time of a small run
cli.get_argument_parser()
gc.freeze()  # so that no run scans, and thereby copies, all of this

PROGRAMS = {"snakemake": cli.main, "zarrtrail": zarrtrail.cli.main}
