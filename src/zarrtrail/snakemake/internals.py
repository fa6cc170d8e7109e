"""Every use of Snakemake's private API, for versions 8.30 to 9. What is missing there raises."""

import dis
import functools
import inspect
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any, NoReturn, Protocol, TypeAlias

import snakemake
from snakemake.exceptions import WorkflowError
from snakemake.io import IOFile
from snakemake.logging import logger

from zarrtrail.snakemake.facts import Code, Execution, File, JobFacts

Workflow: TypeAlias = Any
Rule: TypeAlias = Any
Job: TypeAlias = Any

_OLDEST, _RULE_CACHES, _TOO_NEW = (8, 30), (9, 17), (10, 0)
_RUN_ARGUMENTS = {
    "threads",
    "jobid",
    "bench_iteration",
    "conda_env",
    "container_img",
    "use_singularity",
    "env_modules",
}
_STAYS_FULL = {
    "protected": "its rule declares it protected()",
    "storage_object": "it goes to remote storage, where its source is not",
}
_FIELD = re.compile(r"\{((?:input|output|wildcards|params)\b[^{}:]*)(?::q)?\}")


def stop(message: str) -> NoReturn:
    raise WorkflowError(f"zarrtrail: {message}") from None


def unrecognised(what: str) -> NoReturn:
    stop(
        f"the include needs Snakemake 8.30 to 9, and does not recognise {snakemake.__version__}: {what}. "
        "Install a supported version, or wire the rules of zarrtrail.MODULE explicitly"
    )


@contextmanager
def _recognising() -> Iterator[None]:
    try:
        yield
    except AttributeError as error:
        unrecognised(str(error))


def inform(message: str) -> None:
    logger.info(f"zarrtrail: {message}")


