"""The commands that write a store's history, show it, and publish it."""

from pathlib import Path
from typing import Any

import click

import zarrtrail
from zarrtrail.cli import options, step_options
from zarrtrail.cli.output import print_json, say, tell


@click.command()
@click.argument("store", type=options.PATH)
@step_options.step(software_required=True)
@step_options.params_file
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
    written = zarrtrail.record(store, **settings)
    if written:
        tell(f"recorded the step on {len(written)} node(s) of {store}")


@click.command()
@click.argument("store", type=options.PATH)
@options.as_json
@click.option("--methods", is_flag=True, help="Print a paragraph for a paper's methods section.")
def log(store: Path, as_json: bool, methods: bool) -> None:
    """Show the history of a store, of a group in one, or of a plain result, oldest step first.

    Long lists and values are cut short; --json prints the steps as they are stored.

    \b
    Example:
      zarrtrail log nuclei.zarr/labels/nuclei
      zarrtrail log results/cells.csv
      zarrtrail log nuclei.zarr --methods
    """
    if methods and as_json:
        raise click.UsageError("give --json or --methods, not both")
    if methods:
        say(zarrtrail.log(store, methods=True))
        return
    from zarrtrail.cli.timeline import timeline  # which would slow down --help

    steps = zarrtrail.log(store)
    if as_json:
        print_json(steps)
        return
    for line in timeline(steps):
        say(line)
    if not steps:
        tell(f"{store} has no history. A node that no step changed has none, so try the root of its store")


@click.command()
@click.argument("store", type=options.PATH)
@click.option(
    "-o", "--output", required=True, type=options.PATH, metavar="DEST", help="A new folder, .ozx or .zip."
)
@click.option("--only", multiple=True, metavar="NODE", help="A well or image to take, such as A/1. Repeats.")
@click.option("--license", metavar="URL", help="The licence to state in the RO-Crate.")
@click.option("--author", "authors", multiple=True, metavar="NAME", help="A name or an ORCID URL. Repeats.")
@click.option(
    "--anonymous",
    is_flag=True,
    help="Leave out the names of inputs, commands, wildcards and all text parameters.",
)
@click.option("--with-image", is_flag=True, help="Put a mask under the image that it was made from.")
@options.source
@options.roots
@options.threads
def export(store: Path, output: Path, **settings: Any) -> None:
    """Write a self-contained copy of a store or a project, for a colleague or an archive.

    The copy is full, even if the store is shallow. It keeps the history without the paths of this machine,
    and holds an RO-Crate. An .ozx takes Zarr v3; use .zip for v2.

    Of a folder of results, it writes all of them, with the report, the code as it ran, and a README.

    \b
    Example:
      zarrtrail export results/nuclei.zarr -o nuclei.ozx --only A/1 \\
          --license https://creativecommons.org/licenses/by/4.0/
      zarrtrail export results -o deposit
    """
    from zarrtrail.commands.export import export

    tell(f"exported {store} to {export(store, output, **settings)}")


COMMANDS = [record, log, export]
