"""The config key `zarrtrail`."""

import difflib
import fnmatch
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Self
from uuid import UUID

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from zarrtrail.files.addresses import given
from zarrtrail.files.paths import real
from zarrtrail.files.urls import is_remote
from zarrtrail.models.base import Text, explain
from zarrtrail.models.errors import InputError
from zarrtrail.models.outcome import Contract, Mode, default_mode


def _as_list(value: Any) -> Any:
    values = value if isinstance(value, list | tuple | set) else [value]
    if isinstance(value, str) and re.search(r"[,;\n]", re.sub(r"\{.*?\}", "", value)):
        raise ValueError(f"{value!r} would be one entry; write a list, such as [first, second]")
    return [os.fspath(item).strip() if isinstance(item, str | Path) else item for item in values]


def _as_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, not yes or no")
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def _as_version(value: Any) -> Any:
    if isinstance(value, float):
        raise ValueError(
            f"YAML read the number {value}, and would read 1.10 as 1.1; put the version in quotes"
        )
    return value if isinstance(value, str | bool | list | dict) else str(value)


def _as_folder(value: Any) -> Any:
    return os.path.normpath(value) if value and isinstance(value, str | Path) else value


def _suggestion(word: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"did you mean {close[0]!r}?" if close else f"the choices are {', '.join(sorted(known))}"


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_with_values(cls, value: Any) -> Any:
        """Refuse unknown keys, and drop the null ones, whose entries may all be commented out."""
        if not isinstance(value, dict):
            if value is None:
                return {}
            raise ValueError(f"expected keys with values, not {value!r}")
        for key in value.keys() - cls.model_fields.keys():
            raise ValueError(f"unknown key {key!r}; {_suggestion(str(key), cls.model_fields)}")
        return {key: item for key, item in value.items() if item is not None}


Patterns = Annotated[tuple[Text, ...], BeforeValidator(_as_list)]


class StepSettings(_Section):
    """The settings of one rule."""

    software: Text | None = None
    version: Annotated[Text, BeforeValidator(_as_version)] | None = None
    category: Text | None = None
    description: str | None = None
    in_place: Patterns = ()
    scope: Text | None = None
    mode: Mode | None = None
    reads_only: bool = False


class Settings(_Section):
    """zarrtrail's settings in a Snakemake workflow. config/README.md describes each."""

    results: Annotated[Text, BeforeValidator(_as_folder)] = "results"
    mode: Mode | None = None
    keep_full: Patterns = ()
    stable: Patterns = ()
    steps: dict[str, StepSettings] = Field(default_factory=dict)
    contract: Annotated[Contract, BeforeValidator(_as_number)] | None = None
    image: Text | None = None
    task_id: UUID | None = None
    embed_iscc: bool = False

    @classmethod
    def read(cls, value: object, rules: Collection[str], results: str | None = None) -> Self:
        """The settings in a config. `results` is the workflow's own results folder, if it names one.

        A misspelt rule is an error: it would otherwise lose the protection that it was meant to get.
        """
        try:
            settings = cls.model_validate(value)
        except ValidationError as error:
            raise InputError(f"wrong config: {explain(error, 'zarrtrail')}") from None
        names = [("keep_full", entry) for entry in settings.keep_full if not re.search(r"[/.*?{]", entry)]
        for key, name in (*names, *(("steps", name) for name in settings.steps)):
            if name not in rules:
                advice = _suggestion(name, rules) if rules else "put the include at the end of the Snakefile"
                raise InputError(
                    f"wrong config: zarrtrail.{key}: no rule above the include is named {name!r}; {advice}"
                )
        for name, step in settings.steps.items():
            if step.reads_only and step.in_place:
                raise InputError(
                    f"wrong config: zarrtrail.steps.{name}: give reads_only or in_place, not both"
                )
        if results and "results" not in settings.model_fields_set:
            return settings.model_copy(update={"results": os.path.normpath(results)})
        return settings

    def step(self, rule: str) -> StepSettings:
        return self.steps.get(rule) or StepSettings()

    def chosen_mode(self, rule: str | None) -> Mode | None:
        """The mode that the user has set for a rule's outputs, if any."""
        return self.step(rule or "").mode or self.mode

    def mode_of(self, rule: str | None) -> Mode:
        return self.chosen_mode(rule) or default_mode(self.contract, self.image, self.task_id)

    @property
    def saves_space(self) -> bool:
        """Whether the outputs of any rule are to be linked or shallow."""
        return any(self.mode_of(rule) != "full" for rule in (None, *self.steps))

    def stable_places(self, workdir: Path) -> tuple[Path, ...]:
        places = (
            given(place) if is_remote(place) else workdir / os.path.expanduser(place) for place in self.stable
        )
        return tuple(map(real, places))

    @staticmethod
    def not_stable(place: Path, what: str) -> str:
        """The message for a stable place that holds something which the workflow writes."""
        return f"wrong config: zarrtrail.stable: {place} holds {what}. Name only data that never changes"

    def modes(self) -> list[str]:
        by_rule = [f"{rule}: {step.mode}" for rule, step in self.steps.items() if step.mode]
        return [self.mode or "default", *by_rule]

    def keeps_full(self, rule: str | None, store: Path, workdir: Path) -> bool:
        """Whether `keep_full` names a store: by its rule, its path or name, or a folder above it."""
        paths = [store, *store.parents]
        names = {store.name, *map(str, paths), *(os.path.relpath(path, workdir) for path in paths)}
        for entry in self.keep_full:
            # A pattern that misses costs pixels, so Windows' separator is tried as well.
            spellings = {os.path.normpath(entry), os.path.normpath(entry.replace("\\", "/"))}
            patterns = spellings | {os.path.realpath(workdir / spelled) for spelled in spellings}
            globs = {re.sub(r"\{[^{}]*\}", "*", pattern) for pattern in patterns}
            if entry == rule or names & patterns or any(fnmatch.filter(names, glob) for glob in globs):
                return True
        return False
