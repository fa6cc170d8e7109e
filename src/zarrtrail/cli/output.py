"""Results as text. Data goes to standard output, and messages to standard error."""

import json
import re
from typing import TYPE_CHECKING

import click

from zarrtrail.models.advice import format_advice
from zarrtrail.models.sizes import format_saving, format_size

if TYPE_CHECKING:
    from zarrtrail.models.outcome import Summary


def say(text: str, *, err: bool = False) -> None:
    """Print one line. Control characters in names and parameters are shown, not sent to the terminal."""
    click.echo(re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text), err=err)


def tell(message: str) -> None:
    say(f"zarrtrail: {message}", err=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_summary(summary: "Summary", *, err: bool = False) -> None:
    for artifact in summary.artifacts:
        result: str = artifact.result
        if result == "normalized":
            result += f" ({format_size(artifact.bytes_before)} -> {format_size(artifact.bytes_after)})"
        elif artifact.bytes_linked:
            result += f" ({format_size(artifact.bytes_linked)} of {format_size(artifact.bytes_after)} linked)"
        say(f"{artifact.path}: {result}: {artifact.reason}", err=err)
    reasons = {(artifact.path, artifact.reason) for artifact in summary.artifacts}
    for problem in summary.problems:
        if (problem.path, problem.message) not in reasons:
            tell(f"{problem.path}: {problem.message}")
    if summary.dry_run or len(summary.artifacts) > 1:
        subject = "Dry run: nothing was changed. A real run" if summary.dry_run else "This"
        say(f"{subject} {format_saving(summary.bytes_saved, summary.bytes_before)}.", err=err)
    advice = format_advice(summary, "--mode {}", "--stable")
    if advice:
        tell(advice)
