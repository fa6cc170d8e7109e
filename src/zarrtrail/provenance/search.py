"""Whether a result came, through any number of steps, from an input, a step, a package or a parameter."""

import fnmatch
import json
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Flag
from typing import Any

from zarrtrail.files.documents import Json
from zarrtrail.provenance import history
from zarrtrail.provenance.logbook import Logbook, list_in, page_in
from zarrtrail.provenance.pages import pointers, steps_of
from zarrtrail.provenance.settings import config_of, flattened
from zarrtrail.provenance.software.environment import canonical
from zarrtrail.provenance.steps import entries, read_reference, text


@dataclass
class Origin:
    """A file or store, by all that a step which read it may hold of it."""

    codes: set[str] = field(default_factory=set)  # checksums and ISCCs
    steps: list[Json] = field(default_factory=list)  # those that wrote it, which its results have inherited
    place: str | None = None  # its path or URI, which counts where its content is not known
    has_content: bool = True
    own_path: str | None = None  # from the results folder, if other results have the same content


@dataclass(frozen=True)
class Question:
    """What `find` asks. One step must fit all of `step`, `software` and `parameters`."""

    origin: Origin | None
    step: str | None
    software: str | None  # NAME or NAME==VERSION
    parameters: Mapping[str, Any]


class Fit(Flag):
    """Which halves of a question some steps answer."""

    NEITHER = 0
    ORIGIN = 1
    STEP = 2
    BOTH = 3


def _is_equal(recorded: Any, asked: Any) -> bool:
    """Whether two values are the same, as text or as numbers. `1.10` is text, and not the number 1.1."""
    if text(recorded) == text(asked) or str(recorded) == asked:
        return True
    if type(recorded) not in (int, float):
        return False
    with suppress(ValueError):
        number = json.loads(asked) if isinstance(asked, str) else asked
        return type(number) in (int, float) and recorded == number
    return False


def _has_software(step: Json, asked: str) -> bool:
    name, _, version = (part.strip() for part in asked.partition("=="))
    software, packages = step.get("software"), step.get(history.PACKAGES)
    used = list(packages.items()) if isinstance(packages, dict) else []
    if isinstance(software, dict):
        used += [(software.get(key), software.get("version")) for key in ("name", "entry_point")]
    used += [("snakemake", step["snakemake:version"])] if "snakemake:version" in step else []
    wanted = canonical(name)
    return any(
        canonical(text(found)) == wanted and fnmatch.fnmatchcase(text(number), version or "*")
        for found, number in used
    )


def _has_parameters(step: Json, asked: Mapping[str, Any], logbooks: Sequence[Logbook]) -> bool:
    settings = (step.get("parameters"), step.get("snakemake:wildcards"), config_of(step, logbooks))
    given = [found for values in settings if values for found in flattened(values)]
    return all(
        any(f".{name}".endswith(f".{key}") and _is_equal(value, wanted) for name, value in given)
        for key, wanted in asked.items()
    )


