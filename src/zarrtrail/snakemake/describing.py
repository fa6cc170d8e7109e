"""A job as a step of a history, without the user typing any of it."""

import hashlib
import logging
import os
import re
import shlex
import subprocess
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
    DataReference,
    Software,
    Step,
)
from zarrtrail.provenance import references, secrets
from zarrtrail.provenance.jsonable import jsonable
from zarrtrail.snakemake.facts import Code, Execution, JobFacts
from zarrtrail.snakemake.named_config.values import (
    command_without_config,
    named_values,
    params_without_config,
)
from zarrtrail.snakemake.packages import environment_of, imported_packages
from zarrtrail.snakemake.settings import StepSettings
from zarrtrail.steps.cache import Cache
from zarrtrail.steps.ledger import Ledger
from zarrtrail.steps.workdir import Workdir

logger = logging.getLogger(__name__)

_SCRIPT_ENDINGS = (".py", ".r", ".sh", ".jl", ".groovy", ".ijm", ".m", ".cppipe")
_INLINE_CONFIG_BYTES = 600


def _software(job: JobFacts, settings: StepSettings, how: Execution) -> Software:
    if not (settings.software or settings.version):
        return Software(name="snakemake", version=how.snakemake_version, entry_point=f"rule {job.rule}")
    name = settings.software or job.rule
    environment = environment_of(how)
    version = settings.version or (environment.version(name) if environment else None)
    if not version:
        logger.warning("the version of %s is unknown; set zarrtrail.steps.%s.version", name, job.rule)
    return Software(name=name, version=version or "unknown")


def _reference(code: Code, name: str, workdir: Path) -> DataReference:
    if references.is_uri(code.location):
        found = references.uri_reference(code.location, name)
    elif (workdir / code.location).exists():
        found = DataReference(uri=(workdir / code.location).resolve().as_uri(), name=name)
    else:
        found = DataReference(id=code.location, name=name)
    if code.content is None:
        return found
    return found.model_copy(update={"checksum": f"sha256:{hashlib.sha256(code.content).hexdigest()}"})


def _environments(how: Execution, cache: Cache, workdir: Path) -> Iterator[DataReference]:
    if how.container:
        # The digest that the rule asks for, or else the checksum of the image file that really runs.
        pinned = re.search(r"@(sha256:[0-9a-f]{64})$", how.container)
        image = workdir / (how.container_file or "")
        digest = pinned[1] if pinned else None
        if not digest and image.is_file():
            digest = cache.reference(image).checksum
        yield _reference(Code(how.container), "container", workdir).model_copy(update={"checksum": digest})
    if how.conda_address:
        yield _reference(how.conda_file or Code(how.conda_address), "conda environment", workdir)
    if how.env_modules:
        yield DataReference(id=" ".join(how.env_modules), name="environment modules")


def _scripts_in(command: str | None, workdir: Path) -> Iterator[Path]:
    with suppress(ValueError, OSError):  # not every command splits like a plain one
        for word in (word.rstrip(";") for word in shlex.split(command or "")):
            if word.lower().endswith(_SCRIPT_ENDINGS) and (workdir / word).is_file():
                yield (workdir / word).resolve()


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


def step_of(
    job: JobFacts,
    how: Execution,
    settings: StepSettings,
    files: dict[Path, str | None],
    workdir: Workdir,
    ledger: Ledger,
) -> Step:
    """The step of a job. `files` are its inputs that are no stores, with the URLs of remote ones."""
    secrets.learn_secrets(how.config, how.envvars)
    folder = workdir.path
    cache = Cache(workdir)
    files = files | {script: files.get(script) for script in _scripts_in(how.command, folder)}
    read = [cache.reference(path, remote) for path, remote in files.items()]
    read += [_reference(how.script, "script", folder)] if how.script else []
    scripts = [Code(str(path), path.read_bytes()) for path in files if path.suffix.lower() in (".py", ".r")]
    environments = list(_environments(how, cache, folder))
    extra = {
        "snakemake:rule": job.rule,
        "snakemake:wildcards": job.wildcards,
        "snakemake:snakefile": _reference(how.snakefile, "Snakefile", folder).to_dict(),
        "zarrtrail:command": command_without_config(how),
        "zarrtrail:workflow": _git_state(how.snakefile.location),
        "zarrtrail:packages": imported_packages(how, [*scripts, *filter(None, [how.script])]),
        **_config(job, how, ledger),
    }
    return Step.model_validate(
        {
            "name": job.rule,
            "software": _software(job, settings, how),
            "category": settings.category,
            "description": settings.description,
            "parameters": jsonable(params_without_config(job.params, how.config)) or None,
            "inputs": [*read, *environments[1:]],
            "environment": environments[0] if environments else None,
            **{key: jsonable(value) for key, value in extra.items() if value},
        }
    )
