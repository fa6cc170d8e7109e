"""Every use of Snakemake's private API, for versions 8.30 to 9."""

import functools
import hashlib
import inspect
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NoReturn, TypeAlias

import snakemake
from snakemake.exceptions import WorkflowError
from snakemake.io import IOFile
from snakemake.logging import logger

from zarrtrail.snakemake.facts import Code, Execution, JobFacts, Output

Workflow: TypeAlias = Any
Rule: TypeAlias = Any
Job: TypeAlias = Any

_OLDEST, _TOO_NEW = (8, 30), (10, 0)
_RUN_ARGUMENTS = {"threads", "jobid", "conda_env", "container_img", "use_singularity", "env_modules"}
_STAYS_FULL = {
    "protected": "its rule declares it protected()",
    "storage_object": "it goes to remote storage, where its source is not",
}


def stop(message: str) -> NoReturn:
    raise WorkflowError(f"zarrtrail: {message}") from None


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


def check_version(workflow: Workflow) -> None:
    version = tuple(int(number) for number in re.findall(r"\d+", snakemake.__version__)[:2])
    recognised = _OLDEST <= version < _TOO_NEW and hasattr(workflow, "_prepare_dag")
    if recognised:
        from snakemake.dag import DAG

        recognised = all(hasattr(DAG, name) for name in ("register_running", "postprocess", "needrun_jobs"))
    functions = (rule.run_func for rule in workflow.rules if has_action(rule))
    if not recognised or not all(
        set(function.__code__.co_varnames) >= _RUN_ARGUMENTS for function in functions
    ):
        stop(
            f"the include needs Snakemake 8.30 to 9, and does not recognise {snakemake.__version__}. "
            "Install a supported version, or wire the rules of zarrtrail.MODULE explicitly"
        )


def has_action(rule: Rule) -> bool:
    return rule.run_func is not None and not rule.norun


def is_main_process(workflow: Workflow) -> bool:
    return bool(workflow.is_main_process)


def _flags(file: Any) -> dict[str, Any]:
    return getattr(file, "flags", None) or {}


def produces(workflow: Workflow, path: str) -> bool:
    return any(output.match(path) for rule in workflow.rules for output in rule.output)


def _named(values: Any) -> dict[str, Any]:
    """Unnamed values go by their position."""
    named = dict(values.items())
    covered = {
        i for _, (start, end) in values._get_names() for i in range(start, start + 1 if end is None else end)
    }
    return {str(index): value for index, value in enumerate(values) if index not in covered} | named


def _output(job: Job, file: Any) -> Output:
    flags = _flags(file)
    reason = next((reason for flag, reason in _STAYS_FULL.items() if flags.get(flag)), None)
    if job.rule.workflow.workflow_settings.cache is not None and _is_cached(job.rule):
        reason = "it goes to Snakemake's cache, which other workflows share"
    return Output(str(file), bool(flags.get("directory")), bool(flags.get("update")), reason)


def _is_cached(rule: Rule) -> bool:
    return bool(getattr(rule, "cache", None) or rule.name in getattr(rule.workflow, "cache_rules", ()))


def outputs(job: Job) -> tuple[Output, ...]:
    return tuple(_output(job, file) for file in job.output)


def facts(job: Job, *, evaluate_params: bool = True) -> JobFacts:
    """Before a job's inputs exist, its params may not be computable, and must not be cached."""
    if evaluate_params:
        params = _named(job.params)
    else:
        written = {name: value for name, value in _named(job.rule.params).items() if not callable(value)}
        params = {name: _fill_in(value, job.wildcards_dict) for name, value in written.items()}
    return JobFacts(
        rule=job.rule.name,
        wildcards=dict(job.wildcards_dict or {}),
        params=params,
        inputs=tuple(map(str, job.input)),
        named_inputs={
            name: tuple(map(str, value)) if isinstance(value, list) else (str(value),)
            for name, value in job.input.items()
        },
        outputs=outputs(job),
    )


def _fill_in(value: Any, wildcards: dict[str, str] | None) -> Any:
    known = wildcards or {}
    return re.sub(r"\{(\w+)\}", lambda m: known.get(m[1], m[0]), value) if isinstance(value, str) else value


