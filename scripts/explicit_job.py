"""What the scripts of rules/module.smk share: checked inputs and params, the log, and plain errors."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import shipped_package  # noqa: F401

from zarrtrail.files import progress
from zarrtrail.files.paths import real
from zarrtrail.forms.ownership import directory_outputs_around
from zarrtrail.models.errors import InputError, RefusedError, ZarrtrailError, describe

logger = logging.getLogger("zarrtrail")


class Job:
    """The `snakemake` object that a script is given, with checks."""

    def __init__(self, snakemake: Any) -> None:
        self._snakemake = snakemake
        self.threads: int = snakemake.threads

    def inputs(self, name: str, *, required: bool = True) -> list[Path]:
        given = self._snakemake.input.get(name, [])
        if required and not given:
            raise InputError(f"the rule needs an input named `{name}`")
        return [Path(path) for path in ([given] if isinstance(given, str) else given)]

    def input(self, name: str) -> Path:
        first, *others = self.inputs(name)
        if others:
            raise InputError(f"the input `{name}` takes one path, not {len(others) + 1}")
        return first

    def store_to_change(self) -> Path:
        """Two swapped inputs must not make raw data shallow."""
        store = self.input("store")
        if not directory_outputs_around(real(store)):
            raise RefusedError(
                f"{store} is no rule's directory() output, and a pipeline's inputs are never changed. "
                "The input `store` names the step's result"
            )
        return store

    def output(self) -> Path:
        if len(self._snakemake.output) != 1:
            raise InputError(f"the rule takes one output, not {len(self._snakemake.output)}")
        return Path(self._snakemake.output[0])

    def outputs(self) -> dict[str, Any]:
        return dict(self._snakemake.output.items())

    def params(self, *optional: str, required: tuple[str, ...] = ()) -> dict[str, Any]:
        given, known = dict(self._snakemake.params.items()), (*required, *optional)
        if len(given) != len(self._snakemake.params):
            raise InputError("every param needs a name")
        if unknown := sorted(given.keys() - set(known)):
            raise InputError(f"unknown param `{unknown[0]}`; the rule takes {', '.join(known) or 'none'}")
        if missing := [name for name in required if name not in given]:
            raise InputError(f"the rule needs a param named `{missing[0]}`")
        return given


@contextmanager
def running(snakemake: Any) -> Iterator[Job]:
    """Messages go to the rule's log, and warnings to Snakemake's output too."""
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.WARNING)
    logs: list[logging.Handler] = [
        logging.FileHandler(log, "w", errors="backslashreplace") for log in snakemake.log
    ]
    for handler in (terminal, *logs):
        handler.setFormatter(logging.Formatter(f"zarrtrail: rule {snakemake.rule}: %(message)s"))
        logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        with progress.as_lines(logger.info):
            yield Job(snakemake)
    except (ZarrtrailError, OSError) as error:
        logger.error("%s", describe(error))
        sys.exit(1)
