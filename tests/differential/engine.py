"""Snakemake as the random trials run it: perhaps as an ordinary user, and perhaps killed half way."""

import ctypes
import itertools
import os
import signal
import sys
from functools import partial

import warm

_CHANGES = {"os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.chmod"}
# CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH and CAP_FOWNER, by which root ignores file modes.
_POWERS = (1, 2, 3)
_PR_CAPBSET_DROP, _CAPABILITIES_3 = 24, 0x20080522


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


def _become_ordinary():
    """Give up root's power over file modes, for this process and the programs that it starts."""
    libc = ctypes.CDLL(None)
    header, sets = (ctypes.c_uint32 * 2)(_CAPABILITIES_3, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, sets) == 0
    for power in _POWERS:
        assert libc.prctl(_PR_CAPBSET_DROP, power, 0, 0, 0) == 0
        for index in range(3):
            sets[index] &= ~(1 << power)
    assert libc.capset(header, sets) == 0


def _prepare(is_ordinary, killed_at):
    from snakemake import cli

    # No checksums, even of empty files. After a kill, Snakemake would skip a job whose flag was made again.
    parse = cli.parse_args

    def without_checksums(words):
        parser, arguments = parse(words)
        arguments.max_checksum_file_size = -1
        return parser, arguments

    cli.parse_args = without_checksums
    if is_ordinary and os.geteuid() == 0:
        _become_ordinary()
    if killed_at is not None:
        _die_at_change(killed_at)


def snakemake(folder, cores, *arguments, is_ordinary, killed_at=None):
    """Returns the exit status and the log. `killed_at` counts zarrtrail's changes to the file system."""
    words = ["--cores", str(cores), "--scheduler", "greedy", "--keep-going", "--rerun-incomplete"]
    words += ["--latency-wait", "0", *arguments]
    return warm.snakemake(folder, words, os.environ, partial(_prepare, is_ordinary, killed_at))
