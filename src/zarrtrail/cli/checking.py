"""The commands that check results, and hand them to others."""

import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import zarrtrail
from zarrtrail.cli import options
from zarrtrail.cli.output import print_json, say, tell

if TYPE_CHECKING:
    from zarrtrail.models.outcome import Verdict


def _verdict(store: "Verdict") -> str:
    if not store.ok:
        return "FAILED"
    return "ok" if store.checked else "not checked, as it has no record to compare with"


@click.command()
@click.argument("path", type=options.PATH)
@click.option("--deep", is_flag=True, help="Read every level and every source. Includes --recorded.")
@click.option(
    "--recorded",
    is_flag=True,
    help="Check that each image and label has the pixels that its last step recorded.",
)
@click.option(
    "--receipts",
    type=options.PATH,
    metavar="FILE",
    help="A batch report or import envelope that you trust. Each shallow store needs its receipt there.",
)
@options.source
@options.roots
@options.threads
@options.as_json
def verify(path: Path, as_json: bool, **settings: Any) -> None:
    """Check that stores, tables and plain results are intact, and that shallow stores can be restored.

    Without --deep, it reads no pixel: it finds lost and truncated chunks, and missing sources.
    With --receipts, the sources are checked only if --deep, --root or --source is given too.

    \b
    Examples:
      zarrtrail verify results --deep
      zarrtrail verify results --recorded
      zarrtrail verify results --receipts envelope.json
    """
    verification = zarrtrail.verify(path, **settings)
    if as_json:
        print_json(verification.to_dict())
    for store in verification.stores:
        if not as_json:
            say(f"{store.path}: {_verdict(store)} ({'shallow' if store.shallow else 'full'})")
        for message in (*store.problems, *store.notes):
            tell(message)
    for file in verification.files:
        if not as_json:
            say(f"{file.path}: {_verdict(file)}")
        for message in file.problems:
            tell(message)
    gone = next((file.path for file in verification.files if not os.path.exists(file.path)), None)
    if gone:
        folder = str(path) if path.is_dir() else "."
        command = shlex.join(["zarrtrail", "gc", folder, "--delete", "--forget", gone])
        tell(f"if a file, or a folder of them, is gone for good, name it as in: {command}")
    sys.exit(0 if verification.ok else 1)


@click.command()
@click.argument("batch", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, metavar="FILE", help="Default: standard output.")
def envelope(batch: Path, output: Path | None) -> None:
    """Wrap a batch report's snapshot and receipts for BIOMERO's importer.

    \b
    Example:
      zarrtrail envelope results/.biomero-shallow-batch.json -o envelope.json
    """
    wrapped = zarrtrail.envelope(batch, output)
    if output is None:
        print_json(wrapped.to_dict())


@click.command()
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="DIR",
    help="Write NAME.schema.json files into DIR. Default: print one object of all, by name.",
)
def schemas(output: Path | None) -> None:
    """Give the JSON Schemas of zarrtrail's and BIOMERO's formats.

    \b
    Example:
      zarrtrail schemas -o schemas
    """
    found = zarrtrail.schemas(output)
    if output is None:
        print_json(found)


COMMANDS = [verify, envelope, schemas]
