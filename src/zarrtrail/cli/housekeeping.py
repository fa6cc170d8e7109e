"""The commands for looking after a project."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click

import zarrtrail
from zarrtrail.cli import options
from zarrtrail.cli.output import print_json, print_summary, say, tell
from zarrtrail.models.sizes import format_size

_GROUPS_SHOWN = 20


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
    if source:
        command = shlex.join(["zarrtrail", "find", str(path), "--from", str(source)])
        tell(f"these are the stores whose pixels lie there. For all that was made from it, run: {command}")
    if as_json:
        print_json(found.to_dict())
        return
    for store in found.stores:
        form = "shallow" if store.shallow else "linked" if store.linked else "full"
        say(f"{store.path}: {store.problem or form}")
        for needed in store.sources:
            state = " (MISSING)" if needed in store.missing else ""
            if needed in store.unprotected and not state:
                state = " (unprotected: deleting or changing it loses the pixels)"
            say(f"  needs {needed}{state}")
        for origin in (origin for origin in store.origins if origin not in store.sources):
            say(f"  copied from {origin}")
    if not found.stores:
        tell(f"no store in {path} depends on it")


@click.command()
@click.argument("results", type=options.PATH)
@click.option(
    "--delete", is_flag=True, help="Remove them. A shallow copy that you made outside RESULTS is not seen."
)
@click.option(
    "--forget",
    multiple=True,
    type=options.PATH,
    metavar="PATH",
    help="A store that gc cannot find, and of which no shallow copy is left; or a plain result that "
    "is gone for good. Repeats.",
)
def gc(results: Path, delete: bool, forget: tuple[Path, ...]) -> None:
    """List the pins that no shallow store needs any more.

    \b
    Example:
      zarrtrail gc results --delete
    """
    garbage = zarrtrail.gc(results, delete=delete, forget=forget)
    for pin in garbage.pins:
        say(str(pin))
    for doubt in garbage.doubts:
        tell(doubt)
    count = f"{len(garbage.pins)} unreferenced pin(s)"
    size = format_size(garbage.size)
    if garbage.pins:
        tell(
            f"removed {count}, freeing {size}"
            if delete
            else f"{count} hold {size}; remove them with --delete"
        )
    else:
        tell(f"no unreferenced pins in a pool under {results}")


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
@click.option("--link", is_flag=True, help="Share read-only files with the pool, which takes no space.")
@click.option(
    "--only", multiple=True, metavar="NODE", help="A well or image that DEST is to hold alone. Repeats."
)
@options.source
@options.roots
@options.threads
def restore(store: Path, **settings: Any) -> None:
    """Make a shallow store full again, exactly, or each store in a folder.

    A linked store gets private, writable files.

    \b
    Examples:
      zarrtrail restore nuclei.zarr -o nuclei_full.zarr
      zarrtrail restore plate.zarr --only A/1 -o well.zarr
      zarrtrail restore results --link
    """
    say(str(zarrtrail.restore(store, **settings)))


@click.command()
@click.argument("path", type=options.PATH)
@click.option(
    "--source",
    multiple=True,
    required=True,
    type=options.PATH,
    metavar="PLACE",
    help="A store or folder to search. Repeats.",
)
@options.threads
def relink(path: Path, **settings: Any) -> None:
    """Find moved sources by their content, prove them, and remember where they are.

    \b
    Example:
      zarrtrail relink results --source /archive/2026
    """
    relinking = zarrtrail.relink(path, **settings)
    for store in relinking.stores:
        state = (
            "still lacks a source" if store.problems else "relinked" if store.sources else "has its sources"
        )
        say(f"{store.path}: {state}")
        for source in store.sources:
            say(f"  found {source}")
        for problem in store.problems[:3]:
            tell(problem)
    sys.exit(0 if relinking.ok else 1)


@click.command()
@click.argument("folder", type=options.PATH)
@options.mode("linked")
@click.option("--apply", is_flag=True, help="Change the stores. Without it, nothing is changed.")
@options.stable
@options.threads
@options.as_json
def dedupe(folder: Path, as_json: bool, **settings: Any) -> None:
    """Find equal images and labels among old results, and store them once.

    \b
    Examples:
      zarrtrail dedupe old-results
      zarrtrail dedupe old-results --apply
    """
    found = zarrtrail.dedupe(folder, **settings)
    if as_json:
        print_json(found.to_dict())
    for problem in found.problems:
        tell(f"{problem.path} is left out: {problem.message}")
    if found.summary:
        print_summary(found.summary, err=as_json)
        sys.exit(int(any(artifact.failed for artifact in found.summary.artifacts)))
    for group in sorted(found.groups, key=lambda group: -group.size)[: 0 if as_json else _GROUPS_SHOWN]:
        more = f" and {len(group.copies) - 3} more" * (len(group.copies) > 3)
        say(f"{group.source}: {format_size(group.size)} in copies: {', '.join(group.copies[:3])}{more}")
    if not as_json and len(found.groups) > _GROUPS_SHOWN:
        say(f"and {len(found.groups) - _GROUPS_SHOWN} more images and labels; --json lists them")
    for mode, size in found.could_save.items():
        say(f"--mode {mode} would save about {format_size(size)}", err=as_json)
    tell(f"compared {found.stores} store(s) and changed nothing; add --apply to change them")


@click.command()
@click.argument("path", type=options.PATH)
@options.stable
@options.pool("zarrtrail/sources in PATH, or beside a store")
@options.threads
def protect(path: Path, **settings: Any) -> None:
    """Make the results of version 0.2.0 or older independent of their raw data.

    It copies into the pool the pixels that they take from files which something else may change.

    \b
    Example:
      zarrtrail protect results
    """
    protection = zarrtrail.protect(path, **settings)
    for store in protection.protected:
        say(f"{store}: protected")
    for problem in protection.problems:
        tell(f"{problem.path}: {problem.message}")
    if not (protection.protected or protection.problems):
        tell(f"no store in {path} is unprotected")
    sys.exit(0 if protection.ok else 1)


COMMANDS = [restore, status, relink, protect, dedupe, gc, init]
