"""A job as a provenance step, without the user typing any of it."""

import importlib.metadata
import logging
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from zarrtrail.models.provenance import DataReference, Software, Step
from zarrtrail.provenance import references
from zarrtrail.provenance.jsonable import jsonable
from zarrtrail.snakemake.facts import Code, Execution, JobFacts
from zarrtrail.snakemake.project import Project
from zarrtrail.snakemake.settings import StepSettings
from zarrtrail.store.documents import read_json

logger = logging.getLogger(__name__)

_SCRIPT_ENDINGS = (".py", ".r", ".sh", ".jl", ".groovy", ".ijm", ".m", ".cppipe")


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _installed_version(software: str, how: Execution) -> str | None:
    """In the environment that the step runs in, if we can look into it."""
    if how.container or how.env_modules:
        return None
    if not how.conda_address:
        return next((found.version for found in importlib.metadata.distributions(name=software)), None)
    prefix = Path(how.conda_address)
    for file in prefix.glob("conda-meta/*.json"):
        if _canonical(file.name.rsplit("-", 2)[0]) == _canonical(software):
            return str(read_json(file)["version"])
    packages = [str(folder) for folder in prefix.glob("lib/python*/site-packages")]
    return next(
        (found.version for found in importlib.metadata.distributions(name=software, path=packages)), None
    )


def _software(job: JobFacts, settings: StepSettings, how: Execution) -> Software:
    if not (settings.software or settings.version):
        return Software(name="snakemake", version=how.snakemake_version, entry_point=f"rule {job.rule}")
    name = settings.software or job.rule
    version = settings.version or _installed_version(name, how)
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
    return found.model_copy(update={"checksum": f"sha256:{code.sha256}"} if code.sha256 else {})


def _environments(how: Execution, workdir: Path) -> Iterator[DataReference]:
    if how.container:
        yield _reference(Code(how.container, None), "container", workdir)
    if how.conda_address:
        yield _reference(how.conda_file or Code(how.conda_address, None), "conda environment", workdir)
    if how.env_modules:
        yield DataReference(id=" ".join(how.env_modules), name="environment modules")


def _scripts_in(command: str | None, workdir: Path) -> Iterator[Path]:
    with suppress(ValueError, OSError):  # not every command splits like a plain one
        words = shlex.split(command or "")
        yield from (
            workdir / w for w in words if w.lower().endswith(_SCRIPT_ENDINGS) and (workdir / w).is_file()
        )


def step_of(job: JobFacts, how: Execution, files: list[Path], project: Project) -> Step:
    """`files` are the inputs that are not stores."""
    settings, workdir = project.settings.step(job.rule), project.ledger.workdir
    environments = list(_environments(how, workdir))
    read = [
        project.notes.reference(path) for path in dict.fromkeys([*files, *_scripts_in(how.command, workdir)])
    ]
    read += [_reference(how.script, "script", workdir)] if how.script else []
    extra = {
        "snakemake:rule": job.rule,
        "snakemake:wildcards": job.wildcards,
        "zarrtrail:command": how.command,
    }
    return Step.model_validate(
        {
            "name": job.rule,
            "software": _software(job, settings, how),
            "category": settings.category,
            "description": settings.description,
            "parameters": jsonable(job.params) or None,
            "inputs": [*read, *environments[1:]],
            "environment": environments[0] if environments else None,
            **{key: jsonable(value) for key, value in extra.items() if value},
        }
    )
