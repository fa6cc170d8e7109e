"""The facts that come from Snakemake's private API, for versions 8.30 to 9. What is missing there raises."""

import dataclasses
import dis
import functools
import inspect
import logging
import os
import re
import sys
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn, TypeAlias

import snakemake
from snakemake.exceptions import WorkflowError
from snakemake.logging import logger

from zarrtrail.snakemake.facts import Code, Execution, File, JobFacts, RulePaths, texts_in
from zarrtrail.snakemake.words import filled_in

Workflow: TypeAlias = Any
Rule: TypeAlias = Any
Job: TypeAlias = Any

_OLDEST, _RULE_CACHES, _TOO_NEW = (8, 30), (9, 17), (10, 0)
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
_STAYS_PRIVATE = {
    "protected": "its rule declares it protected()",
    "storage_object": "it goes to remote storage, where its source is not",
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
    try:
        yield
    except AttributeError as error:
        unrecognised(str(error))


def inform(message: str) -> None:
    logger.info(f"zarrtrail: {message}")


class _ToSnakemake(logging.Handler):
    """Snakemake silences its own logger in the process that it starts for a `run:` block."""

    def __init__(self, is_silenced: bool) -> None:
        super().__init__(logging.WARNING)
        self._is_silenced = is_silenced

    def emit(self, record: logging.LogRecord) -> None:
        if self._is_silenced:
            sys.stderr.write(f"zarrtrail: {record.getMessage()}\n")
        else:
            logger.warning(f"zarrtrail: {record.getMessage()}")


@recognising()
def forward_warnings(workflow: Workflow) -> None:
    ours = logging.getLogger("zarrtrail")
    if not any(isinstance(handler, _ToSnakemake) for handler in ours.handlers):
        ours.addHandler(_ToSnakemake(workflow.exec_mode.name == "SUBPROCESS"))
        ours.propagate = False


def _version() -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", snakemake.__version__)[:2])


@recognising()
def check_version(workflow: Workflow) -> None:
    if not _OLDEST <= _version() < _TOO_NEW:
        unrecognised("its number is outside that range")
    for rule in filter(has_action, workflow.rules):
        if missing := _RUN_ARGUMENTS - set(rule.run_func.__code__.co_varnames):
            unrecognised(f"a rule's action has no argument {min(missing)}")


def has_action(rule: Rule) -> bool:
    return rule.run_func is not None and not rule.norun


def is_main_process(workflow: Workflow) -> bool:
    return bool(workflow.is_main_process)


@recognising()
def output_patterns(rule: Rule) -> list[tuple[File, re.Pattern[str]]]:
    """Each output with its wildcards, and the expression that matches its paths."""
    return [(File(str(file), bool(file.flags.get("directory"))), file.regex()) for file in rule.output]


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


def memory_of(resources: Any) -> int | None:
    """The bytes that a job has asked for."""
    megabytes = resources.get("mem_mb")
    return int(megabytes * 10**6) if isinstance(megabytes, int | float) and megabytes > 0 else None


def shadow_depth(job: Job) -> str | None:
    return str(job.rule.shadow_depth) if job.rule.shadow_depth else None


@recognising()
def local_copies(workflow: Workflow) -> tuple[str, bool]:
    """The folder of the storage plugins' local copies, and whether they are kept after the run."""
    settings = workflow.storage_settings
    return str(settings.local_storage_prefix), bool(settings.keep_storage_local)


def _named(values: Any) -> dict[str, Any]:
    """Unnamed values go by their position."""
    covered = {
        i for _, (start, end) in values._get_names() for i in range(start, start + 1 if end is None else end)
    }
    return {str(i): value for i, value in enumerate(values) if i not in covered} | dict(values.items())


def is_cached(rule: Rule) -> bool:
    if rule.workflow.workflow_settings.cache is None:
        return False
    return bool(rule.cache.output if _version() >= _RULE_CACHES else rule.workflow.cache_rules.get(rule.name))


def _file(file: Any) -> File:
    flags = file.flags
    return File(
        str(file),
        directory=bool(flags.get("directory")),
        update=bool(flags.get("update")),
        touch=bool(flags.get("touch")),
        temporary=bool(flags.get("temp")),
        remote=str(file.storage_object.query) if file.is_storage else None,
        stays_private=next((reason for flag, reason in _STAYS_PRIVATE.items() if flags.get(flag)), None),
    )


def _outputs(job: Job) -> Iterator[File]:
    for file, pattern in zip(job.output, job.rule.output, strict=True):
        output = dataclasses.replace(_file(file), fixed_tail=str(pattern).rpartition("}")[2])
        if is_cached(job.rule):
            cached = "it goes to Snakemake's cache, which other workflows share"
            output = dataclasses.replace(output, stays_private=cached)
        yield output


def _early_params(job: Job) -> tuple[Any, bool]:
    """Before a job's inputs exist its params may not be computable, and must not be cached in the job."""
    expand = functools.partial(job.rule.expand_params, job.wildcards_dict, job.input, job.output, None)
    with suppress(Exception):  # the user's functions
        params = expand()[0]
        return params, "<TBD>" in (value for value in params if isinstance(value, str))
    with suppress(Exception):  # Snakemake itself reports a wrong wildcard
        return expand(omit_callable=True)[0], True
    return type(job.rule.params)(), True


def _commands(job: Job, params: Any) -> tuple[str, ...]:
    """A job's shell command, or the texts in its `run:` block, filled in as far as that is possible now."""
    action = inspect.unwrap(job.rule.run_func)
    own = {
        "input": job.input,
        "output": job.output,
        "wildcards": job.wildcards,
        "params": params,
        "log": job.log,
    }
    templates = [job.rule.shellcmd] if job.rule.shellcmd else []
    if job.rule.is_run:
        templates += _texts_in_code(action.__code__)
    return tuple(filled_in(template, ChainMap(own, action.__globals__)) for template in templates)


def _texts_in_code(code: CodeType) -> Iterator[str]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _texts_in_code(constant)
        else:
            yield from texts_in(constant)


def handler_facts(handlers: Iterable[FunctionType]) -> JobFacts:
    """The handlers that run after the last job, as one job with their texts as its commands."""
    commands = []
    for handler in handlers:
        texts = list(_texts_in_code(handler.__code__))
        texts += texts_in(
            [handler.__globals__.get(name) for name in handler.__code__.co_names if name != "config"]
        )
        commands += [filled_in(text, handler.__globals__) for text in texts]
    return JobFacts("handlers", {}, {}, (), {}, (), commands=tuple(commands))


@recognising()
def facts(job: Job, *, early: bool = False) -> JobFacts:
    """`early` is for a job that has yet to start."""
    params, lacks_params = _early_params(job) if early else (job.params, False)
    return JobFacts(
        rule=job.rule.name,
        wildcards=dict(job.wildcards_dict or {}),
        params=_named(params),
        inputs=tuple(map(_file, job.input)),
        named_inputs={
            name: tuple(map(str, value)) if isinstance(value, list) else (str(value),)
            for name, value in job.input.items()
        },
        outputs=tuple(_outputs(job)),
        commands=_commands(job, params),
        fixed_params=frozenset(texts_in(list(job.rule.params), depth=4)),
        lacks_params=lacks_params,
    )


def _read(workflow: Workflow, file: Any) -> Code:
    secret_free = "secret_free" in inspect.signature(file.get_path_or_uri).parameters
    with workflow.sourcecache.open(file, "rb") as source:
        return Code(
            str(file.get_path_or_uri(**({"secret_free": True} if secret_free else {}))), source.read()
        )


def snakefile_of(rule: Rule) -> str:
    """The file that holds the rule's action, also where `use rule` took it from a module."""
    return str(inspect.unwrap(rule.run_func).__code__.co_filename)


def read_snakefile(workflow: Workflow, location: str) -> Code:
    from snakemake.sourcecache import infer_source_file

    with suppress(OSError, WorkflowError):
        return _read(workflow, infer_source_file(location))
    return Code(location)


def _script(job: Job) -> Code | None:
    from snakemake import wrapper
    from snakemake.sourcecache import infer_source_file

    rule, workflow = job.rule, job.rule.workflow
    if not (named := rule.script or rule.notebook or rule.wrapper):
        return None
    with suppress(OSError, WorkflowError):  # Snakemake itself reports a script that it cannot load
        if rule.wrapper:
            prefix = workflow.workflow_settings.wrapper_prefix
            file = wrapper.get_script(named, workflow.sourcecache, prefix=prefix)
        else:
            file = infer_source_file(job.format_wildcards(str(named)), rule.basedir)
        return _read(workflow, file) if file else Code(str(named))
    return Code(str(named))


def _modules_used(code: CodeType, scope: dict[str, Any], seen: set[CodeType]) -> Iterator[str]:
    """What a `run:` block imports, or takes from the imports of its Snakefile, also through helpers."""
    seen.add(code)
    for step in dis.get_instructions(code):
        value = scope.get(step.argval) if step.opname == "LOAD_GLOBAL" else step.argval
        if isinstance(value, FunctionType) and value.__globals__ is scope:
            value = value.__code__
        if isinstance(value, CodeType):
            yield from _modules_used(value, scope, seen) if value not in seen else ()
        elif step.opname == "IMPORT_NAME":
            yield step.argval
        elif step.opname == "LOAD_GLOBAL" and (isinstance(value, ModuleType) or callable(value)):
            yield module.__name__ if (module := inspect.getmodule(value)) else ""


def will_repeat(job: Job, arguments: dict[str, Any]) -> bool:
    """Whether `benchmark: repeat()` will run this job's action again."""
    return (
        arguments["bench_iteration"] is not None and arguments["bench_iteration"] + 1 < job.benchmark_repeats
    )


def execution(job: Job, arguments: dict[str, Any], snakefile: Code) -> Execution:
    """From the arguments, because the job also names containers and environments that are not used."""
    rule, action = job.rule, inspect.unwrap(job.rule.run_func)
    conda, conda_file, modules = arguments["conda_env"], None, arguments["env_modules"]
    if conda and job.conda_env.file:
        spec = rule.expand_conda_env(job.wildcards_dict, job.params, job.input)
        conda_file = Code(str(spec.file), job.conda_env.content)
    image = arguments["container_img"] if arguments["use_singularity"] else None
    return Execution(
        snakemake_version=snakemake.__version__,
        snakefile=snakefile,
        command=job.shellcmd,
        script=_script(job),
        config=action.__globals__.get("config", {}),
        action=action if rule.is_run else None,
        unfilled_command=rule.shellcmd,
        envvars=tuple(rule.workflow.envvars),
        modules=tuple(_modules_used(action.__code__, action.__globals__, set())) if rule.is_run else (),
        conda_address=str(conda) if conda else None,
        conda_file=conda_file,
        container=job.container_img_url if image else None,
        container_file=str(image) if image else None,
        env_modules=tuple(modules.names) if modules else (),
    )
