"""The commands that only look at a store."""

from pathlib import Path
from typing import Any

import click

import zarrtrail
from zarrtrail.cli import options
from zarrtrail.cli.output import print_json, say


@click.command()
@click.argument("store", type=options.PATH)
@click.option(
    "--engine",
    type=click.Choice(["native", "iscc-bio"]),
    default="native",
    help="Both give the same codes; native is the fast default.",
)
@options.threads
@options.as_json
def identity(store: Path, as_json: bool, **settings: Any) -> None:
    """Print the pixel identity of each image and label.

    \b
    Example:
      zarrtrail identity plate.zarr --json
    """
    identities = zarrtrail.identity(store, **settings)
    if as_json:
        print_json([found.to_dict() for found in identities])
        return
    for found in identities:
        shape = " ".join(f"{axis}={size}" for axis, size in zip(found.axes, found.shape, strict=True))
        say(f"{found.iscc}  {found.role}  {found.node_path}  {found.dtype}  {shape}")


COMMANDS = [identity]