class _ToSnakemake(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logger.warning(f"zarrtrail: {record.getMessage()}")


def forward_warnings() -> None:
    ours = logging.getLogger("zarrtrail")
    if not any(isinstance(handler, _ToSnakemake) for handler in ours.handlers):
        ours.addHandler(_ToSnakemake(logging.WARNING))
        ours.propagate = False


def _version() -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", snakemake.__version__)[:2])


@_recognising()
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


@_recognising()
def output_patterns(rule: Rule) -> list[tuple[File, re.Pattern[str]]]:
    """Each output with its wildcards, and the expression that matches its paths."""
    return [(File(str(file), bool(file.flags.get("directory"))), file.regex()) for file in rule.output]


@_recognising()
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


def _file(file: Any, cached: bool = False) -> File:
    flags = file.flags
    reason = next((reason for flag, reason in _STAYS_FULL.items() if flags.get(flag)), None)
    return File(
        str(file),
        directory=bool(flags.get("directory")),
        update=bool(flags.get("update")),
        touch=bool(flags.get("touch")),
        remote=str(file.storage_object.query) if file.is_storage else None,
        stays_full="it goes to Snakemake's cache, which other workflows share" if cached else reason,
    )


def _early_params(job: Job) -> tuple[Any, bool]:
    """Before a job's inputs exist its params may not be computable, and must not be cached in the job."""
    expand = functools.partial(job.rule.expand_params, job.wildcards_dict, job.input, job.output, None)
    with suppress(Exception):  # the user's functions
        params = expand()[0]
        return params, "<TBD>" in (value for value in params if isinstance(value, str))
    with suppress(Exception):  # Snakemake itself reports a wrong wildcard
        return expand(omit_callable=True)[0], True
    return type(job.rule.params)(), True


def _command(job: Job, params: Any) -> str:
    values = {"input": job.input, "output": job.output, "wildcards": job.wildcards, "params": params}

    def fill(field: re.Match[str]) -> str:
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            return f"{{{field[1]}}}".format(**values)
        return field[0]

    return _FIELD.sub(fill, job.rule.shellcmd or "")


@_recognising()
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
        outputs=tuple(_file(file, is_cached(job.rule)) for file in job.output),
        command=_command(job, params),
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


class Listener(Protocol):
    """What `Hooks` calls. All but `parsed` are called in the main process alone."""

    def parsed(self) -> Rule | None:
        """Returns our last rule, if the workflow has it."""

    def scheduled(self, jobs: list[Job], waiting: list[Job], undecided: bool) -> None:
        """Before the first job and after each checkpoint. `undecided`: a checkpoint may still add jobs."""

    def starting(self, jobs: list[Job]) -> None: ...

    def ended(self, success: bool) -> None: ...


class Hooks:
    """Calls back into zarrtrail at the moments that Snakemake has no public hook for."""

    @_recognising()
    def __init__(self, workflow: Workflow, listener: Listener) -> None:
        self._workflow, self._listener = workflow, listener
        self._running: dict[int, Job] = {}
        self._last: Rule | None = None
        # The original, so that of several includes (in a module and its user) the last one alone counts.
        prepare = functools.partial(type(workflow)._prepare_dag, workflow)
        first, onstart = [self._parsed], workflow._onstart

        @_recognising()
        def prepare_dag(*args: Any, **kwargs: Any) -> None:
            while first:
                first.pop()()
            prepare(*args, **kwargs)
            self._watch(workflow.dag)
            if self._last:
                _share_outputs(workflow.persistence, self._last)
                # So that a missing file is blamed on the user's own target.
                targets = sorted(workflow.dag.targetrules, key=lambda rule: rule is self._last)
                workflow.dag.targetrules = dict.fromkeys(targets).keys()

        def check_then_start(log: Any) -> None:
            if "register_running" not in vars(workflow.dag):
                unrecognised("it built its DAG without calling zarrtrail, so no job would be tracked")
            onstart(log)

        workflow._prepare_dag, workflow._onstart = prepare_dag, check_then_start

    def _parsed(self) -> None:
        def then_ended(handler: Callable[[Any], None], success: bool) -> Callable[[Any], None]:
            def handle(log: Any) -> None:
                handler(log)
                if self._running and self._workflow.is_main_process:
                    self._listener.ended(success)

            return handle

        workflow = self._workflow
        workflow._onsuccess = then_ended(workflow._onsuccess, True)
        workflow._onerror = then_ended(workflow._onerror, False)
        if last := self._listener.parsed():
            self._last = last
            _run_last(workflow, last)

    def _watch(self, dag: Any) -> None:
        workflow, postprocess, register_running = self._workflow, dag.postprocess, dag.register_running
        changed = True

        async def note_change(*args: Any, **kwargs: Any) -> None:
            nonlocal changed
            changed = True
            await postprocess(*args, **kwargs)

        def start(jobs: Iterable[Job]) -> None:
            nonlocal changed
            if not (workflow.dryrun or workflow.touch):
                single = [job for given in jobs for job in (given if given.is_group() else [given])]
                if changed and workflow.is_main_process:
                    changed, started, needed = False, set(self._running.values()), list(dag.needrun_jobs())
                    waiting = [job for job in needed if job not in started]
                    self._listener.scheduled(list(dag.jobs), waiting, any(j.is_checkpoint for j in needed))
                if workflow.is_main_process:
                    self._listener.starting(single)
                self._running |= {dag.jobid(job): job for job in single}
            register_running(jobs)

        dag.postprocess, dag.register_running = note_change, start

    def around_jobs(
        self, rule: Rule, track: Callable[[Job, dict[str, Any], Callable[[], None]], None]
    ) -> None:
        """`track` gets the job, the arguments of its action by name, and the action."""
        action = rule.run_func
        names = action.__code__.co_varnames[: action.__code__.co_argcount]

        @functools.wraps(action)
        def tracked(*values: Any) -> None:
            arguments = dict(zip(names, values, strict=False))
            if arguments["jobid"] not in self._running:
                unrecognised("it started a job without calling zarrtrail")
            track(self._running[arguments["jobid"]], arguments, lambda: action(*values))

        rule.run_func = tracked

    def finished(self) -> list[Job]:
        """The jobs that have succeeded in this run, if they would have left a trace in `.snakemake`."""
        workflow = self._workflow
        shared = "PERSISTENCE" in {usage.name for usage in workflow.storage_settings.shared_fs_usage}
        if workflow.remote_execution_settings.immediate_submit or not (shared or workflow.local_exec):
            return []
        return [job for job in self._running.values() if workflow.dag.finished(job)]

    def unfinished(self) -> list[Job]:
        """The jobs that have started and not succeeded. At the end of a run, they have failed."""
        return [job for job in self._running.values() if not self._workflow.dag.finished(job)]

    def jobs_are_local(self) -> bool:
        return bool(self._workflow.local_exec)


def _share_outputs(persistence: Any, last: Rule) -> None:
    """A lock on our reports, or a mark that they are being written, would refuse a second run."""
    locked, incomplete, shared = (
        persistence.all_outputfiles,
        persistence.incomplete,
        set(map(str, last.output)),
    )

    async def is_incomplete(job: Job) -> Any:
        return [] if job.rule is last else await incomplete(job)

    persistence.incomplete = is_incomplete
    persistence.all_outputfiles = lambda: (file for file in locked() if file not in shared)


def _run_last(workflow: Workflow, last: Rule) -> None:
    """Make a rule wait for the default target's files, and a target whenever that is one.

    The user's own rule stays as it is: adding to its inputs would change `{input}` and rerun it.
    """
    # Snakemake starts itself again for a `run:` block, which fails if its own path has a space. A rule that
    # names a command runs in a thread instead. The command is only shown.
    last.shellcmd = "# zarrtrail drops what is left and writes its reports"
    if workflow.default_target in (None, last.name):
        return
    default = workflow.get_rule(workflow.default_target)
    if default.output:
        last.input.extend(IOFile(file, rule=last) for file in default.output)
        last.dependencies.update(dict.fromkeys(last.input, default.name))
    else:
        last.input.extend(default.input)
        last.dependencies.update(default.dependencies)
        last.input_modifier = default.input_modifier
    settings = workflow.dag_settings
    only_a_part = settings.target_jobs or (settings.batch and not settings.batch.is_final)
    if not only_a_part and (not settings.targets or default.name in settings.targets):
        settings.targets = frozenset({*settings.targets, default.name, last.name})
