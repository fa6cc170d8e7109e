"""A step, built from what a user says about it."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from zarrtrail.files import limits
from zarrtrail.files.documents import check_size
from zarrtrail.files.paths import StrPath
from zarrtrail.models.errors import DataError, InputError
from zarrtrail.models.provenance import DataReference, Software, Step
from zarrtrail.provenance import references
from zarrtrail.provenance.jsonable import jsonable

_PARAMETER_BYTES = limits.MIB
_PARAMETER_VALUES = 100_000


def data_reference(given: StrPath, name: str | None = None) -> DataReference:
    """The reference to anything but a store: a URI, a file with its checksum, or a folder."""
    text = os.fspath(given)
    return (
        references.uri_reference(text, name)
        if references.is_uri(text)
        else references.file_reference(Path(text), name)
    )


def _number_or_text(typed: str) -> float | int | str:
    """A number where that loses nothing. `1.10` may be a version and `0012` a plate, so they stay text."""
    with suppress(ValueError):
        number = json.loads(typed)
        if isinstance(number, int | float) and (json.dumps(number) == typed or "e" in typed.lower()):
            return number
    return typed


def _yaml_as_typed(data: bytes) -> Any:
    """YAML without its guesses: `0012` is no octal number, `12:30` is not 750, and `NO` is not false."""
    import yaml

    class Loader(yaml.SafeLoader):
        pass

    def scalar(_loader: yaml.SafeLoader, node: Any) -> Any:
        words = {"true": True, "false": False}
        return words.get(node.value.lower(), _number_or_text(node.value))

    for kind in ("int", "float", "bool", "timestamp"):
        Loader.add_constructor(f"tag:yaml.org,2002:{kind}", scalar)
    return yaml.load(data, Loader)


def read_parameters(file: StrPath) -> dict[str, Any]:
    """The parameters in a YAML or JSON file."""
    import yaml  # slow to import, and seldom needed

    if not os.path.isfile(file):
        raise InputError(f"the parameters file {file} does not exist, or is not a file")
    check_size(os.path.getsize(file), file, _PARAMETER_BYTES)
    data = Path(file).read_bytes()
    try:
        is_json = Path(file).suffix.lower() == ".json"  # YAML reads JSON's 1e-3 as text
        found = json.loads(data, parse_float=_number_or_text) if is_json else _yaml_as_typed(data)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"{file} is not valid YAML or JSON: {' '.join(str(error).split())}") from None
    if not isinstance(found, dict):
        raise InputError(f"{file} must map the names of parameters to their values")
    pending = [found]
    count = 0
    while pending:  # YAML's aliases can make a small file endless
        item, count = pending.pop(), count + 1
        if count > _PARAMETER_VALUES:
            raise InputError(f"{file} holds more than the limit of {_PARAMETER_VALUES:,} values")
        pending += item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
    return found


def make_step(
    software: Software | Mapping[str, str],
    environment: StrPath | None,
    extra: Mapping[str, Any] | None,
    params_file: StrPath | None = None,
    **fields: Any,
) -> Step:
    """A valid step. `extra` holds further keys in the convention's form; the other arguments win."""
    if params_file:
        fields["parameters"] = read_parameters(params_file) | dict(fields.get("parameters") or {})
    value = jsonable(dict(extra or {}))
    named = value.get("software", {})
    value["software"] = (named if isinstance(named, dict) else {}) | {
        key: text for key, text in dict(software).items() if text is not None
    }
    value |= {key: jsonable(given) for key, given in fields.items() if given}
    if environment:
        text = os.fspath(environment)
        found = os.path.exists(text) or references.is_uri(text)
        value["environment"] = (data_reference(text) if found else DataReference(id=text)).to_dict()
    try:
        return Step.from_dict(value)
    except DataError as error:
        raise InputError(f"the step is {error}") from None
