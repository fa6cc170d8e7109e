"""A history as text for the terminal."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

from zarrtrail.provenance import history
from zarrtrail.provenance.steps import RecordedStep, Reference, Rows

_WIDTH = 200
_REFERENCES = 4
_SETTINGS = 12
_EFFECTS = {
    "changed-values": "changed in pixel values",
    "changed-geometry": "changed in geometry only",
    "converted": "converted without loss",
    "rewritten": "written again, with the same pixels",
}


def _cut(text: str) -> str:
    return text if len(text) <= _WIDTH else text[: _WIDTH - 3] + "..."


def _first(lines: list[str], count: int) -> list[str]:
    return lines if len(lines) <= count + 1 else [*lines[:count], f"and {len(lines) - count:,} more"]


def title(stored: dict[str, Any]) -> str:
    step = RecordedStep(stored)
    software = _cut(f"{step.software} {step.version}".strip())
    return f"{_cut(step.name)} ({software})" if step.name and software else software or _cut(step.title)


def _times(step: RecordedStep) -> Iterator[tuple[str, list[str]]]:
    shown = {key: step.time(key) for key in ("started", "ended", history.RECORDED)}
    seconds = step.seconds
    if seconds is not None:
        took = f"{seconds:.1f} s" if seconds < 60 else timedelta(seconds=round(seconds))
        shown |= {"started": f"{shown['started']}, took {took}", "ended": ""}
    for key, text in shown.items():
        yield key.removeprefix("zarrtrail:"), [_cut(text)]


def _reference(found: Reference) -> str:
    name = "" if f"/{found.place}".endswith(f"/{found.name}") else found.name
    count = f"{found.images:,} images" if found.images > 1 else ""
    return "  ".join(_cut(part) for part in (name, found.place, count, found.code) if part)


def _references(listed: list[Reference]) -> list[str]:
    """A step's references, files first: a plate's many images must not hide its model or script."""
    return _first([_reference(found) for found in sorted(listed, key=lambda r: r.has_pixels)], _REFERENCES)


def _settings(rows: Rows) -> list[str]:
    return _first([" = ".join(map(_cut, row if row[0] else row[1:])) for row in rows], _SETTINGS)


def _effects(step: RecordedStep) -> Iterator[tuple[str, list[str]]]:
    images, labels, _ = step.effects or ({}, {}, {})
    counted = (f"{count:,} {_EFFECTS.get(effect, effect)}" for effect, count in images.items())
    yield "images", [_cut(", ".join(counted))]
    yield "labels", [_cut(f"{', '.join(named)}: {_EFFECTS.get(key, key)}") for key, named in labels.items()]


def _details(step: RecordedStep) -> Iterator[tuple[str, list[str]]]:
    yield from _times(step)
    facts = {label: [_cut(text)] for label, text in step.details}
    for label in (
        "Category",
        "Description",
        "Entry point",
        "Packages",
        "Git commit",
        "Rule",
        "Scope",
        "Left out",
    ):
        yield label.lower(), facts.get(label, [])
    yield "wildcards", _settings(step.wildcards)
    lines = [_cut(line.strip()) for line in step.command.splitlines() if line.strip()]
    yield "command", _first(lines, _SETTINGS)
    yield "Slurm job", facts.get("Slurm job", [])
    yield "parameters", _settings(step.settings("parameters"))
    yield "config", _settings(step.settings("zarrtrail:config"))
    for key in ("inputs", history.ALSO_GIVEN, "outputs", "environment"):
        yield key.removeprefix("zarrtrail:").replace("_", " "), _references(step.references(key))
    yield from _effects(step)


def timeline(steps: Sequence[dict[str, Any]]) -> Iterator[str]:
    """The lines of a history. One of our pixel checks is a line of the step that it checked."""
    number, checked = 0, None
    replaced = [time for step in steps for time in RecordedStep(step).replaces]
    for step in map(RecordedStep, steps):
        if step.is_check and checked and checked.outputs[:1] in ([], step.outputs[:1]):
            details = [("pixel check", [_cut(dict(step.details).get("Description", "passed"))])]
        else:
            number, checked, details = number + 1, None if step.is_check else step, list(_details(step))
            yield from [""] * (number > 1)
            is_replaced = step.raw.get(history.RECORDED) in replaced
            yield f"{number}. {title(step.raw)}" + (", replaced by a later run" if is_replaced else "")
        for label, lines in details:
            for index, line in enumerate(filter(None, lines)):
                yield f"   {'' if index else label:<12} {line}"
