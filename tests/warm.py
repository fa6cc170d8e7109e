"""Real Snakemake runs, each forked from a process that has done the imports already."""

import atexit
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from contextlib import suppress
from multiprocessing import forkserver
from pathlib import Path

import pytest

_STARTING = threading.Lock()


def _main(folder, words, environment, log, prepare):
    from warm_start import cli

    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    with open(log, "a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    if prepare:
        prepare()
    sys.argv = ["snakemake", *words]
    try:
        cli.main(words)
    finally:
        atexit._run_exitfuncs()


def snakemake(folder, words, environment, prepare=None):
    """Returns the exit status and the log. `prepare` is called first, in Snakemake's process."""
    context = multiprocessing.get_context("forkserver")
    with _STARTING, pytest.MonkeyPatch.context() as patch:
        context.set_forkserver_preload(["warm_start"])
        patch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        forkserver.ensure_running()
    with tempfile.NamedTemporaryFile("r", errors="backslashreplace") as log:
        process = context.Process(target=_main, args=(folder, words, dict(environment), log.name, prepare))
        process.start()
        try:
            process.join(600)
            assert process.exitcode is not None, f"Snakemake hangs:\n{log.read()}"
        finally:
            if process.exitcode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        return process.exitcode, log.read()
