"""The commands that write a store's history, and show it."""

from pathlib import Path
from typing import Any

import click

import zarrtrail
from zarrtrail.cli import options, step_options
from zarrtrail.cli.output import print_json, say, tell
from zarrtrail.cli.timeline import timeline


@click.command()
@click.argument("store", type=options.PATH)
@step_options.step(software_required=True)
@click.option("--started", metavar="TIME", help="ISO 8601, with a time zone.")
@click.option("--ended", metavar="TIME", help="ISO 8601, with a time zone.")
@options.threads
def record(store: Path, **settings: Any) -> None:
    """Append a step to the history of a store, or of a group or array in one.

    With --input, the store inherits the history of its inputs, and each image or label that differs from
    them gets the step too.

    \b
    Example:
      zarrtrail record nuclei.zarr --software cellpose --software-version 4.0.1 \\
          --input raw.zarr --param diameter=30
    """
    if written := zarrtrail.record(store, **settings):
        tell(f"recorded the step on {len(written)} node(s) of {store}")


@click.command()
@click.argument("store", type=options.PATH)
@options.as_json
@click.option("--methods", is_flag=True, help="Print a paragraph for a paper's methods section.")
def log(store: Path, as_json: bool, methods: bool) -> None:
    """Show the history of a store, or of a group or array in one, oldest step first.

    Long lists and values are cut short; --json prints the steps as they are stored.

    \b
    Example:
      zarrtrail log nuclei.zarr/labels/nuclei
      zarrtrail log nuclei.zarr --methods
    """
    if methods and as_json:
        raise click.UsageError("give --json or --methods, not both")
    if methods:
        say(zarrtrail.log(store, methods=True))
        return
    steps = zarrtrail.log(store)
    if as_json:
        print_json(steps)
        return
    for line in timeline(steps):
        say(line)
    if not steps:
        tell(f"{store} has no history. A node that no step changed has none, so try the root of its store")


COMMANDS = [record, log]
