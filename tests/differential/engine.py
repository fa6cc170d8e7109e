"""Real Snakemake runs, each forked from a process that has done the imports already."""

import itertools
import multiprocessing
import os
import pkgutil
import signal
import sys
from contextlib import suppress

import zarrtrail

_CHANGES = {"os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.chmod"}
_PRELOADED = ("zarrtrail.commands.", "zarrtrail.snakemake.", "zarrtrail.reports.")

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        *("snakemake.cli", "snakemake.api", "snakemake.workflow", "snakemake.executors.local", "zarr"),
        *(f"snakemake_executor_plugin_{name}" for name in ("slurm", "slurm_jobstep", "cluster_generic")),
        *(
            module.name
            for module in pkgutil.walk_packages(zarrtrail.__path__, "zarrtrail.")
            if module.name.startswith(_PRELOADED)
        ),
    ]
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


def _main(folder, log, arguments, killed_at):
    from snakemake import cli

    os.setsid()
    os.chdir(folder)
    with open(log, "w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    if killed_at is not None:
        _die_at_change(killed_at)
    sys.argv = ["snakemake", *arguments]
    # No checksums, not even of empty files. After a kill, Snakemake would skip a job whose flag was remade.
    cli.parse_size_in_bytes = lambda _: -1
    cli.main([*arguments, "--max-checksum-file-size", "0"])


def snakemake(folder, *arguments, killed_at=None):
    """Returns the exit status and the log. `killed_at` counts zarrtrail's changes to the file system."""
    log = folder.with_suffix(".log")
    process = _context.Process(target=_main, args=(folder, log, list(arguments), killed_at))
    process.start()
    try:
        process.join(300)
        assert process.exitcode is not None, f"Snakemake hangs:\n{log.read_text()}"
    finally:
        if process.exitcode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return process.exitcode, log.read_text()
