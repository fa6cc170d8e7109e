"""The folder `code/` of a project's export: the code as it was when it ran, from the logbook's copies."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from zarrtrail.files.documents import Json
from zarrtrail.models.logbook import WorkflowRun
from zarrtrail.models.provenance import CODE_ROLES
from zarrtrail.provenance import history
from zarrtrail.provenance.logbook import Logbook, list_in
from zarrtrail.provenance.steps import RecordedStep

CONFIG = "code/zarrtrail-config.json"
_ELSEWHERE = "from-elsewhere"
_EARLIER = "earlier-code"


@dataclass
class ProjectCode:
    """The files of code, by their paths in the export."""

    run: WorkflowRun | None
    files: dict[str, bytes] = field(default_factory=dict)
    snakefile: str | None = None
    lacking: list[str] = field(default_factory=list)  # those of which no logbook has a copy

    @property
    def has_earlier_versions(self) -> bool:
        return any(path.startswith(f"{_EARLIER}/") for path in self.files)

    @property
    def has_files_from_elsewhere(self) -> bool:
        return any(path.startswith(f"code/{_ELSEWHERE}/") for path in self.files)


def _run_behind(steps: Sequence[RecordedStep], logbooks: Sequence[Logbook]) -> WorkflowRun | None:
    """The run in which the last of these jobs ran."""

    def start(run: WorkflowRun) -> datetime:
        return history.time_of({"started": run.started})

    times = [history.time_of(step.raw) for step in steps if step.rule]
    runs = (run for logbook in logbooks for run in logbook.runs() if times and start(run) <= max(times))
    return max(runs, key=start, default=None)


def _code_of(step: RecordedStep, logbooks: Sequence[Logbook]) -> Iterator[tuple[str, str]]:
    """The path and checksum of each script, module, Snakefile and environment file that a step used."""
    for key in ("snakemake:snakefile", "inputs", "environment"):
        for found in step.references(key):
            is_code = found.name != "container" and (key != "inputs" or found.name in CODE_ROLES)
            if not (is_code and found.place.startswith("/") and found.code.startswith("sha256:")):
                continue
            if found.listed:
                listed = list_in(logbooks, found.code)
                yield from ((posixpath.join(found.place, path), code) for path, code in listed.items())
            else:
                yield found.place, found.code


class _Layout:
    """Where a file goes. A workflow that lay outside the working directory goes into `workflow/`."""

    def __init__(self, workdirs: Sequence[str], run: WorkflowRun | None) -> None:
        self._homes = dict.fromkeys(workdirs, "")
        if run and run.snakefile.startswith("../"):
            self._homes[posixpath.dirname(os.path.normpath(f"{run.workdir}/{run.snakefile}"))] = "workflow/"

    def place_of(self, path: str) -> str:
        path = os.path.normpath(path)
        for home in sorted(self._homes, key=len, reverse=True):
            if path.startswith(f"{home}/"):
                return self._homes[home] + path[len(home) + 1 :]
        # Its package's name stays with it, and no more of this machine's folders.
        return "/".join((_ELSEWHERE, *Path(path).parts[1:][-2:]))


def _versions(
    current: dict[str, str], used: Sequence[tuple[str, str]], snakefile: str | None
) -> dict[str, str]:
    """The checksum of each file of code, by its path in the export. Earlier versions get a folder apart."""
    # A script that no job of the last run used may have been edited since it made a result.
    latest = current | {place: checksum for place, checksum in used if f"code/{place}" != snakefile}
    versions = {f"code/{place}": checksum for place, checksum in latest.items()}
    for place, checksum in used:
        if checksum != latest.get(place):
            versions[f"{_EARLIER}/{checksum.removeprefix('sha256:')[:12]}/{place}"] = checksum
    return versions


def _copy_of(checksum: str, logbooks: Sequence[Logbook], run: WorkflowRun | None) -> bytes | None:
    """A file's content. In the config, a path into the project loses this machine's folders."""
    copies = (logbook.code(checksum) for logbook in logbooks)
    content = next((copy for copy in copies if copy is not None), None)
    if content and run and checksum in (run.config, *run.config_files.values()):
        return re.sub(re.escape(os.fsencode(run.workdir)) + rb"(?![\w.-])", b".", content)
    return content


def project_code(
    steps: Sequence[Json], logbooks: Sequence[Logbook], projects: Sequence[str], *, with_config: bool
) -> ProjectCode:
    """The code behind some steps, which ran in one of the folders `projects`. The latest version counts."""
    ran = list(map(RecordedStep, steps))
    run = _run_behind(ran, logbooks)
    layout = _Layout([*projects, *([run.workdir] if run else [])], run)
    code = ProjectCode(run)
    current: dict[str, str] = {}
    if run:
        listed = run.code | (run.config_files if with_config else {})
        current = {layout.place_of(f"{run.workdir}/{path}"): checksum for path, checksum in listed.items()}
        code.snakefile = "code/" + layout.place_of(f"{run.workdir}/{run.snakefile}")
    used = [(layout.place_of(path), checksum) for step in ran for path, checksum in _code_of(step, logbooks)]
    versions = _versions(current, used, code.snakefile)
    if run and with_config:
        versions[CONFIG] = run.config

    for path, checksum in sorted(versions.items()):
        content = _copy_of(checksum, logbooks, run)
        if content is None:
            code.lacking.append(path)
        else:
            code.files[path] = content
    if code.snakefile not in code.files:
        code.snakefile = None
    return code
