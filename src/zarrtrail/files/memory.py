"""How much memory the decoded pixels of one command or job may take, and how much is left."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from zarrtrail.files.limits import MIB
from zarrtrail.models.errors import InputError

_VARIABLE = "ZARRTRAIL_MEMORY_MIB"
_USUAL = 768 * MIB
_LEAST = 16 * MIB
_FOR_THE_PROGRAM = 200 * MIB  # Python, Snakemake and our imports


def cgroup_limits(membership: str, mount: Path) -> dict[Path, int]:
    """The memory limits of a process's cgroups and of those above them. `membership` is /proc/PID/cgroup."""
    limits = {}
    for line in membership.splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            top, name = mount, "memory.max"
        elif "memory" in controllers.split(","):
            top = mount / "memory"
            name = "memory.limit_in_bytes"
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # there is no such file, or it says `max`
                limits[top / folder] = int((top / folder / name).read_text())
    return limits


def held_in_cgroup(folder: Path) -> int:
    """The bytes of a cgroup that the system cannot take back, as it can the cache of files."""
    counters = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    names = ("anon", "shmem") if "anon" in counters else ("total_rss", "total_shmem")
    return sum(int(counters.get(name, 0)) for name in names)


@cache
def _limits_of_this_process() -> dict[Path, int]:
    with suppress(OSError):
        return cgroup_limits(Path("/proc/self/cgroup").read_text(), Path("/sys/fs/cgroup"))
    return {}


def _granted(job_limit: int | None) -> list[int]:
    """What the job has asked for, and what Slurm has given it."""
    limits = [job_limit] if job_limit else []
    by_slurm = os.environ.get("SLURM_MEM_PER_NODE", "")
    if by_slurm.isdecimal() and int(by_slurm):
        limits.append(int(by_slurm) * MIB)
    return limits


def memory_budget(job_limit: int | None = None) -> int:
    """The bytes of decoded pixels that may be held at once. `job_limit` is what the job has asked for."""
    text = os.environ.get(_VARIABLE)
    if text is not None:
        if not text.isdecimal() or int(text) == 0:
            raise InputError(f"{_VARIABLE} must be a positive number of MiB, not {text!r}")
        return int(text) * MIB
    limits = [*_limits_of_this_process().values(), *_granted(job_limit)]
    # The other half is for compressed chunks, and for those that are being decoded.
    within_limits = [(limit - _FOR_THE_PROGRAM) // 2 for limit in limits]
    return max(_LEAST, min([_USUAL, *within_limits]))


def _held_by_own_processes() -> int:
    import psutil

    held = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):  # it has just ended
            held += process.memory_info().rss
    return held


def memory_left(job_limit: int | None = None) -> int:
    """The bytes that this job can still take, before it reaches a limit or the machine is full."""
    import psutil

    left = [psutil.virtual_memory().available]
    left += [limit - held_in_cgroup(folder) for folder, limit in _limits_of_this_process().items()]
    granted = _granted(job_limit)
    if granted:
        left.append(min(granted) - _held_by_own_processes())
    return min(left)
