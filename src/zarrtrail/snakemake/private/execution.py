"""How a job is really run: its Snakefile, script, environment and container."""

import inspect
from contextlib import suppress
from pathlib import Path
from typing import Any

import snakemake
from snakemake.exceptions import WorkflowError

from zarrtrail.provenance.software.code import Code, modules_used
from zarrtrail.snakemake.facts import Execution
from zarrtrail.snakemake.private.rules import location_of
from zarrtrail.snakemake.private.versions import Rule, SnakemakeJob, Workflow


def _read(workflow: Workflow, file: Any) -> Code:
    with workflow.sourcecache.open(file, "rb") as source:
        return Code(location_of(file), source.read())


def snakefile_of(rule: Rule) -> str:
    """The file that holds the rule's action, also where `use rule` took it from a module."""
    return str(inspect.unwrap(rule.run_func).__code__.co_filename)


def read_snakefile(workflow: Workflow, location: str) -> Code:
    from snakemake.sourcecache import infer_source_file

    with suppress(OSError, WorkflowError):
        return _read(workflow, infer_source_file(location))
    return Code(location)


def _script(job: SnakemakeJob) -> Code | None:
    from snakemake import wrapper
    from snakemake.sourcecache import infer_source_file

    rule, workflow = job.rule, job.rule.workflow
    named = rule.script or rule.notebook or rule.wrapper
    if not named:
        return None
    with suppress(OSError, WorkflowError):  # Snakemake itself reports a script that it cannot load
        if rule.wrapper:
            prefix = workflow.workflow_settings.wrapper_prefix
            file = wrapper.get_script(named, workflow.sourcecache, prefix=prefix)
        else:
            file = infer_source_file(job.format_wildcards(str(named)), rule.basedir)
        return _read(workflow, file) if file else Code(str(named))
    return Code(str(named))


def _pin_file(prefix: str) -> Code | None:
    """The pin file that conda used. Snakemake copies each file that it tries beside the environment."""
    pins = Path(f"{prefix}.pin.txt")
    return Code.read(pins) if pins.exists() and not Path(f"{prefix}.yaml").exists() else None


def execution_of(job: SnakemakeJob, arguments: dict[str, Any], snakefile: Code) -> Execution:
    """How a job is run. Its action's `arguments` tell which container and environment are really used."""
    rule = job.rule
    action = inspect.unwrap(job.rule.run_func)
    conda = arguments["conda_env"]
    conda_file = None
    modules = arguments["env_modules"]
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
        modules=tuple(modules_used(action.__code__, action.__globals__, set())) if rule.is_run else (),
        starts_programs=rule.is_run and "shell" in action.__code__.co_names,
        conda_address=str(conda) if conda else None,
        conda_file=conda_file,
        conda_pin_file=_pin_file(str(conda)) if conda_file else None,
        container=job.container_img_url if image else None,
        container_file=str(image) if image else None,
        env_modules=tuple(modules.names) if modules else (),
    )
