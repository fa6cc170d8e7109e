"""Options that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)


def _all(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _pairs(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given:
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise click.BadParameter(f"{text!r} needs a name, an equals sign and a value")
        if pairs.setdefault(key, value) != value:
            raise click.BadParameter(f"{key!r} is given twice")
    return pairs


def _typed(text: str) -> Any:
    """JSON where that loses nothing: 2.5 is a number, while 1.10 and 007 stay text."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, list | dict | str) or json.dumps(value) == text else text


def _parameters(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    return {key: _typed(text) for key, text in _pairs(context, option, given).items()}


def _json_object(_context: click.Context, _option: click.Parameter, given: str | None) -> dict[str, Any]:
    if not isinstance(value := _typed(given or "{}"), dict):
        raise click.BadParameter("it must be a JSON object")
    return value


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
threads = click.option(
    "--threads", type=click.IntRange(min=1), metavar="N", help="Default: the CPUs that this job was given."
)
roots = click.option(
    "--root",
    "roots",
    multiple=True,
    callback=_pairs,
    metavar="NAME=PATH",
    help="Where one of BIOMERO's storage roots is. Repeats.",
)
source = click.option(
    "--source",
    multiple=True,
    type=PATH,
    help="A store or folder in which to find moved sources by content. Repeats.",
)


def step(*, software_required: bool) -> Callable[[F], F]:
    return _all(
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


def normalizing(command: F) -> F:
    decorate: Callable[[F], F] = _all(
        click.option(
            "--contract",
            type=click.IntRange(1, 2),
            metavar="1|2",
            help="BIOMERO's contract; what it cannot describe stays full. Default: the lowest that fits.",
        ),
        click.option("--image", metavar="REF", help="The helper image to name in BIOMERO's reports."),
        click.option("--task-id", metavar="UUID", help="The task to name in BIOMERO's reports."),
        click.option(
            "--volatile",
            multiple=True,
            type=PATH,
            metavar="DIR",
            help="Sources under DIR may vanish, so they are pinned. Repeats.",
        ),
        click.option("--pool", type=PATH, metavar="DIR", help="Where to pin them, on the same file system."),
        click.option(
            "--embed-iscc", is_flag=True, help="Write the ISCC into each new or changed image and label."
        ),
    )
    return decorate(command)
