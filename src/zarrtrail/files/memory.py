"""How much memory the decoded pixels of one command or job may take."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from zarrtrail.files.limits import MIB
from zarrtrail.models.errors import InputError

_VARIABLE = "ZARRTRAIL_MEMORY_MIB"
_USUAL = 768 * MIB
_LEAST = 16 * MIB
_FOR_THE_PROGRAM = 200 * MIB  # Python, Snakemake and our imports


def cgroup_limits(membership: str, mount: Path) -> Iterator[int]:
    """The memory limits of a process's cgroups and of those above them. `membership` is /proc/PID/cgroup."""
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
                yield int((top / folder / name).read_text())


@cache
def _limits_of_this_process() -> tuple[int, ...]:
    with suppress(OSError):
        return tuple(cgroup_limits(Path("/proc/self/cgroup").read_text(), Path("/sys/fs/cgroup")))
    return ()


def memory_budget(job_limit: int | None = None) -> int:
    """The bytes of decoded pixels that may be held at once. `job_limit` is what the job has asked for."""
    text = os.environ.get(_VARIABLE)
    if text is not None:
        if not text.isdecimal() or int(text) == 0:
            raise InputError(f"{_VARIABLE} must be a positive number of MiB, not {text!r}")
        return int(text) * MIB
    limits = [*_limits_of_this_process(), *([job_limit] if job_limit else [])]
    granted_by_slurm = os.environ.get("SLURM_MEM_PER_NODE", "")
    if granted_by_slurm.isdecimal() and int(granted_by_slurm):
        limits.append(int(granted_by_slurm) * MIB)
    # The other half is for compressed chunks, and for those that are being decoded.
    within_limits = [(limit - _FOR_THE_PROGRAM) // 2 for limit in limits]
    return max(_LEAST, min([_USUAL, *within_limits]))
