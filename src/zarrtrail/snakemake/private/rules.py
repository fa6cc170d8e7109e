"""The facts of a workflow and its rules."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any

import snakemake

from zarrtrail.snakemake.facts import JobFile, RulePaths, WorkflowFacts
from zarrtrail.snakemake.private.versions import Rule, Workflow, recognising, snakemake_version

_RULE_CACHES = (9, 17)  # from this version on, a rule itself knows whether it is cached


def is_main_process(workflow: Workflow) -> bool:
    return bool(workflow.is_main_process)


@recognising()
def output_patterns(rule: Rule) -> list[tuple[JobFile, re.Pattern[str]]]:
    """Each output with its wildcards, and the expression that matches its paths."""
    return [(JobFile(str(file), bool(file.flags.get("directory"))), file.regex()) for file in rule.output]


def _users_functions(value: Any, depth: int = 6) -> Iterator[Callable[..., Any]]:
    """The user's own functions in a param or resource, which Snakemake may have wrapped several times."""
    inner = getattr(value, "_evaluator", None) or getattr(value, "callable", None)
    own_folder = os.path.dirname(snakemake.__file__) + os.sep
    if isinstance(value, FunctionType) and value.__code__.co_filename.startswith(own_folder):
        wrapped = [cell.cell_contents for cell in value.__closure__ or ()]
    elif inner:
        wrapped = [inner]
    else:
        wrapped = []
        if isinstance(value, FunctionType | MethodType | functools.partial):
            yield value
    if depth == 0:
        return
    for found in wrapped:
        yield from _users_functions(found, depth - 1)


def _takes_input(value: Any) -> bool:
    """Whether Snakemake calls a function of the user's own with a job's inputs, to compute this."""
    return any("input" in inspect.signature(function).parameters for function in _users_functions(value))


@recognising()
def rule_paths(rule: Rule) -> RulePaths:
    resources = dict(rule.resources.items()) if rule.resources else {}
    functions = (*rule.params, *resources.values())
    patterns = [file for file in rule.input if isinstance(file, str) and not _is_function(file)]
    return RulePaths(
        inputs=tuple(map(str, patterns)),
        outputs=tuple(map(str, rule.output)),
        has_input_functions=len(patterns) < len(rule.input),
        plans_with_inputs=any(map(_takes_input, functions)),
        is_checkpoint=bool(rule.is_checkpoint),
    )


def _is_function(file: Any) -> bool:
    return callable(getattr(file, "_file", None)) or bool(getattr(file, "callable", None))


def results_pathvar(workflow: Workflow) -> str | None:
    """The workflow's `results` pathvar. Snakemake 8 has none."""
    pathvars = getattr(workflow, "pathvars", None)
    return str(pathvars.apply("<results>")) if pathvars else None


@recognising()
def declared_envvars(workflow: Workflow) -> tuple[str, ...]:
    return tuple(workflow.envvars)


@recognising()
def local_copies(workflow: Workflow) -> tuple[str, bool]:
    """The folder of the storage plugins' local copies, and whether they are kept after the run."""
    settings = workflow.storage_settings
    return str(settings.local_storage_prefix), bool(settings.keep_storage_local)


def is_cached(rule: Rule) -> bool:
    if rule.workflow.workflow_settings.cache is None:
        return False
    return bool(
        rule.cache.output if snakemake_version() >= _RULE_CACHES else rule.workflow.cache_rules.get(rule.name)
    )


@recognising()
def unshared_files(workflow: Workflow) -> list[str]:
    """Which of the files that zarrtrail relies on do not lie on a file system that all jobs share."""
    if workflow.is_main_process and workflow.local_exec:
        return []
    shared = {usage.name for usage in workflow.storage_settings.shared_fs_usage}
    needed = {"INPUT_OUTPUT": "inputs and outputs", "PERSISTENCE": "the folder .snakemake"}
    return [what for usage, what in needed.items() if usage not in shared]


def location_of(source_file: Any) -> str:
    secret_free = "secret_free" in inspect.signature(source_file.get_path_or_uri).parameters
    return str(source_file.get_path_or_uri(**({"secret_free": True} if secret_free else {})))


@recognising()
def workflow_facts(workflow: Workflow) -> WorkflowFacts:
    settings = workflow.dag_settings
    arguments = sorted(map(str, settings.targets))
    for option, rules in (("--until", settings.until), ("--omit-from", settings.omit_from)):
        arguments += [option, *sorted(map(str, rules))] if rules else []
    return WorkflowFacts(
        snakemake_version=snakemake.__version__,
        snakefiles=tuple(map(location_of, workflow.included)),
        config_files=tuple(filter(os.path.isfile, map(str, workflow.configfiles))),
        config=workflow.config,
        arguments=tuple(arguments),
    )
