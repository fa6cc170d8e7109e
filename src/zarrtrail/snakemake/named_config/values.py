"""The config values of one job, whichever kind of action its rule has."""

import ast
import inspect
import json
import re
import shlex
import warnings
from collections.abc import Iterable, Mapping
from types import CodeType
from typing import Any

from zarrtrail.provenance.jsonable import jsonable
from zarrtrail.provenance.software.code import Code
from zarrtrail.snakemake.facts import Execution
from zarrtrail.snakemake.named_config import things
from zarrtrail.snakemake.named_config.bytecode import PythonReader
from zarrtrail.snakemake.named_config.spellings import read_spellings
from zarrtrail.snakemake.named_config.things import CONFIG, Carrier, Thing
from zarrtrail.snakemake.named_config.uses import NOT_RECORDED, Uses, placeholders


def _is_config(value: Any, config: Mapping[str, Any]) -> bool:
    if not (config and isinstance(value, Mapping) and value.keys() == config.keys()):
        return False
    return value is config or bool(jsonable(value) == jsonable(config))


def params_without_config(params: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """A job's params, with a note in place of one that is the whole config."""
    return {name: NOT_RECORDED if _is_config(value, config) else value for name, value in params.items()}


def command_without_config(how: Execution) -> str | None:
    """A job's command, with `{config}` where the whole config was filled in."""
    if not (how.command and how.config and "{" in how.command):
        return how.command
    whole = str(how.config)
    return how.command.replace(shlex.quote(whole), "{config:q}").replace(whole, "{config}")


def _cells(notebook: str) -> list[str]:
    """The code of a notebook, without the lines that are for Jupyter."""
    try:
        cells = [cell for cell in json.loads(notebook)["cells"] if cell.get("cell_type") == "code"]
        sources = ["".join(cell.get("source", "")) for cell in cells]
    except (ValueError, LookupError, TypeError, AttributeError):  # Snakemake reports a broken notebook
        return []
    return [re.sub(r"(?m)^([ \t]*)(?:%time(?:it)?[ \t]+|[%!].*)", r"\1", source) for source in sources]


def _compile(source: str) -> CodeType | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # the script's own run shows them
            code: CodeType = compile(source, "<script>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
    except (SyntaxError, ValueError):
        return None
    return code


def _read_python(uses: Uses, sources: Iterable[str], snakemake: Carrier) -> None:
    codes = []
    for source in sources:
        code = _compile(source)
        if code:
            codes.append(code)
        else:  # it may be for a newer Python than Snakemake's
            read_spellings(uses, source)
    PythonReader(uses, {"snakemake": snakemake}, {}).read(codes)


def _read_script(uses: Uses, script: Code, snakemake: Carrier) -> None:
    text = (script.content or b"").decode("utf-8-sig", errors="replace")
    name = script.location.lower()
    if name.endswith(".ipynb") and "snakemake@" in text:
        read_spellings(uses, "\n".join(_cells(text)))
    elif name.endswith(".ipynb"):
        _read_python(uses, _cells(text), snakemake)
    elif name.endswith(".py"):
        _read_python(uses, [text], snakemake)
    else:
        read_spellings(uses, text, "//" if name.endswith(".rs") else "#")


def named_values(how: Execution, params: Mapping[str, Any]) -> dict[str, Any]:
    """The config values that a job's code names by literal keys, as JSON. They are not yet masked."""
    if not how.config:
        return {}
    uses = Uses(how.config)
    handed_on = Carrier(tuple((name, CONFIG) for name in params if _is_config(params[name], how.config)))
    variables: dict[str, Thing] = {"config": CONFIG, "params": handed_on}
    for variable, keys in placeholders(how.unfilled_command or ""):
        if variable in variables:
            things.fill_in(uses, frozenset([variables[variable]]), keys)
    if how.action:
        action = inspect.unwrap(how.action)
        PythonReader(uses, {"params": handed_on}, action.__globals__).read([action.__code__])
    if how.script:
        _read_script(uses, how.script, Carrier(tuple(variables.items())))
    values: dict[str, Any] = jsonable(uses.values())
    return values
