"""The commands for looking after a project."""

from pathlib import Path
from typing import Any

import click

import zarrtrail
from zarrtrail.cli import options
from zarrtrail.cli.output import print_json, say, tell
from zarrtrail.models.sizes import format_size


@click.command()
@click.argument("path", type=options.PATH)
@click.option(
    "--source",
    type=options.PATH,
    metavar="STORE",
    help="List only the stores whose pixels come from this one.",
)
@options.as_json
def status(path: Path, source: Path | None, as_json: bool) -> None:
    """Show which stores are shallow, and what they depend on.

    \b
    Example (before you delete or move raw data):
      zarrtrail status results --source data/plate.zarr
    """
    found = zarrtrail.status(path, source=source)
    if as_json:
        print_json(found.to_dict())
        return
    for store in found.stores:
        form = "shallow" if store.shallow else "linked" if store.linked else "full"
        say(f"{store.path}: {store.problem or form}")
        for needed in store.sources:
            unprotected = " (unprotected: deleting or changing it loses the pixels)" * (
                needed in store.unprotected
            )
            say(f"  needs {needed}{' (MISSING)' if needed in store.missing else unprotected}")
        for origin in (origin for origin in store.origins if origin not in store.sources):
            say(f"  pinned from {origin}")
    if not found.stores:
        tell(f"no store in {path} depends on it")


@click.command()
@click.argument("results", type=options.PATH)
@click.option(
    "--delete", is_flag=True, help="Remove them. A shallow copy that you made outside RESULTS is not seen."
)
def gc(results: Path, delete: bool) -> None:
    """List the pinned sources that no shallow store needs any more.

    \b
    Example:
      zarrtrail gc results --delete
    """
    garbage = zarrtrail.gc(results, delete=delete)
    for pin in garbage.pins:
        say(str(pin))
    for doubt in garbage.doubts:
        tell(doubt)
    count, size = f"{len(garbage.pins)} unreferenced pin(s)", format_size(garbage.size)
    if garbage.pins:
        tell(
            f"removed {count}, freeing {size}"
            if delete
            else f"{count} hold {size}; remove them with --delete"
        )
    else:
        tell("no unreferenced pins")


@click.command()
@click.option("--slurm", is_flag=True, help="Write ./slurm/, which `snakemake --profile slurm` finds.")
@click.option("--nextflow", is_flag=True, help="Write the Nextflow modules under ./modules/.")
def init(slurm: bool, nextflow: bool) -> None:
    """Copy the Slurm profile or the Nextflow modules into this folder. Nothing is overwritten.

    \b
    Example:
      zarrtrail init --slurm
    """
    for path in zarrtrail.init(slurm=slurm, nextflow=nextflow):
        say(str(path))


@click.command()
@click.argument("store", type=options.PATH)
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="DEST",
    help="Write a full copy here, and leave STORE as it is.",
)
@click.option("--link", is_flag=True, help="Share read-only files with the sources, which takes no space.")
@options.source
@options.roots
@options.threads
def restore(store: Path, **settings: Any) -> None:
    """Make a shallow store full again, exactly, or each store in a folder.

    A linked store gets private, writable files.

    \b
    Example:
      zarrtrail restore nuclei.zarr -o nuclei_full.zarr
    """
    say(str(zarrtrail.restore(store, **settings)))


COMMANDS = [restore, status, gc, init]
