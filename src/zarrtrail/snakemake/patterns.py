"""The patterns of a workflow's inputs and outputs, and what they say about a path.

They cover the rules that have no job in this run. A wildcard is taken for one part of a path.
"""

import fnmatch
import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from zarrtrail.files.paths import real
from zarrtrail.snakemake.facts import JobFile, RulePaths

Expressions = Mapping[str, Sequence[tuple[JobFile, re.Pattern[str]]]]
Glob = tuple[str, ...]


def _touches(pattern: Glob, path: Path) -> bool:
    """Whether a pattern may name a path, lie in it or hold it."""
    return all(map(fnmatch.fnmatchcase, path.parts, pattern))


class RulePatterns:
    """The input and output patterns of all rules."""

    def __init__(
        self, rules: Mapping[str, RulePaths], outputs: Expressions, workdir: Path, results: str
    ) -> None:
        self.rules = rules
        self._expressions = outputs
        self._workdir = workdir
        self._results = Path(results)

    def _globs(self, patterns: Iterable[str]) -> list[Glob]:
        paths = (real(self._workdir / pattern) for pattern in patterns)
        return [tuple(re.sub(r"\{.*\}", "*", glob.escape(part)) for part in path.parts) for path in paths]

    @cached_property
    def _outputs(self) -> dict[str, list[Glob]]:
        return {name: self._globs(rule.outputs) for name, rule in self.rules.items()}

    @cached_property
    def _inputs(self) -> dict[str, list[Glob]]:
        return {name: self._globs(rule.inputs) for name, rule in self.rules.items()}

    def rules_near(self, path: Path) -> set[str]:
        """The rules with an output that may name a path, lie in it or hold it."""
        return {
            name for name, globs in self._outputs.items() if any(_touches(found, path) for found in globs)
        }

    def is_an_output(self, folder: Path) -> bool:
        """Whether a rule's output matches a path exactly. A wildcard may match raw data too."""
        # As a rule may spell it, which may be through a link to the results folder.
        spellings = [str(folder), os.path.relpath(folder, self._workdir)]
        results = real(self._workdir / self._results)
        if folder.is_relative_to(results):
            spellings.append(str(self._results / folder.relative_to(results)))
        expressions = (found for outputs in self._expressions.values() for _, found in outputs)
        return any(expression.match(spelled) for expression in expressions for spelled in spellings)

    def existing_outputs(self) -> Iterator[Path]:
        """The paths that the outputs match, also those of jobs that this run does not need."""
        for pattern in {os.path.join(*parts) for globs in self._outputs.values() for parts in globs}:
            yield from map(Path, glob.iglob(pattern))

    def rule_with_output_in(self, folder: Path) -> str | None:
        """A rule with an output that lies in a folder, whatever its wildcards are."""
        fixed = tuple(map(glob.escape, folder.parts))
        having = (
            name for name, globs in self._outputs.items() if any(g[: len(fixed)] == fixed for g in globs)
        )
        return next(having, None)

    @cached_property
    def _planning(self) -> dict[str, list[Glob]]:
        """For each rule, the files that Snakemake may read for it while it plans."""
        found = {name: self._inputs[name] for name, rule in self.rules.items() if rule.plans_with_inputs}
        for name in (name for name, rule in self.rules.items() if rule.is_checkpoint):
            found[name] = [*found.get(name, ()), *self._outputs[name]]
        return found

    def planning_reader(self, store: Path) -> str | None:
        """A rule for which Snakemake reads a store while it plans."""
        for name, globs in self._planning.items():
            for pattern in globs:
                is_above = len(pattern) <= len(store.parts)
                if _touches(pattern, store) and (is_above or pattern[len(store.parts) - 1] != "*"):
                    return name
        return None

    @cached_property
    def may_plan_with_stores(self) -> bool:
        """Whether planning may need a file that a shallow store has dropped."""
        inputs = (pattern for globs in self._inputs.values() for pattern in globs)
        lie_in_stores = any(part.endswith(".zarr") for pattern in inputs for part in pattern[:-1])
        return bool(self._planning) or lie_in_stores

    def tails_in(self, store: Path, *, outputs: bool) -> set[str]:
        """The inputs, and perhaps `outputs`, that may lie in a store, as globs from its root."""
        depth = len(store.parts)
        kinds = (self._inputs, self._outputs) if outputs else (self._inputs,)
        patterns = (pattern for kind in kinds for globs in kind.values() for pattern in globs)
        inside = (found for found in patterns if len(found) > depth and found[depth - 1] != "*")
        return {"/".join(pattern[depth:]) for pattern in inside if _touches(pattern, store)}


def home_of(results: str, outputs: Expressions) -> str:
    """The folder for zarrtrail's own files. Snakemake allows none of them in a rule's output."""
    for file, _ in (output for files in outputs.values() for output in files):
        if file.directory and Path(os.path.abspath(results)).is_relative_to(os.path.abspath(file.path)):
            return f"{os.path.normpath(file.path)}-zarrtrail"
    return results