class Inquiry:
    """One question, put to many histories. What they share is looked at once."""

    def __init__(self, question: Question) -> None:
        self._question = question
        self._origin = question.origin or Origin()
        self._origins_runs = {history.execution(step) for step in self._origin.steps}
        self._origins_times = {text(step.get(history.RECORDED)) for step in self._origin.steps}
        asks_for_step = question.step or question.software or question.parameters
        self._wanted = (Fit.ORIGIN if question.origin else Fit.NEITHER) | (
            Fit.STEP if asks_for_step else Fit.NEITHER
        )
        self._pages: dict[str, Fit] = {}
        self._lists: dict[str, bool] = {}
        self.met_other_content = False  # a step read the origin's path when that held something else

    def _is_listed(self, checksum: str, logbooks: Sequence[Logbook]) -> bool:
        if checksum not in self._lists:
            self._lists[checksum] = False
            codes = list_in(logbooks, checksum).values()
            is_folded = (
                self._is_listed(code, logbooks) for code in codes if any(b.has_list(code) for b in logbooks)
            )
            self._lists[checksum] = not self._origin.codes.isdisjoint(codes) or any(is_folded)
        return self._lists[checksum]

    def _has_its_content(self, entry: Json, logbooks: Sequence[Logbook]) -> bool:
        origin, checksum = self._origin, text(entry.get("checksum"))
        codes = [text(entry.get("id")), checksum, *map(text, entry.get("zarrtrail:scenes") or ())]
        if not origin.codes.isdisjoint(codes):
            return not origin.own_path or read_reference(entry).place.endswith(f"/{origin.own_path}")
        stands_for_many = history.COUNT in entry or history.IMAGES in entry
        return stands_for_many and self._is_listed(checksum, logbooks)

    def _has_its_path(self, entry: Json, logbooks: Sequence[Logbook]) -> bool:
        """Whether an input lay at the origin's path, in it, or around it."""
        wanted, place = self._origin.place, read_reference(entry).place
        if not wanted:
            return False
        if history.COUNT in entry and wanted.startswith(f"{place}/"):
            return posixpath.relpath(wanted, place) in list_in(logbooks, text(entry.get("checksum")))
        return f"{place}/".startswith(f"{wanted}/") or f"{wanted}/".startswith(f"{place}/")

    def _is_origin(self, entry: Json, logbooks: Sequence[Logbook]) -> bool:
        """Whether an input is the origin: by its content where both have one, and else by its path."""
        if self._has_its_content(entry, logbooks):
            return True
        if not (self._origin.has_content and (entry.get("id") or entry.get("checksum"))):
            return self._has_its_path(entry, logbooks)
        if not self._origin.steps and read_reference(entry).place == self._origin.place:
            self.met_other_content = True
        return False

    def _comes_from_origin(self, step: Json, logbooks: Sequence[Logbook]) -> bool:
        if (
            text(step.get(history.RECORDED)) in self._origins_times
            and history.execution(step) in self._origins_runs
        ):
            return True
        read = (
            entry
            for key in ("inputs", "environment", "snakemake:snakefile")
            for entry in entries(step.get(key))
        )
        return any(self._is_origin(entry, logbooks) for entry in read)

    def _is_the_step(self, step: Json, logbooks: Sequence[Logbook]) -> bool:
        asked = self._question
        if asked.step and asked.step not in (step.get("name"), step.get("snakemake:rule")):
            return False
        if asked.software and not _has_software(step, asked.software):
            return False
        return not asked.parameters or _has_parameters(step, asked.parameters, logbooks)

    def _fit(self, steps: Iterable[Json], logbooks: Sequence[Logbook]) -> Fit:
        fit = Fit.NEITHER
        for step in (step for step in steps if not history.is_check(step)):
            if Fit.ORIGIN in self._wanted & ~fit and self._comes_from_origin(step, logbooks):
                fit |= Fit.ORIGIN
            if Fit.STEP in self._wanted & ~fit and self._is_the_step(step, logbooks):
                fit |= Fit.STEP
        return fit

    def _fit_of_page(self, first: str, logbooks: Sequence[Logbook]) -> Fit:
        """The fit of a page and all behind it. A chain may be longer than Python's stack is deep."""
        pending: list[tuple[str, list[str] | None]] = [(first, None)]
        while pending:
            name, behind = pending.pop()
            if behind is not None:
                for earlier in behind:
                    self._pages[name] |= self._pages[earlier]
            elif name not in self._pages:
                page = page_in(logbooks, name)
                steps = steps_of(page) if page else []
                self._pages[name] = self._fit(steps, logbooks)
                behind = [*page.after, *page.after_edits, *pointers(steps)] if page else []
                pending += [(name, behind), *((earlier, None) for earlier in behind)]
        return self._pages[first]

    def fits(self, steps: Sequence[Json], pages: Iterable[str], logbooks: Sequence[Logbook]) -> bool:
        """Whether a result with these steps and pages answers the question."""
        fit = self._fit(steps, logbooks)
        for page in (*pages, *pointers(steps)):
            fit |= self._fit_of_page(page, logbooks)
        return fit == self._wanted
