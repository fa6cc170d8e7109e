"""The commands that a pipeline calls."""

import sys
from pathlib import Path
from typing import Any

import click

import zarrtrail
from zarrtrail.cli import options
from zarrtrail.cli.output import print_json, print_summary, say, tell


@click.command()
@click.argument("stores", nargs=-1, required=True, type=options.PATH, metavar="STORE...")
@click.option(
    "-o", "--output", required=True, type=options.PATH, metavar="SNAPSHOT.json", help="The file to write."
)
@options.threads
def snapshot(stores: tuple[Path, ...], output: Path, threads: int | None) -> None:
    """Note the pixel identity of a step's inputs, before it runs.

    \b
    Example:
      zarrtrail snapshot raw.zarr -o snapshot.json
    """
    taken = zarrtrail.snapshot(stores, output, threads=threads)
    tell(f"wrote {sum(len(store.nodes) for store in taken.stores)} identities to {output}")


@click.command()
@click.argument("store", type=options.PATH)
@options.step(software_required=True)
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
@click.argument("path", type=options.PATH)
@click.option(
    "--snapshot",
    required=True,
    type=options.PATH,
    metavar="SNAPSHOT.json",
    help="From `snapshot`, or BIOMERO's canonical-input manifest.",
)
@click.option("--dry-run", is_flag=True, help="Decide and report, but change nothing.")
@options.normalizing
@options.roots
@click.option(
    "--trust-snapshot", is_flag=True, help="Take BIOMERO's word for sources that are not mounted here."
)
@options.threads
@options.as_json
def normalize(path: Path, as_json: bool, **settings: Any) -> None:
    """Drop the pixels that a step left unchanged, from a store or a folder of stores.

    \b
    Example:
      zarrtrail normalize nuclei.zarr --snapshot snapshot.json
    """
    summary = zarrtrail.normalize(path, **settings)
    if as_json:
        print_json(summary.to_dict())
    print_summary(summary, err=as_json)
    if failed := sum(artifact.failed for artifact in summary.artifacts):
        tell(f"{failed} store(s) could not be handled; remove the cause and run the same command again")
        sys.exit(1)


@click.command(context_settings={"allow_interspersed_args": False})
@options.step(software_required=False)
@click.option(
    "--output",
    "outputs",
    multiple=True,
    required=True,
    type=options.PATH,
    metavar="STORE",
    help="A store that the command writes. Repeats.",
)
@options.normalizing
@options.threads
@options.as_json
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
def run(as_json: bool, **settings: Any) -> None:
    """Snapshot the inputs, run a command, record it, and normalize its outputs.

    A shallow input is filled privately for the command. A failed command's status is passed on, and nothing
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
        print_summary(result.summary, err=True)
    sys.exit(result.status)


@click.command()
@click.argument("store", type=options.PATH)
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="DEST",
    help="Write a full copy here, and leave STORE as it is.",
)
@options.source
@options.roots
@options.threads
def restore(store: Path, **settings: Any) -> None:
    """Make a shallow store full again, exactly.

    \b
    Example:
      zarrtrail restore nuclei.zarr -o nuclei_full.zarr
    """
    say(str(zarrtrail.restore(store, **settings)))


COMMANDS = [snapshot, record, normalize, run, restore]