def _script(job: Job) -> Code | None:
    from snakemake import wrapper
    from snakemake.sourcecache import infer_source_file

    rule, cache = job.rule, job.rule.workflow.sourcecache
    if not (named := rule.script or rule.notebook or rule.wrapper):
        return None
    with suppress(Exception):  # Snakemake itself reports a script that it cannot load
        if rule.wrapper:
            file = wrapper.get_script(named, cache, prefix=rule.workflow.workflow_settings.wrapper_prefix)
        else:
            file = infer_source_file(job.format_wildcards(str(named)), rule.basedir)
        secret_free = "secret_free" in inspect.signature(file.get_path_or_uri).parameters
        with cache.open(file, "rb") as source:
            checksum = hashlib.sha256(source.read()).hexdigest()
        return Code(str(file.get_path_or_uri(**({"secret_free": True} if secret_free else {}))), checksum)
    return Code(str(named), None)


def execution(job: Job, arguments: dict[str, Any]) -> Execution:
    """From the arguments, because the job also names containers and environments that are not used."""
    conda, conda_file = arguments["conda_env"], None
    if conda and job.conda_env.file:
        conda_file = Code(
            str(job.rule.expand_conda_env(job.wildcards_dict, job.params, job.input).file),
            hashlib.sha256(job.conda_env.content).hexdigest(),
        )
    modules = arguments["env_modules"]
    return Execution(
        snakemake_version=snakemake.__version__,
        command=job.shellcmd,
        script=_script(job),
        conda_address=str(conda) if conda else None,
        conda_file=conda_file,
        container=job.container_img_url
        if arguments["use_singularity"] and arguments["container_img"]
        else None,
        env_modules=tuple(modules.names) if modules else (),
    )


def _single_jobs(jobs: Iterable[Job]) -> Iterator[Job]:
    for job in jobs:
        yield from job if job.is_group() else [job]


class Hooks:
    """Calls back into zarrtrail at the three moments that Snakemake has no public hook for."""

    def __init__(self, workflow: Workflow) -> None:
        self._workflow = workflow
        self._running: dict[int, Job] = {}

    def around_jobs(
        self, rule: Rule, track: Callable[[Job, dict[str, Any], Callable[[], None]], None]
    ) -> None:
        """`track` gets the job, the arguments of its action by name, and the action."""
        action = rule.run_func
        names = action.__code__.co_varnames[: action.__code__.co_argcount]

        @functools.wraps(action)
        def tracked(*values: Any) -> None:
            arguments = dict(zip(names, values, strict=False))
            track(self._running[arguments["jobid"]], arguments, lambda: action(*values))

        rule.run_func = tracked

    def after_parsing(
        self, parsed: Callable[[], None], scheduled: Callable[[list[Job], list[Job], bool], None]
    ) -> None:
        """`scheduled` is called in the main process, before the first job and after each checkpoint.

        It gets all jobs, those that have yet to start, and whether a checkpoint may still add more.
        """
        # The original, so that of several includes (in a module and its user) the last one alone counts.
        prepare = functools.partial(type(self._workflow)._prepare_dag, self._workflow)
        first = [parsed]

        def prepare_dag(*args: Any, **kwargs: Any) -> None:
            while first:
                first.pop()()
            prepare(*args, **kwargs)
            self._watch(self._workflow.dag, scheduled)

        self._workflow._prepare_dag = prepare_dag

    def _watch(self, dag: Any, scheduled: Callable[[list[Job], list[Job], bool], None]) -> None:
        workflow, postprocess, register_running = self._workflow, dag.postprocess, dag.register_running
        changed = True
        started: set[Job] = set()

        async def note_change(*args: Any, **kwargs: Any) -> None:
            nonlocal changed
            changed = True
            await postprocess(*args, **kwargs)

        def start(jobs: Iterable[Job]) -> None:
            nonlocal changed
            if not (workflow.dryrun or workflow.touch):
                if changed and workflow.is_main_process:
                    changed = False
                    waiting = [job for job in dag.needrun_jobs() if job not in started]
                    scheduled(list(dag.jobs), waiting, any(job.is_checkpoint for job in dag.needrun_jobs()))
                started.update(_single_jobs(jobs))
                self._running |= {dag.jobid(job): job for job in _single_jobs(jobs)}
            register_running(jobs)

        dag.postprocess, dag.register_running = note_change, start


def run_without_spawning(rule: Rule) -> None:
    """Snakemake starts itself again for a `run:` block, which fails if its own path has a space.

    A rule that names a command runs in a thread instead. The command is only shown.
    """
    rule.shellcmd = "# zarrtrail releases what is left and writes its reports"


def run_after_default_target(workflow: Workflow, last: Rule) -> None:
    """Make a rule wait for the default target's files, and a target whenever that is one.

    The user's own rule stays as it is: adding to its inputs would change `{input}` and rerun it.
    """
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
