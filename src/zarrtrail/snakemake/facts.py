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
from zarrtrail.provenance.software.code import Code
from zarrtrail.snakemake.words import words_in

_TOUCH = re.compile(r"\btouch\s+([^;&|\n]*)")


@dataclass(frozen=True)
class JobFile:
    """An input or output."""

    path: str
    directory: bool = False
    update: bool = False
    touch: bool = False
    temporary: bool = False
    remote: str | None = None  # its URL, if `path` is where a storage plugin's local copy lies, or would
    has_own_endpoint: bool = False  # its storage plugin asks another server than the URL and environment say
    stays_private: str | None = None  # why Snakemake's own flags forbid dropping or sharing its pixels
    fixed_tail: str = ""  # of an output: what follows the last wildcard in the rule's pattern


def texts_in(value: Any, depth: int = 3) -> Iterator[str]:
    """The texts in a value, or in the lists and mappings in it, that are short enough to be paths."""
    if isinstance(value, str | os.PathLike):
        text = os.fsdecode(value)
        if 0 < len(text) < 4096 and "\0" not in text:
            yield text
    elif depth and isinstance(value, Mapping | list | tuple | set):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(item, depth - 1)


@dataclass(frozen=True)
class JobFacts:
    """A rule with its wildcards filled in."""

    rule: str
    wildcards: dict[str, str]
    params: dict[str, Any]
    inputs: tuple[JobFile, ...]
    named_inputs: dict[str, tuple[str, ...]]
    outputs: tuple[JobFile, ...]
    commands: tuple[str, ...] = ()  # its shell command, or the texts in its `run:` block
    fixed_params: frozenset[str] = frozenset()  # the texts among its params that all jobs of the rule have
    lacks_params: bool = False  # some cannot be computed before its inputs exist
    logs: tuple[str, ...] = ()  # its benchmark file too

    @cached_property
    def key(self) -> str:
        """A name for the job that is the same in every process and run."""
        outputs = [output.remote or output.path for output in self.outputs]
        return hashlib.sha256(
            ascii((self.rule, sorted(self.wildcards.items()), outputs)).encode()
        ).hexdigest()[:32]

    @cached_property
    def touched(self) -> set[str]:
        """The outputs that it creates empty: those marked `touch()`, and those that its command touches."""
        arguments = (found for command in self.commands for found in _TOUCH.findall(command))
        words = set(words_in(" ".join(arguments)))
        return {file.path for file in self.outputs if file.touch or file.path in words}

    @property
    def only_touches(self) -> bool:
        """Whether its results must be elsewhere than in its outputs."""
        return all(output.path in self.touched for output in self.outputs)

    def in_params(self) -> list[str]:
        """The texts among the params, any of which may be a path. `/` is more often a separator."""
        return [text for text in dict.fromkeys(texts_in(self.params)) if text != "/"]

    @cached_property
    def words(self) -> list[str]:
        """What may be a path or a glob in its command, or in a param that holds options."""
        texts = (*self.commands, *self.in_params())
        return list(dict.fromkeys(word for text in texts for word in words_in(text)))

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
                paths += texts_in(self.params[entry])
            else:
                paths.append(self._fill_in(entry, "in_place"))
        return paths


@dataclass(frozen=True)
class RulePaths:
    """The patterns of a rule's files, and whether Snakemake reads them while it plans."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    has_input_functions: bool
    plans_with_inputs: bool  # a params or resources function of its own takes `input`
    is_checkpoint: bool


@dataclass(frozen=True)
class WorkflowFacts:
    """What a workflow consists of, and how it was started."""

    snakemake_version: str
    snakefiles: tuple[str, ...]  # the main one first
    config_files: tuple[str, ...]
    config: Mapping[str, Any]
    arguments: tuple[str, ...]  # those that chose its targets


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
    starts_programs: bool = False  # the block calls `shell()`
    conda_address: str | None = None  # a folder, or the name of an existing environment
    conda_file: Code | None = None
    conda_pin_file: Code | None = None  # if the environment was installed from one
    container: str | None = None
    container_file: str | None = None
    env_modules: tuple[str, ...] = ()
