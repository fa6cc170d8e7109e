"""The commands that a pipeline calls."""

import sys
from pathlib import Path
from typing import Any

import click

import zarrtrail
from zarrtrail.cli import options
from zarrtrail.cli.output import print_json, print_summary, tell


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
@click.argument("path", type=options.PATH)
@click.option(
    "--snapshot",
    required=True,
    type=options.PATH,
    metavar="SNAPSHOT.json",
    help="From `snapshot`, or BIOMERO's canonical-input manifest.",
)
@click.option("--dry-run", is_flag=True, help="Decide and report, but change nothing.")
@options.mode("shallow")
@options.normalizing
@options.roots
@click.option(
    "--trust-snapshot", is_flag=True, help="Take BIOMERO's word for sources that are not mounted here."
)
@options.threads
@options.as_json
def normalize(path: Path, as_json: bool, **settings: Any) -> None:
    """Store only once the pixels that a step left unchanged. No pixel value changes.

    PATH is a step's result, or a folder of results.

    \b
    Example:
      zarrtrail normalize nuclei.zarr --snapshot snapshot.json
    """
    summary = zarrtrail.normalize(path, **settings)
    if as_json:
        print_json(summary.to_dict())
    print_summary(summary, err=as_json)
    failed = sum(artifact.failed for artifact in summary.artifacts)
    if failed:
        tell(f"{failed} store(s) could not be handled; remove the cause and run the same command again")
        sys.exit(1)


COMMANDS = [snapshot, normalize]
