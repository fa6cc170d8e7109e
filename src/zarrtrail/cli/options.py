"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from zarrtrail.files.urls import is_remote

F = TypeVar("F", bound=Callable[..., Any])


class _Address(click.Path):
    """A path or a URL. A URL's credentials are set apart here, so that no message can repeat them."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not is_remote(value):
            return super().convert(value, param, ctx)
        from zarrtrail.files.addresses import given

        return given(value)


PATH = _Address(path_type=Path, readable=False)


def together(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def pairs(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in given:
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise click.BadParameter(f"{text!r} needs a name, an equals sign and a value")
        if found.setdefault(key, value) != value:
            raise click.BadParameter(f"{key!r} is given twice")
    return found


as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
threads = click.option(
    "--threads", type=click.IntRange(min=1), metavar="N", help="Default: the CPUs that this job was given."
)
roots = click.option(
    "--root",
    "roots",
    multiple=True,
    callback=pairs,
    metavar="NAME=PATH",
    help="Where one of BIOMERO's storage roots is. Repeats.",
)
source = click.option(
    "--source",
    multiple=True,
    type=PATH,
    help="A store, folder or URL in which to find moved sources by content. Repeats.",
)
stable = click.option(
    "--stable",
    multiple=True,
    type=PATH,
    metavar="PLACE",
    help="A folder or URL of raw data that is never changed or deleted. Results refer to it. Repeats.",
)


def pool(default: str) -> Callable[[F], F]:
    return click.option(
        "--pool", type=PATH, metavar="DIR", help=f"The folder that keeps dropped pixels. Default: {default}."
    )


def mode(default: str | None, described: str | None = None) -> Callable[[F], F]:
    return click.option(
        "--mode",
        type=click.Choice(["full", "linked", "shallow", "smallest"]),
        default=default,
        help="Unchanged pixels stay private copies (full), share read-only files with other results "
        "(linked), are dropped if all are unchanged (shallow), or are dropped image by image (smallest). "
        f"Default: {described or default}.",
    )


def normalizing(command: F) -> F:
    decorate: Callable[[F], F] = together(
        click.option(
            "--contract",
            type=int,
            metavar="N",
            help="BIOMERO's contract; what it cannot describe stays full. Default: the lowest that fits.",
        ),
        click.option("--image", metavar="REF", help="The helper image to name in BIOMERO's reports."),
        click.option("--task-id", metavar="UUID", help="The task to name in BIOMERO's reports."),
        stable,
        click.option(
            "--volatile",
            multiple=True,
            type=PATH,
            metavar="DIR",
            help="A folder that may vanish. It is never stable, and holds no pool. Repeats.",
        ),
        pool("zarrtrail/sources beside the result"),
        click.option(
            "--embed-iscc", is_flag=True, help="Write the ISCC into each new or changed image and label."
        ),
    )
    return decorate(command)
