"""Whether this Snakemake is one whose private API we know, and stopping a run if it is not."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeAlias

import snakemake
from snakemake.exceptions import WorkflowError

Workflow: TypeAlias = Any
Rule: TypeAlias = Any
SnakemakeJob: TypeAlias = Any
_OLDEST = (8, 30)
_TOO_NEW = (10, 0)
_RUN_ARGUMENTS = {
    "threads",
    "resources",
    "jobid",
    "bench_iteration",
    "conda_env",
    "container_img",
    "use_singularity",
    "env_modules",
}


def stop(message: str) -> NoReturn:
    raise WorkflowError(f"zarrtrail: {message}") from None


def unrecognised(what: str) -> NoReturn:
    stop(
        f"the include needs Snakemake 8.30 to 9, and does not recognise {snakemake.__version__}: {what}. "
        "Install a supported version, or wire the rules of zarrtrail.MODULE explicitly"
    )


@contextmanager
def recognising() -> Iterator[None]:
    """Stop the run with a clear message if the code inside misses a part of the private API."""
    try:
        yield
    except AttributeError as error:
        unrecognised(str(error))


def snakemake_version() -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", snakemake.__version__)[:2])


@recognising()
def check_version(workflow: Workflow) -> None:
    if not _OLDEST <= snakemake_version() < _TOO_NEW:
        unrecognised("its number is outside that range")
    for rule in filter(has_action, workflow.rules):
        missing = _RUN_ARGUMENTS - set(rule.run_func.__code__.co_varnames)
        if missing:
            unrecognised(f"a rule's action has no argument {min(missing)}")


def has_action(rule: Rule) -> bool:
    return rule.run_func is not None and not rule.norun
