"""A job as a step of a history, without the user typing any of it."""

import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from zarrtrail.files.documents import Json, serialize
from zarrtrail.models.provenance import (
    CONFIG,
    CONFIG_FILE,
    FORMAT,
    STEP_FORMAT,
    UNKNOWN_VERSION,
    DataReference,
    Software,
    Step,
)
from zarrtrail.provenance import secrets
from zarrtrail.provenance.jsonable import jsonable
from zarrtrail.provenance.software.code import Code
from zarrtrail.provenance.software.commands import invocations_in
from zarrtrail.provenance.software.environment import is_installed
from zarrtrail.provenance.software.tools import Tools, as_software, code_reference, keep_copy
from zarrtrail.snakemake.facts import Execution, JobFacts
from zarrtrail.snakemake.named_config.values import (
    command_without_config,
    named_values,
    params_without_config,
)
from zarrtrail.snakemake.settings import StepSettings
from zarrtrail.steps.cache import Cache
from zarrtrail.steps.ledger import Ledger
from zarrtrail.steps.project import Project

logger = logging.getLogger(__name__)

_INLINE_CONFIG_BYTES = 600


def _tools(job: JobFacts, how: Execution, workdir: Path) -> Tools:
    in_conda = Path(how.conda_address) if how.conda_address and os.path.isdir(how.conda_address) else None
    commands = [how.command] if how.command else [text for text in job.commands if " " in text]
    invocations = [found for command in commands for found in invocations_in(command)]
    if not how.command:  # most texts in a `run:` block are no commands
        invocations = [found for found in invocations if how.starts_programs and shutil.which(found.program)]
    return Tools(
        workdir,
        invocations,
        how.script,
        how.modules,
        # Snakemake hands its own path to a script, and a Snakefile may have added to it.
        search=[workdir / folder for folder in sys.path if not is_installed(Path(folder))],
        conda_prefix=in_conda,
        is_out_of_sight=bool(how.container or how.env_modules or (how.conda_address and not in_conda)),
    )


def _software(job: JobFacts, settings: StepSettings, how: Execution, tools: Tools) -> Software:
    rule = f"rule {job.rule}"
    if not (settings.software or settings.version):
        return tools.main(rule) or as_software(how.snakefile, rule)
    name = settings.software or job.rule
    version = settings.version or tools.version_of(name)
    if not version:
        logger.warning("the version of %s is unknown; set zarrtrail.steps.%s.version", name, job.rule)
    return Software(name=name, version=version or UNKNOWN_VERSION)


def _environments(how: Execution, cache: Cache, workdir: Path) -> Iterator[DataReference]:
    if how.container:
        # The digest that the rule asks for, or else the checksum of the image file that really runs.
        pinned = re.search(r"@(sha256:[0-9a-f]{64})$", how.container)
        image = workdir / (how.container_file or "")
        digest = pinned[1] if pinned else None
        if not digest and image.is_file():
            digest = cache.reference(image).checksum
        yield code_reference(Code(how.container), "container", workdir).model_copy(
            update={"checksum": digest}
        )
    if how.conda_pin_file:
        yield code_reference(how.conda_pin_file, "conda pin file", workdir)
    if how.conda_address:
        yield code_reference(how.conda_file or Code(how.conda_address), "conda environment", workdir)
    if how.env_modules:
        yield DataReference(id=" ".join(how.env_modules), name="environment modules")


@cache
def _git_state(snakefile: str) -> Json | None:
    """The commit of the Snakefile's repository, and whether that file or a tracked one differs from it."""

    def git(*words: str) -> str:
        command = ["git", "--no-optional-locks", "-C", os.path.dirname(os.path.abspath(snakefile)), *words]
        return subprocess.run(command, capture_output=True, check=True, errors="replace").stdout.strip()

    with suppress(OSError, subprocess.CalledProcessError):
        commit = git("rev-parse", "HEAD")
        tracked = git("ls-files", "--", os.path.basename(snakefile))
        return {"commit": commit, "dirty": not tracked or bool(git("status", "--porcelain", "-uno"))}
    return None


def _config(job: JobFacts, how: Execution, ledger: Ledger) -> Json:
    """The keys of the step that hold the config values which its code names."""
    values = secrets.mask(named_values(how, job.params))
    if not values:
        return {}
    data = serialize(values)
    if len(data) <= _INLINE_CONFIG_BYTES:
        return {CONFIG: values, FORMAT: STEP_FORMAT}
    return {CONFIG_FILE: ledger.keep_config(data).to_dict(), FORMAT: STEP_FORMAT}


def step_of(job: JobFacts, how: Execution, settings: StepSettings, project: Project) -> Step:
    """The step of a job, with its code and without its data."""
    secrets.learn_secrets(how.config, how.envvars)
    folder = project.workdir.path
    tools = _tools(job, how, folder)
    environments = list(_environments(how, project.cache, folder))
    for code in filter(None, (how.snakefile, how.conda_file, how.conda_pin_file)):
        keep_copy(code, project.logbook)
    extra = {
        "snakemake:rule": job.rule,
        "snakemake:wildcards": job.wildcards,
        "snakemake:snakefile": code_reference(how.snakefile, "Snakefile", folder).to_dict(),
        "snakemake:version": how.snakemake_version,
        "zarrtrail:command": command_without_config(how),
        "zarrtrail:workflow": _git_state(how.snakefile.location),
        "zarrtrail:packages": tools.packages,
        **_config(job, how, project.ledger),
    }
    return Step.model_validate(
        {
            "name": job.rule,
            "software": _software(job, settings, how, tools),
            "category": settings.category,
            "description": settings.description,
            "parameters": jsonable(params_without_config(job.params, how.config)) or None,
            "inputs": [*tools.references(project.logbook), *environments[1:]],
            "environment": environments[0] if environments else None,
            **{key: jsonable(value) for key, value in extra.items() if value},
        }
    )
