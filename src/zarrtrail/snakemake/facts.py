"""What the rest of zarrtrail knows of Snakemake's jobs. Paths are as the Snakefile spells them."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import FunctionType
from typing import Any

from zarrtrail.models.errors import InputError

_FLAG_NAME = re.compile(
    r"(^|[/._-])(done|flag|ok|finished|completed?|success|sentinel|marker|stamp|touch)(\.txt)?$",
    re.IGNORECASE,
)
_WORD = re.compile(r"""[^\s;&|()<>="']+""")


@dataclass(frozen=True)
class File:
    """An input or output."""

    path: str
    directory: bool = False
    update: bool = False
    touch: bool = False
    remote: str | None = None  # its URL, if `path` is a storage plugin's local copy
    stays_full: str | None = None  # why Snakemake's own flags forbid making it shallow


def _texts(value: Any, depth: int = 3) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        if 0 < len(text := os.fsdecode(value)) < 4096 and "\0" not in text:
            yield text
    elif depth and isinstance(value, Mapping | list | tuple | set):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item, depth - 1)


@dataclass(frozen=True)
class JobFacts:
    """A rule with its wildcards filled in."""

    rule: str
    wildcards: dict[str, str]
    params: dict[str, Any]
    inputs: tuple[File, ...]
    named_inputs: dict[str, tuple[str, ...]]
    outputs: tuple[File, ...]
    command: str = ""
    lacks_params: bool = False  # some cannot be computed before its inputs exist

    @cached_property
    def key(self) -> str:
        """The same in the main process and in the job's own."""
        outputs = [output.remote or output.path for output in self.outputs]
        return hashlib.sha256(
            ascii((self.rule, sorted(self.wildcards.items()), outputs)).encode()
        ).hexdigest()[:32]

    @cached_property
    def flags(self) -> set[str]:
        """The outputs that only say that the job is done."""
        touched = {
            word
            for words in re.findall(r"\btouch\s+([^;&|\n]*)", self.command)
            for word in _WORD.findall(words)
        }
        files = (output for output in self.outputs if not output.directory)
        return {
            file.path for file in files if file.touch or file.path in touched or _FLAG_NAME.search(file.path)
        }

    @property
    def only_flags(self) -> bool:
        return all(output.path in self.flags for output in self.outputs)

    def in_params(self) -> list[str]:
        """The texts among the params, any of which may be a path. `/` is more often a separator."""
        return [text for text in dict.fromkeys(_texts(self.params)) if text != "/"]

    def in_command(self) -> list[str]:
        return [word for word in _WORD.findall(self.command) if ".zarr" in word and "://" not in word]

    def beside_flags(self) -> list[str]:
        """The stores that its flags may be named after: `a.zarr` for `a.done` and `a.zarr.done`."""
        return sorted(os.path.splitext(flag)[0].removesuffix(".zarr") + ".zarr" for flag in self.flags)

    def is_specific(self, spelled: str) -> bool:
        """Whether a path, or a part of one, holds the value of one of this job's wildcards."""
        return spelled != "." and any(value in spelled for value in self.wildcards.values())

    def is_shared(self, spelled: str) -> bool:
        """Whether a path is likely the same for all the jobs of a rule that has several."""
        return bool(self.wildcards) and not self.is_specific(spelled)

    def scope(self, setting: str | None) -> list[str]:
        return [self._fill_in(setting, "scope")] if setting else []

    def _fill_in(self, pattern: str, setting: str) -> str:
        try:
            return pattern.format(**self.wildcards)
        except (KeyError, IndexError, ValueError):
            key = f"zarrtrail.steps.{self.rule}.{setting}"
            raise InputError(f"wrong config: {key}: {pattern!r} has a wildcard that the rule lacks") from None

    def declared(self, in_place: Iterable[str]) -> list[str]:
        """The stores that the setting `in_place` names: by an input's or param's name, or by their path."""
        paths: list[str] = []
        for entry in in_place:
            if entry in self.named_inputs:
                paths += self.named_inputs[entry]
            elif entry in self.params:
                paths += _texts(self.params[entry])
            else:
                paths.append(self._fill_in(entry, "in_place"))
        return paths


@dataclass(frozen=True)
class Code:
    """A Snakefile, script, notebook, wrapper or environment file."""

    location: str
    content: bytes | None = None


@dataclass(frozen=True)
class Execution:
    """How a job is really run."""

    snakemake_version: str
    snakefile: Code
    command: str | None = None
    script: Code | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    action: FunctionType | None = None  # the body of a `run:` block
    unfilled_command: str | None = None  # as the Snakefile spells it, with its placeholders
    envvars: tuple[str, ...] = ()  # the names that the workflow declares
    modules: tuple[str, ...] = ()  # those that a `run:` block uses
    conda_address: str | None = None  # a folder, or the name of an existing environment
    conda_file: Code | None = None
    container: str | None = None
    container_file: str | None = None
    env_modules: tuple[str, ...] = ()
