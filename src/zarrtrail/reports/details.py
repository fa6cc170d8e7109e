"""The data that the page's script shows for one store at a time, cut to fit a size."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup

from zarrtrail.reports.facts import StoreFacts
from zarrtrail.reports.holdings import Holding
from zarrtrail.reports.steps import Rows, StepFacts
from zarrtrail.shallow.outcomes import shown
from zarrtrail.store.documents import Json


class Limits(NamedTuple):
    steps: int  # the latest of each history
    rows: int  # of each list
    characters: int
    maps: bool = True


_LIMITS = (
    Limits(500, 200, 4000),
    Limits(100, 60, 1000),
    Limits(40, 40, 600),
    Limits(16, 30, 400),
    Limits(8, 24, 300),
    Limits(4, 16, 200),
    Limits(2, 12, 120),
    Limits(2, 12, 120, maps=False),
    Limits(0, 3, 60, maps=False),
)


class Details(NamedTuple):
    json: Markup
    shortened: bool


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _encode(value: Any) -> Markup:
    """JSON that cannot end the element that it stands in."""
    return htmlsafe_json_dumps(value, separators=(",", ":"))


class _Packer:
    """What stores share, such as earlier steps and plate maps, is held once and referred to by number."""

    def __init__(self, limits: Limits, folder: Path) -> None:
        self._limits, self._folder = limits, folder
        self._shared: dict[str, int] = {}
        self._steps: dict[StepFacts, int] = {}
        self._stores: list[str] = []
        self.size, self.shortened = 0, False

    def _share(self, value: Any) -> int:
        if (text := _encode(value)) not in self._shared:
            self._shared[text] = len(self._shared)
            self.size += len(text) + 1
        return self._shared[text]

    def _clip(self, text: str) -> str:
        self.shortened |= len(text) > self._limits.characters
        return clip(text, self._limits.characters)

    def _rows(self, rows: Rows) -> list[int]:
        kept = rows[: self._limits.rows]
        if len(kept) < len(rows):
            self.shortened = True
            kept.append(("…", f"{len(rows) - len(kept):,} more"))
        return [self._share([self._clip(name), self._clip(value)]) for name, value in kept]

    def _step(self, step: StepFacts) -> int:
        if step not in self._steps:
            heading = [self._clip(text) for text in (step.title, step.software, step.version)]
            self._steps[step] = self._share(
                {
                    "heading": self._share([*heading, step.is_check]),
                    "details": self._rows(step.details),
                    "parameters": self._rows(step.parameters),
                    "inputs": self._rows(step.read),
                }
            )
        return self._steps[step]

    def _holding(self, holding: Holding) -> tuple[str, str]:
        where = shown(holding.source, self._folder)
        if holding.pinned_from:
            where += f", pinned from {shown(holding.pinned_from, self._folder)}"
        return "Pixels are in" if holding.role == "image" else "Labels are in", where

    def _as_published(self, link: Path) -> str:
        """A staged link leads into a work folder, which may be gone when someone reads the page."""
        return os.path.join(".", shown(str(link), self._folder))

    def add(self, facts: StoreFacts, problems: list[str], pictures: Json) -> None:
        limits, notes = self._limits, list(dict.fromkeys(facts.notes))
        listed = Path(facts.outcome.path)
        omitted = max(0, len(facts.history) - limits.steps)
        if unmapped := bool(facts.plate and not limits.maps):
            notes.append("The map of wells is left out to keep this page small.")
        self.shortened |= bool(omitted) or unmapped or len(facts.labels) > limits.rows
        if len(facts.labels) > limits.rows:
            notes.append(f"{len(facts.labels) - limits.rows:,} more labels are not listed.")
        entry = {
            "quoted": shlex.quote(str(facts.root) if listed == facts.root else self._as_published(listed)),
            "relative": listed != facts.root,
            "copy": shlex.quote(f"./full-{facts.root.name}") if facts.is_shallow else None,
            "roots": "".join(f" {shlex.quote(f'--root={root}=PATH')}" for root in facts.roots),
            "images": facts.images,
            "problems": [clip(problem, max(400, limits.characters)) for problem in problems[: limits.rows]],
            "notes": [self._share(note) for note in notes[: limits.rows]],
            "sources": self._rows([self._holding(holding) for holding in facts.holdings]),
            "labels": self._share([[self._clip(name), *rest] for name, *rest in facts.labels[: limits.rows]]),
            "plate": self._share(facts.plate) if facts.plate and limits.maps else None,
            "pictures": pictures,
            "omitted": omitted,
            "history": [self._step(step) for step in facts.history[omitted:]],
            "maker": self._step(facts.makers[-1]) if facts.makers and limits.steps else None,
        }
        self._stores.append(text := _encode(entry))
        self.size += len(text) + 1

    def json(self) -> Markup:
        return Markup(f'{{"stores":[{",".join(self._stores)}],"shared":[{",".join(self._shared)}]}}')


def pack(
    stores: Sequence[StoreFacts],
    problems: Sequence[list[str]],
    pictures: Sequence[Json],
    folder: Path,
    size: int,
) -> Details:
    """With the most generous limits that fit `size` bytes, or else the tightest."""
    for limits in _LIMITS:
        packer = _Packer(limits, folder)
        for entry in zip(stores, problems, pictures, strict=True):
            packer.add(*entry)
            if packer.size > size and limits is not _LIMITS[-1]:
                break
        else:
            break
    return Details(packer.json(), packer.shortened)
