"""A step, built from what a user says about it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zarrtrail.models.errors import DataError, InputError
from zarrtrail.models.provenance import DataReference, Step
from zarrtrail.provenance import references
from zarrtrail.provenance.jsonable import jsonable
from zarrtrail.store.files import StrPath


def data_reference(given: StrPath, name: str | None = None) -> DataReference:
    """For anything but a store: a URI, a file with its checksum, or a folder."""
    text = os.fspath(given)
    return (
        references.uri_reference(text, name)
        if references.is_uri(text)
        else references.file_reference(Path(text), name)
    )


def make_step(
    software: str,
    software_version: str,
    environment: StrPath | None,
    extra: Mapping[str, Any] | None,
    **fields: Any,
) -> Step:
    """`extra` holds further keys of the step, in the convention's form; the other arguments win."""
    value = jsonable(dict(extra or {}))
    named = value.get("software", {})
    value["software"] = (named if isinstance(named, dict) else {}) | {
        "name": software,
        "version": software_version,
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
