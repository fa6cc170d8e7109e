"""The commands that only look at a store."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import zarrtrail
from zarrtrail.cli import options
from zarrtrail.cli.differences import difference_lines, extent
from zarrtrail.cli.output import print_json, say, tell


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

    STORE may also be a zipped store, or an OME-TIFF, CZI, LIF or ND2 file, which iscc-bio reads
    through an optional extra.

    \b
    Example:
      zarrtrail identity plate.zarr --json
    """
    identities = zarrtrail.identity(store, **settings)
    if as_json:
        print_json([found.to_dict() for found in identities])
        return
    for found in identities:
        say(f"{found.iscc}  {found.role}  {found.node_path}  {found.dtype}  {extent(found)}")


@click.command()
@click.argument("a", type=options.PATH)
@click.argument("b", type=options.PATH)
@options.source
@options.roots
@options.threads
@options.as_json
def diff(a: Path, b: Path, as_json: bool, **settings: Any) -> None:
    """Show what differs between two stores or two folders of results, and why.

    A and B are stores, full, shallow or zipped, groups in them, microscope files, or folders of results. The
    exit status is 0 if they hold the same pixels at level 0, and 1 if they differ. In folders, tables and
    plain files count too.

    \b
    Examples:
      zarrtrail diff raw.zarr nuclei.zarr
      zarrtrail diff scan.ome.tiff scan.ome.zarr
      zarrtrail diff march/results april/results
    """
    difference = zarrtrail.diff(a, b, **settings)
    if as_json:
        print_json(difference.to_dict())
    else:
        for line in difference_lines(difference):
            say(line)
    sys.exit(0 if difference.same else 1)


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=options.PATH)
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free port.")
@options.source
@options.roots
def serve(paths: tuple[Path, ...], **settings: Any) -> None:
    """Show the report and every field in a browser, and serve the stores to other viewers.

    PATH is a store, full or shallow, a group in one, or a folder of stores. Each store's URL is printed on
    standard output. Only this machine can connect, and only with the random token that the URLs hold.

    \b
    Example:
      zarrtrail serve results/nuclei.zarr --port 8765
    """
    with zarrtrail.serve(paths, **settings) as server, suppress(KeyboardInterrupt):
        for url in server.urls:
            say(url)
        tell(f"open the report and the viewer in a browser: {server.index_url}")
        tell(f"to reach them from another computer, run there: {server.ssh_command}")
        tell("press Ctrl-C to stop")
        server.wait()


@click.command()
@click.argument("path", type=options.PATH)
@click.option("--from", "origin", metavar="FILE_OR_STORE", help="An input, which is known by its content.")
@click.option("--step", metavar="NAME", help="A step or rule.")
@click.option("--software", metavar="NAME[==VERSION]", help="A package or program.")
@click.option(
    "--param",
    "parameters",
    multiple=True,
    callback=options.pairs,
    metavar="K=V",
    help="A parameter, wildcard or config value. Repeats.",
)
@options.threads
@options.as_json
def find(path: Path, as_json: bool, **settings: Any) -> None:
    """List the results that came from an input, a step, a package or a parameter.

    It follows any number of steps, and prints one store or file a line. One step must fit all of --step,
    --software and --param.

    \b
    Examples:
      zarrtrail find results --from raw/w17.tif
      zarrtrail find results --software cellpose==3.0.1 --param diameter=30
    """
    found = zarrtrail.find(path, **settings)
    if as_json:
        print_json(list(map(str, found)))
        return
    for result in found:
        say(str(result))
    if not found:
        tell(f"no result under {path} came from that")


COMMANDS = [identity, diff, find, serve]
