"""The data that the page's script shows for one store at a time, cut to fit a size."""

import json
import os
import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from markupsafe import Markup

from zarrtrail.forms.outcomes import shown
from zarrtrail.forms.store import Need
from zarrtrail.provenance.methods import methods
from zarrtrail.provenance.steps import RecordedStep, Rows
from zarrtrail.reports.canvas import label_name
from zarrtrail.reports.effects import WORDS, Jobs, fold
from zarrtrail.reports.facts import StoreFacts
from zarrtrail.reports.gallery import Gallery
from zarrtrail.reports.images import ShownNode

T = TypeVar("T")

_BYTES = 4_500_000
_JSON = json.JSONEncoder(separators=(",", ":"))


class Limits(NamedTuple):
    steps: int  # the latest of each history
    rows: int  # of each list
    characters: int
    maps: bool = True  # or else only the images with a thumbnail are listed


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


def _encode(value: Any) -> str:
    """JSON that cannot end the element that it stands in."""
    return _JSON.encode(value).replace("<", "\\u003c")


class _Packer:
    """Builds the page's data. What stores share, such as earlier steps, is held once and has a number."""

    def __init__(self, limits: Limits, gallery: Gallery, folder: Path, *, is_portable: bool) -> None:
        self._limits = limits
        self._gallery = gallery
        self._folder = folder
        self._is_portable = is_portable
        self._shared: dict[str, int] = {}
        self._steps: dict[tuple[RecordedStep, ...], int] = {}
        self._stores: list[str] = []
        self.size = 0
        self.shortened = False

    def _share(self, value: Any) -> int:
        text = _encode(value)
        if text not in self._shared:
            self._shared[text] = len(self._shared)
            self.size += len(text) + 1
        return self._shared[text]

    def _clip(self, text: str) -> str:
        self.shortened |= len(text) > self._limits.characters
        return clip(text, self._limits.characters)

    def _first(self, items: list[T]) -> list[T]:
        self.shortened |= len(items) > self._limits.rows
        return items[: self._limits.rows]

    def _rows(self, rows: Rows) -> list[int]:
        kept = self._first(rows)
        kept += [("…", f"{len(rows) - len(kept):,} more")] if len(kept) < len(rows) else []
        return [self._share([self._clip(name), self._clip(value)]) for name, value in kept]

    def step(self, jobs: Jobs) -> int:
        key = tuple(jobs.runs)
        if key not in self._steps:
            lists = zip(("details", "parameters", "inputs"), map(self._rows, jobs.rows), strict=True)
            heading = self._share([self._clip(text) for text in key[0].kind])
            self._steps[key] = self._share(
                {"heading": heading, "jobs": len(key), "varies": jobs.differ_in_parameters, **dict(lists)}
            )
        return self._steps[key]

    def _source(self, need: Need) -> tuple[str, str]:
        where = shown((need.pinned and need.origin) or need.source, self._folder)
        if need.pinned:
            where += f", of which a copy is kept in {shown(need.source, self._folder)}"
        elif need.unprotected:
            where += ", of which no copy is kept"
        where += " (lost)" if need.missing else ""
        return "Pixels are in" if need.role == "image" else "Labels are in", where

    def _labels(self, parts: list[ShownNode], store: Path) -> list[tuple[str, str, list[int], int]]:
        """Each label's name, state, steps and count. Those that the same rules made are listed once."""
        groups = defaultdict(list)
        for part in parts:
            if part.node.role == "label":
                groups[
                    label_name(part.node, store), part.state, *(step.kind for step, _ in part.steps)
                ].append(part)
        found = []
        for alike in self._first(list(groups.values())):
            steps = dict.fromkeys(step for part in alike for step, _ in part.steps)
            made = [self.step(jobs) for jobs in self._first(fold(steps))]
            found.append((self._clip(label_name(alike[0].node, store)), alike[0].state, made, len(alike)))
        return found

    def _images(self, facts: StoreFacts) -> list[tuple[str, int]]:
        pictured = self._gallery.of.get(facts, {})
        found = []
        for part in facts.parts:
            if part.node.image is None and (self._limits.maps or part.node.path in pictured):
                steps = self._first(part.steps) if part.node.role == "image" else []
                changes = [(WORDS.get(effect, effect), self.step(Jobs([step]))) for step, effect in steps]
                state = part.state if part.node.role == "image" else "label"
                found.append(
                    (part.node.path, self._share([state, changes, self._labels(part.labels, facts.root)]))
                )
        present = {part.node.path for part in facts.parts}
        for step in facts.makers if self._limits.maps else ():
            for path in step.effects.paths.get("removed", ()) if step.effects else ():
                if path not in present:
                    found.append((path, self._share(["removed", [("removed", self.step(Jobs([step])))], []])))
        return found

    def add(self, facts: StoreFacts, problems: list[str]) -> None:
        limits = self._limits
        roots = facts.roots
        notes = []
        if roots:
            notes.append("Its source lies in BIOMERO's storage, and was not checked for this report.")
        if facts.plate and not limits.maps:
            notes.append("The map of wells is left out to keep this page small.")
        earlier = max(0, len(facts.history) - limits.steps)
        paragraph = methods(facts.runs) if facts.runs and not earlier else ""
        self.shortened |= bool(earlier) or not limits.maps
        # A staged link leads into a work folder, which may be gone when someone reads the page.
        is_relative = self._is_portable or facts.outcome.path != str(facts.root)
        name = shown(facts.outcome.path, self._folder)
        last = (jobs for jobs in reversed(facts.history) if facts.makers and facts.makers[-1] in jobs.runs)
        labels = {label_name(part.node, facts.root) for part in facts.parts if part.node.role == "label"}
        entry = {
            "quoted": shlex.quote(os.path.join(".", name) if is_relative else str(facts.root)),
            "relative": is_relative,
            "copy": facts.form == "shallow" and shlex.quote(f"./full/{name.lstrip('/')}"),
            "lost": facts.is_lost,
            "roots": "".join(f" {shlex.quote(f'--root={root}=PATH')}" for root in roots),
            "count": len(facts.images),
            "problems": [self._share(clip(problem, 1000)) for problem in self._first(problems)],
            "notes": list(map(self._share, notes)),
            "sources": self._rows(list(dict.fromkeys(map(self._source, facts.needs)))),
            "labels": self._share(self._labels(facts.parts, facts.root)),
            "labelNames": self._share(sorted(map(self._clip, labels))),
            "software": self._share(sorted({self._clip(step.software) for step in facts.runs} - {""})),
            "images": self._share(self._images(facts)),
            "plate": self._share(facts.plate) if facts.plate and limits.maps else None,
            "pictures": list(self._gallery.of.get(facts, {}).items()),
            "earlier": earlier,
            "history": [self.step(jobs) for jobs in facts.history[earlier:]],
            "maker": next(map(self.step, last), None),
            "methods": self._share(paragraph if len(paragraph) <= 10 * limits.characters else ""),
        }
        text = _encode(entry)
        self._stores.append(text)
        self.size += len(text) + 1

    def json(self, steps: list[int]) -> Markup:
        stores = ",".join(self._stores)
        shared = ",".join(self._shared)
        return Markup(f'{{"stores":[{stores}],"steps":{steps},"shared":[{shared}]}}')


def pack(
    stores: Sequence[StoreFacts],
    problems: Sequence[list[str]],
    steps: Sequence[Jobs],
    gallery: Gallery,
    folder: Path,
    *,
    is_portable: bool,
) -> Details:
    """The page's data, cut by the most generous limits that fit, or else by the tightest."""
    for limits in _LIMITS:
        packer = _Packer(limits, gallery, folder, is_portable=is_portable)
        numbers = [packer.step(jobs) for jobs in steps]
        for entry in zip(stores, problems, strict=True):
            packer.add(*entry)
            if packer.size > _BYTES and limits is not _LIMITS[-1]:
                break
        else:
            break
    return Details(packer.json(numbers), packer.shortened)
