"""Real Snakemake runs, each forked from a process that has done the imports already."""

import itertools
import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from multiprocessing import forkserver
from pathlib import Path

import pytest

_CHANGES = {"os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.chmod"}


def arguments(cores):
    return (
        *("--cores", str(cores), "--scheduler", "greedy", "--keep-going", "--rerun-incomplete"),
        *("--latency-wait", "0", "--max-checksum-file-size", "0"),
    )


def _is_in_zarrtrail(frame):
    """Whether the nearest caller from either program is zarrtrail. Snakemake's own crashes are not tested."""
    while frame:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in ("zarrtrail", "snakemake"):
            return package == "zarrtrail"
        frame = frame.f_back
    return False


def _die_at_change(number):
    changes = itertools.count()

    def hook(event, _):
        if event in _CHANGES and _is_in_zarrtrail(sys._getframe(1)) and next(changes) == number:
            os.killpg(0, signal.SIGKILL)

    sys.addaudithook(hook)


def _main(folder, log, words, killed_at):
    from differential.warm import cli

    os.setsid()
    os.chdir(folder)
    with open(log, "w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    if killed_at is not None:
        _die_at_change(killed_at)
    sys.argv = ["snakemake", *words]
    cli.main(words)


def snakemake(folder, words, killed_at=None):
    """Returns the exit status and the log. `killed_at` counts zarrtrail's changes to the file system."""
    log, context = folder.with_suffix(".log"), multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["differential.warm"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
        forkserver.ensure_running()
    process = context.Process(target=_main, args=(folder, log, words, killed_at))
    process.start()
    try:
        process.join(300)
        assert process.exitcode is not None, f"Snakemake hangs:\n{log.read_text()}"
    finally:
        if process.exitcode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return process.exitcode, log.read_text()
