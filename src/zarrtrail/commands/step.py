"""`step`: record a block of Python, such as a notebook's cell."""

import inspect
import linecache
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from types import FrameType
from typing import Any
from uuid import uuid4

from zarrtrail.files.paths import StrPath, as_paths, on_disk, real
from zarrtrail.forms.options import check_mode
from zarrtrail.models.outcome import Mode
from zarrtrail.pool.keeping import existing_places
from zarrtrail.provenance.describing import make_step
from zarrtrail.provenance.software.code import Code, modules_used
from zarrtrail.provenance.software.environment import is_installed
from zarrtrail.provenance.software.tools import Tools, as_software
from zarrtrail.steps.command import CommandEngine
from zarrtrail.steps.project import Recording
from zarrtrail.steps.single import SingleJob, as_inputs, software_of

logger = logging.getLogger(__name__)


def _tools(caller: FrameType) -> Tools:
    """What the code around the block uses. A notebook's cell has no file, but Python keeps its text."""
    file = caller.f_code.co_filename
    cell = "".join(linecache.getlines(file)).encode()
    code = Code.read(real(file)) if os.path.isfile(file) else Code("cell.py", cell or None)
    return Tools(
        real("."),
        script=code if code.content else None,
        modules=tuple(modules_used(caller.f_code, caller.f_globals, set())),
        search=[real(folder) for folder in sys.path if not is_installed(Path(folder))],
    )


@contextmanager
def _recorded(job: SingleJob) -> Iterator[list[str]]:
    paths = list(job.given)
    with job.carrying_out(paths, ExitStack(), succeeded=lambda: None) as visit:
        yield paths
    for problem in visit.keeper.problems:
        logger.warning("%s: %s", problem.path, problem.message)


def step(
    name: str,
    *,
    inputs: StrPath | Iterable[StrPath] = (),
    outputs: StrPath | Iterable[StrPath],
    parameters: Mapping[str, Any] | None = None,
    software: str | None = None,
    software_version: str | None = None,
    category: str | None = None,
    description: str | None = None,
    mode: Mode = "full",
    stable: StrPath | Iterable[StrPath] = (),
    pool: StrPath | None = None,
    threads: int | None = None,
) -> AbstractContextManager[list[str]]:
    """Record the block of a `with` statement in its outputs, as `run` records a command.

    A block that raises records nothing. The statement's value lists the paths at which to read the inputs: a
    shallow or linked one is a full, private copy for that time.
    """
    check_mode(mode)
    frame = inspect.currentframe()
    assert frame and frame.f_back
    tools = _tools(frame.f_back)
    described = make_step(
        software_of(tools, software, software_version, as_software(Code("python"))),
        None,
        None,
        name=name,
        parameters=parameters,
        category=category,
        description=description,
    )
    results = [path.absolute() for path in as_paths(outputs)]  # the block may change the folder
    engine = CommandEngine(mode, results, pool and real(on_disk(pool)), existing_places(stable, "stable"), ())
    return _recorded(
        SingleJob("the block", described, tools, as_inputs(inputs), engine, Recording(uuid4()), threads)
    )
