"""The `zarrtrail` command. Each command imports its operation when it runs, so that `--help` is quick."""

import atexit
import gc
import logging
import sys
from typing import Any

import click

from zarrtrail._version import __version__
from zarrtrail.cli import checking, housekeeping, inspecting, pipeline, reporting, running, steps
from zarrtrail.cli.progress import showing_progress
from zarrtrail.files import collector
from zarrtrail.models.errors import DataError, InputError, ZarrtrailError, describe


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with showing_progress():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (ZarrtrailError, OSError) as error:
            click.echo(f"zarrtrail: {describe(error)}", err=True)
            ctx.exit(
                2 if isinstance(error, InputError | DataError | FileNotFoundError | NotADirectoryError) else 1
            )


@click.group(
    cls=_Commands,
    commands=[
        *pipeline.COMMANDS,
        *running.COMMANDS,
        *steps.COMMANDS,
        *checking.COMMANDS,
        *inspecting.COMMANDS,
        *reporting.COMMANDS,
        *housekeeping.COMMANDS,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="zarrtrail")
def cli() -> None:
    """Store the pixels of an OME-Zarr pipeline once, and record how every result was made.

    \b
    Exit status: 0 done (also when a store is kept full); 1 a check failed or an
    unsafe action was refused; 2 wrong usage or input.

    \b
    Example:
      zarrtrail run --input raw.zarr --output nuclei.zarr -- python segment.py raw.zarr nuclei.zarr
    """


def main() -> None:
    gc.set_threshold(collector.SELDOM)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("zarrtrail: %(message)s"))
    logger = logging.getLogger("zarrtrail")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    atexit.register(gc.freeze)  # spares the last scan, at exit
    cli(prog_name="zarrtrail")
