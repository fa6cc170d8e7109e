"""Real runs of Snakemake and of zarrtrail, each forked from a process that has done the imports already."""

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
from subprocess import CompletedProcess

import pytest

_STARTING = threading.Lock()


def no_flush(descriptor):
    """Stands in for `os.fsync`."""


def _main(command, folder, environment, outputs, prepare, flushes):
    from warm_start import PROGRAMS

    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for stream, output in enumerate(outputs, 1):
        with open(output, "a") as file:
            os.dup2(file.fileno(), stream)
    if not flushes:
        os.fsync = no_flush
    if prepare:
        prepare()
    sys.argv = command
    try:
        PROGRAMS[command[0]]()
    finally:
        atexit._run_exitfuncs()


def run(command, folder, environment, *, prepare=None, one_stream=False):
    """As `subprocess.run`. `prepare` is called first, in the new process."""
    context = multiprocessing.get_context("forkserver")
    with _STARTING, pytest.MonkeyPatch.context() as patch:
        context.set_forkserver_preload(["warm_start"])
        patch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
        forkserver.ensure_running()
    with _output() as stdout, _output() as stderr:
        outputs = (stdout.name, stdout.name if one_stream else stderr.name)
        arguments = (command, folder, dict(environment), outputs, prepare, os.fsync is not no_flush)
        process = context.Process(target=_main, args=arguments)
        process.start()
        try:
            process.join(600)
            assert process.exitcode is not None, f"{command[0]} hangs:\n{stdout.read()}{stderr.read()}"
        finally:
            if process.exitcode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        return CompletedProcess(command, process.exitcode, stdout.read(), stderr.read())


def _output():
    return tempfile.NamedTemporaryFile("r", errors="backslashreplace")


def snakemake(folder, words, environment, prepare=None):
    """Returns the exit status and the log."""
    done = run(["snakemake", *words], folder, environment, prepare=prepare, one_stream=True)
    return done.returncode, done.stdout
