"""A history as text. Other tools write histories too, so any key may hold any value."""

import json
import shlex
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import unquote

_WIDTH = 200
_REFERENCES = 3
_SETTINGS = 12


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _WIDTH else text[: _WIDTH - 3] + "..."


def _joined(*values: Any, gap: str = " ") -> str:
    return gap.join(_text(value) for value in values if value not in (None, ""))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _first(lines: list[str], count: int) -> list[str]:
    return lines if len(lines) <= count + 1 else [*lines[:count], f"and {len(lines) - count:,} more"]


def _software(step: dict[str, Any]) -> str:
    software = step.get("software")
    return (
        _joined(software.get("name"), software.get("version"))
        if isinstance(software, dict)
        else _joined(software)
    )


def title(step: dict[str, Any]) -> str:
    name, software = _joined(step.get("name")), _software(step)
    return f"{name} ({software})" if name and software else name or software or "unnamed step"


def _moment(value: Any) -> datetime | None:
    try:
        return datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None


def _times(step: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    moments = {key: _moment(step.get(key)) for key in ("started", "ended", "zarrtrail:recorded")}
    shown = {
        key: at.isoformat(" ", "seconds") if at else _joined(step.get(key)) for key, at in moments.items()
    }
    started, ended = moments["started"], moments["ended"]
    if started and ended and bool(started.tzinfo) == bool(ended.tzinfo) and started <= ended:
        seconds = (ended - started).total_seconds()
        took = f"{seconds:.1f} s" if seconds < 60 else timedelta(seconds=round(seconds))
        shown |= {"started": f"{shown['started']}, took {took}", "ended": ""}
    for key, text in shown.items():
        yield key.removeprefix("zarrtrail:"), [text]


def _reference(reference: Any) -> str:
    if not isinstance(reference, dict):
        return _text(reference)
    uri = reference.get("uri")
    if isinstance(uri, str) and uri.startswith("file:///"):
        uri = unquote(uri.removeprefix("file://"))
    place = uri or reference.get("path")
    name = None if str(place).endswith(f"/{reference.get('name')}") else reference.get("name")
    return _joined(name, place, reference.get("id") or reference.get("checksum"), gap="  ") or _text(
        reference
    )


def _references(value: Any) -> list[str]:
    """Files with a checksum come first: a plate's many images must not hide its model or script."""
    listed = sorted(_listed(value), key=lambda item: not (isinstance(item, dict) and "checksum" in item))
    return _first([_reference(item) for item in listed], _REFERENCES)


def _settings(value: Any) -> list[str]:
    if not isinstance(value, dict):
        return [_joined(value)]
    return _first([f"{_text(key)} = {_text(item)}" for key, item in value.items()], _SETTINGS)


def _command(value: Any) -> list[str]:
    if isinstance(value, list):
        return [_text(shlex.join(map(str, value)))]
    lines = value.splitlines() if isinstance(value, str) else [value]
    return _first([_joined(line).strip() for line in lines if _joined(line).strip()], _SETTINGS)


def _details(step: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    yield from _times(step)
    terms = (
        term.get("label") or term.get("uri") if isinstance(term, dict) else term
        for term in _listed(step.get("category_terms"))
    )
    yield "category", [_joined(step.get("category")) or _joined(*terms, gap=", ")]
    yield "description", [_joined(step.get("description"))]
    software = step.get("software")
    yield "entry point", [_joined(software.get("entry_point"))] if isinstance(software, dict) else []
    yield "rule", [_joined(step.get("snakemake:rule"))]
    yield "wildcards", _settings(step.get("snakemake:wildcards"))
    yield "command", _command(step.get("zarrtrail:command"))
    yield "Slurm job", [_joined(step.get("zarrtrail:slurm_job_id"))]
    yield "parameters", _settings(step.get("parameters"))
    for key in ("inputs", "outputs", "environment"):
        yield key, _references(step.get(key))


def timeline(steps: Sequence[dict[str, Any]]) -> Iterator[str]:
    for number, step in enumerate(steps, 1):
        if number > 1:
            yield ""
        yield f"{number}. {title(step)}"
        for label, lines in _details(step):
            for index, line in enumerate(filter(None, lines)):
                yield f"   {'' if index else label:<12} {line}"
