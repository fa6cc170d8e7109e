"""Everything that a program written against zarrtrail may use, one fact a line.

`python tests/public_surface.py` adds what is new to the golden file. It never removes a line.
"""

import dataclasses
import inspect
import re
import typing
from pathlib import Path

import click
from pydantic import BaseModel

import zarrtrail
from zarrtrail.cli import cli
from zarrtrail.snakemake.settings import Settings, StepSettings

PROJECT = Path(__file__).resolve().parents[1]
GOLDEN = PROJECT / "tests/data/public-surface.txt"


def _function(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        by_position = parameter.kind is not parameter.KEYWORD_ONLY
        yield f"argument {name}({parameter.name})" + (f" at {position}" if by_position else "")
        if parameter.default is parameter.empty:
            yield f"required {name}({parameter.name})"
        else:
            yield f"default {name}({parameter.name}={parameter.default!r})"


def _value(path, annotation):
    """A type's fields and choices, named by the way to them, so that an unexported class may be renamed."""
    if typing.get_origin(annotation) is typing.Literal:
        yield from (f"choice {path} = {choice!r}" for choice in typing.get_args(annotation))
    elif inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        name = annotation.__name__
        if name in zarrtrail.__all__ and path != name and name in _RELEASED_MODELS:
            yield f"type {path}: {name}"
            return
        annotation.model_rebuild()
        for name, field in annotation.model_fields.items():
            yield f"field {path}.{name} as {field.alias or name}"
            yield from _value(f"{path}.{name}", field.annotation)
    elif inspect.isclass(annotation) and dataclasses.is_dataclass(annotation):
        for name, hint in typing.get_type_hints(annotation).items():
            yield f"field {path}.{name}"
            yield from _value(f"{path}.{name}", hint)
    else:
        for inner in typing.get_args(annotation):
            yield from _value(path, inner)


_RELEASED_MODELS = {
    "CanonicalInputManifest",
    "PixelIdentity",
    "ShallowCollection",
    "ShallowManifest",
    "Summary",
}


def _python():
    for name in zarrtrail.__all__:
        yield f"name {name}"
        found = getattr(zarrtrail, name)
        if inspect.isfunction(found):
            yield from _function(name, found)
            returned = typing.get_type_hints(found)["return"]
            if not getattr(returned, "__module__", "").startswith("zarr."):
                yield from _value(f"{name}()", returned)
        elif inspect.isclass(found) and issubclass(found, Exception):
            public = (
                base for base in found.__mro__[1:-2] if base.__name__ in (*zarrtrail.__all__, "ValueError")
            )
            yield from (f"error {name} is a {base.__name__}" for base in public)
        elif inspect.isclass(found):
            yield from _value(name, found)
            methods = (m for m in set(dir(found)) - set(dir(BaseModel)) if not m.startswith("_"))
            yield from (f"method {name}.{method}" for method in methods)


def _command_line():
    for name, command in cli.commands.items():
        yield f"command {name}"
        arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
        yield from (f"operand {name} {position}" for position in range(len(arguments)))
        for option in (parameter for parameter in command.params if parameter not in arguments):
            takes = "" if option.is_flag else " VALUE"
            yield from (f"flag {name} {flag}{takes}" for flag in option.opts)
            if option.required:
                yield f"required {name} {option.opts[-1]}"
            if option.multiple:
                yield f"repeats {name} {option.opts[-1]}"


def _engines():
    yield from (f"setting {key}" for key in Settings.model_fields)
    yield from (f"setting steps.RULE.{key}" for key in StepSettings.model_fields)
    for rules in (zarrtrail.RULES, zarrtrail.MODULE):
        yield from (f"rule {name}" for name in re.findall(r"^rule (\w+):", Path(rules).read_text(), re.M))
    modules = PROJECT / "workflow/nextflow/modules/local/zarrtrail"
    for text in (file.read_text() for file in modules.glob("*/main.nf")):
        process = re.search(r"^process (\w+)", text, re.M)[1]
        yield f"process {process}"
        yield from (f"channel {process}.{name}" for name in re.findall(r"emit: (\w+)", text))
    functions = re.findall(r"^def (\w+\(.*\))", (modules / "functions.nf").read_text(), re.M)
    yield from (f"function {function}" for function in functions)
    yield from (f"schema {name}" for name in zarrtrail.schemas())


def surface():
    return {*_python(), *_command_line(), *_engines()}


def golden():
    return set(GOLDEN.read_text().splitlines())


if __name__ == "__main__":
    GOLDEN.write_text("".join(f"{line}\n" for line in sorted(golden() | surface())))
