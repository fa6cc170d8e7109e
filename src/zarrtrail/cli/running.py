"""The command that runs a step."""

import sys
from typing import Any

import click

import zarrtrail
from zarrtrail.cli import options, step_options
from zarrtrail.cli.output import print_json, print_summary


@click.command(context_settings={"allow_interspersed_args": False})
@step_options.step(software_required=False)
@step_options.params_file
@click.option(
    "--output",
    "outputs",
    multiple=True,
    required=True,
    type=options.PATH,
    metavar="PATH",
    help="A store, file or folder that the command writes. If it is an --input too, it is changed in place. "
    "Repeats.",
)
@options.normalizing
@options.mode(None, "full, or shallow with --contract, --image or --task-id")
@options.threads
@options.as_json
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
def run(as_json: bool, **settings: Any) -> None:
    """Snapshot the inputs, run a command, record it, and normalize its outputs.

    A shallow input is restored privately for the command. A failed command's status is passed on, and nothing
    is recorded.

    \b
    Example:
      zarrtrail run --input raw.zarr --output nuclei.zarr --software cellpose --software-version 4.0.1 \\
          -- python segment.py raw.zarr nuclei.zarr
    """
    result = zarrtrail.run(**settings)
    if result.summary:
        if as_json:
            print_json(result.summary.to_dict())
        # An output that is no store has its history in the logbook, and no form to tell of.
        stores = tuple(found for found in result.summary.artifacts if found.result != "skipped")
        print_summary(result.summary.model_copy(update={"artifacts": stores}), err=True)
    sys.exit(result.status)


COMMANDS = [run]
