"""The options that describe a step."""

import json
from collections.abc import Callable
from typing import Any

import click

from zarrtrail.cli.options import PATH, F, pairs, together


def _typed(text: str) -> Any:
    """A value read as JSON where that loses nothing: 2.5 is a number, while 1.10 and 007 stay text."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, list | dict | str) or json.dumps(value) == text else text


def _parameters(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    return {key: _typed(text) for key, text in pairs(context, option, given).items()}


def _json_object(_context: click.Context, _option: click.Parameter, given: str | None) -> dict[str, Any]:
    value = _typed(given or "{}")
    if not isinstance(value, dict):
        raise click.BadParameter("it must be a JSON object")
    return value


params_file = click.option(
    "--params-file", type=PATH, metavar="FILE", help="Parameters as YAML or JSON; --param overrides them."
)


def step(*, software_required: bool) -> Callable[[F], F]:
    return together(
        click.option(
            "--software", required=software_required, metavar="NAME", help="What performed the step."
        ),
        click.option(
            "--software-version", required=software_required, metavar="V", help="Its version or commit."
        ),
        click.option("--name", help="What the step did."),
        click.option(
            "--input",
            "inputs",
            multiple=True,
            metavar="PATH",
            help="A store, file or URI that the step read. Repeats.",
        ),
        click.option(
            "--param",
            "parameters",
            multiple=True,
            callback=_parameters,
            metavar="K=V",
            help="A parameter; V is JSON or text. Repeats.",
        ),
        click.option("--category", help="The kind of processing, such as Segmentation."),
        click.option("--description", help="Free text."),
        click.option("--environment", metavar="REF", help="A lock file, environment file or container."),
        click.option(
            "--extra",
            callback=_json_object,
            metavar="JSON",
            help="Further keys of the step, such as category_terms or software.uri.",
        ),
    )
