"""The output patterns of a workflow's rules, and what they say about a path."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from zarrtrail.snakemake.facts import File
from zarrtrail.steps.engines import TIMESTAMP, rules_in_history
from zarrtrail.store.files import real

Patterns = Mapping[str, Sequence[tuple[File, re.Pattern[str]]]]


class RuleOutputs:
    """A wildcard may match raw data too, so a pattern alone does not show that a store is an output."""

    def __init__(self, patterns: Patterns, workdir: Path, results: str) -> None:
        self._patterns, self._workdir, self._results = patterns, workdir, Path(results)
        self._globs = {
            rule: [
                [re.sub(r"\{.*\}", "*", glob.escape(part)) for part in real(workdir / file.path).parts]
                for file, _ in outputs
            ]
            for rule, outputs in patterns.items()
        }

    def rules_near(self, path: Path) -> set[str]:
        """The rules with an output that may name a path, lie in it or hold it."""
        return {
            rule
            for rule, globs in self._globs.items()
            if any(all(map(fnmatch.fnmatchcase, path.parts, parts)) for parts in globs)
        }

    def has_rule(self, rule: str) -> bool:
        return rule in self._patterns

    def made(self, store: Path) -> bool:
        """Whether Snakemake's timestamp, or the store's own history, shows that a matching rule made it."""
        near = self.rules_near(store)
        for folder in (folder for folder in (store, *store.parents) if (folder / TIMESTAMP).exists()):
            # As a rule may spell it, which may be through a link to the results folder.
            spellings = [str(folder), os.path.relpath(folder, self._workdir)]
            if folder.is_relative_to(results := real(self._workdir / self._results)):
                spellings.append(str(self._results / folder.relative_to(results)))
            patterns = (pattern for outputs in self._patterns.values() for _, pattern in outputs)
            if any(pattern.match(spelled) for pattern in patterns for spelled in spellings):
                return True
        return bool(near and near.intersection(rules_in_history(store)))

    def existing(self) -> Iterator[Path]:
        """The paths that the patterns match, also those of jobs that this run does not need."""
        for pattern in {os.path.join(*parts) for globs in self._globs.values() for parts in globs}:
            yield from map(Path, glob.iglob(pattern))


def home_of(results: str, patterns: Patterns) -> str:
    """The folder for zarrtrail's own files. Snakemake allows none of them in a rule's output."""
    for file, _ in (output for outputs in patterns.values() for output in outputs):
        if file.directory and Path(os.path.abspath(results)).is_relative_to(os.path.abspath(file.path)):
            return f"{os.path.normpath(file.path)}-zarrtrail"
    return results
