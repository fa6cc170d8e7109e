"""The system calls that a shared file system charges for."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np

from data import Field
from harness import ZARRTRAIL, Bench, Command, require, run
from plates import Plate
from tables import table

_KINDS = {
    "open": ("open", "openat", "openat2"),
    "stat": (
        "stat",
        "lstat",
        "fstat",
        "newfstatat",
        "statx",
        "access",
        "faccessat",
        "faccessat2",
        "readlink",
    ),
    "list": ("getdents64",),
    "create or remove": ("mkdir", "mkdirat", "rmdir", "unlink", "unlinkat", "link", "linkat"),
    "rename": ("rename", "renameat", "renameat2"),
    "fsync": ("fsync", "fdatasync", "syncfs"),
}
_COMMANDS = ("snapshot", "normalize", "restore")


def _count(command: Command, summary: Path) -> list[int]:
    traced = ",".join(f"?{call}" for calls in _KINDS.values() for call in calls)
    run(["strace", "-f", "-c", "--seccomp-bpf", "-e", f"trace={traced}", "-o", summary, *command])
    rows = (line.split() for line in summary.read_text().splitlines())
    counts = Counter({row[-1]: int(row[3]) for row in rows if row[3].isdecimal()})
    require(counts["openat"], "strace saw the command")
    return [sum(counts[call] for call in calls) for calls in _KINDS.values()]


def _measure(folder: Path, field: Field, images: int) -> tuple[list[int], list[int]]:
    """The chunks, images and commands of one plate, and the calls of each kind by each command."""
    plate, summary = Plate(folder, field, images, 0), folder / "strace.txt"
    plate.fresh_result()
    calls = _count(plate.snapshot, summary) + _count(plate.normalize, summary)
    plate.require_dropped("zarrtrail")
    calls += _count([*ZARRTRAIL, "restore", plate.result], summary)
    raw, restored = (len(list(store.glob("*/*/*/*/*/*/*"))) for store in (plate.raw, plate.result))
    require(raw == restored, "every chunk came back")
    return [raw, images, 1], calls


def file_operations(bench: Bench) -> str:
    """File operations"""
    if not shutil.which("strace"):
        return "Not measured: strace is not installed."
    images, chunk = bench.scale(18, 1), bench.scale(16, 64)
    # Three plates, with more chunks or more images than the first, give the three unknowns.
    plates = [(Field(128, 1), images), (Field(128, 1, chunk), images), (Field(128, 1), 3 * images)]
    sizes, calls = zip(*(_measure(bench.folder / str(n), *p) for n, p in enumerate(plates)), strict=True)
    costs = np.linalg.solve(sizes, calls).reshape(3, len(_COMMANDS), len(_KINDS))
    rows = [
        [f"`{command}`", unit, *(f"{round(cost, 1) + 0:,g}" for cost in costs[which, index])]
        for index, command in enumerate(_COMMANDS)
        for which, unit in enumerate(("chunk", "image", "command"))
    ]
    note = (
        "Images have one level, and a share of their folders and wells. A command's share holds its imports."
    )
    return table(["Command", "For each", *_KINDS], rows, note)
