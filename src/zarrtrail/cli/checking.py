"""The commands that check results."""

import sys
from pathlib import Path
from typing import Any

import click

import zarrtrail
from zarrtrail.cli import options
from zarrtrail.cli.output import print_json, say, tell


@click.command()
@click.argument("path", type=options.PATH)
@click.option("--deep", is_flag=True, help="Read every source, and recompute every identity.")
@options.source
@options.roots
@options.threads
@options.as_json
def verify(path: Path, as_json: bool, **settings: Any) -> None:
    """Check that shallow stores can still be restored.

    Without --deep, it checks the records, and that each source is in place with the right size.

    \b
    Example:
      zarrtrail verify results --deep
    """
    verification = zarrtrail.verify(path, **settings)
    if as_json:
        print_json(verification.to_dict())
    for store in verification.stores:
        if not as_json:
            say(f"{store.path}: {'ok' if store.ok else 'FAILED'} ({'shallow' if store.shallow else 'full'})")
        for message in (*store.problems, *store.notes):
            tell(message)
    sys.exit(0 if verification.ok else 1)


COMMANDS = [verify]
