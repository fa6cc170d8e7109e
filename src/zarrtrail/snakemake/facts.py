"""What the rest of zarrtrail knows of a Snakemake job. Paths are as the Snakefile spells them."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from zarrtrail.models.errors import InputError


@dataclass(frozen=True)
class Output:
    path: str
    directory: bool = False
    update: bool = False
    stays_full: str | None = None  # why Snakemake's own flags forbid making it shallow


@dataclass(frozen=True)
class JobFacts:
    rule: str
    wildcards: dict[str, str]
    params: dict[str, Any]
    inputs: tuple[str, ...]
    named_inputs: dict[str, tuple[str, ...]]
    outputs: tuple[Output, ...]

    @property
    def key(self) -> str:
        """The same in the main process and in the job's own."""
        return hashlib.sha256(ascii((self.rule, sorted(self.wildcards.items()))).encode()).hexdigest()[:32]

    def texts_in_params(self) -> Iterator[str]:
        """A rule may name a store there, and have only a flag file as its input."""
        for value in self.params.values():
            for item in value if isinstance(value, list | tuple) else [value]:
                if isinstance(item, str) or hasattr(item, "__fspath__"):
                    text = str(item)
                    if 0 < len(text) < 4096 and "\0" not in text:
                        yield text

    def modified(self, declared: tuple[str, ...]) -> list[str]:
        """The stores that it changes in place, each declared by an input's or param's name, or its path."""
        paths = [output.path for output in self.outputs if output.update]
        for entry in declared:
            if entry in self.named_inputs:
                paths += self.named_inputs[entry]
            elif entry in self.params:
                paths.append(str(self.params[entry]))
            else:
                try:
                    paths.append(entry.format(**self.wildcards))
                except (KeyError, IndexError, ValueError):
                    key = f"zarrtrail.steps.{self.rule}.in_place"
                    raise InputError(
                        f"wrong config: {key}: {entry!r} has a wildcard that the rule lacks"
                    ) from None
        return paths


@dataclass(frozen=True)
class Code:
    """A script, notebook, wrapper or environment file."""

    location: str
    sha256: str | None


@dataclass(frozen=True)
class Execution:
    """How a job is really run."""

    snakemake_version: str
    command: str | None = None
    script: Code | None = None
    conda_address: str | None = None  # a folder, or the name of an existing environment
    conda_file: Code | None = None
    container: str | None = None
    env_modules: tuple[str, ...] = ()
