"""The command that writes reports."""

from pathlib import Path
from typing import Any

import click

import zarrtrail
from zarrtrail.cli import options
from zarrtrail.cli.output import tell


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.PATH, metavar="PATH...")
@click.option(
    "-o", "--output", required=True, type=options.PATH, metavar="REPORT.html", help="The page to write."
)
@click.option("--summary", type=options.PATH, metavar="FILE", help="Also write the summary as JSON.")
@click.option(
    "--batch",
    type=options.PATH,
    metavar="FILE",
    help="Also write BIOMERO's batch report for the stores below FILE's folder.",
)
@click.option("--image", metavar="REF", help="The helper image to name in the batch report.")
@options.threads
def report(paths: tuple[Path, ...], output: Path, **settings: Any) -> None:
    """Write one offline page about stores, or folders of them.

    \b
    Example:
      zarrtrail report results -o report.html
    """
    summary = zarrtrail.report(paths, output, **settings)
    tell(f"wrote {output}: {len(summary.artifacts)} store(s), {len(summary.problems)} problem(s)")


COMMANDS = [report]
