"""A Snakemake project that runs with or without the two lines."""

import os
import sys
from pathlib import Path

from harness import Command, remove

_TWO_LINES = "\nimport zarrtrail\ninclude: zarrtrail.RULES\n"
_SLURM_CLIENTS = ("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun", "sshare")


class Project:
    def __init__(self, folder: Path, rules: str) -> None:
        self.folder, self.results = folder, folder / "results"
        # Importing Snakemake's Slurm plugin runs `scontrol`, which would ask a cluster or DNS, and take time.
        (folder / "bin").mkdir(parents=True, exist_ok=True)
        for client in _SLURM_CLIENTS:
            (folder / "bin" / client).write_text("#!/bin/sh\nexit 1\n")
            (folder / "bin" / client).chmod(0o755)
        (folder / "plain.smk").write_text(rules)
        (folder / "tracked.smk").write_text(rules + _TWO_LINES)

    def snakemake(self, *arguments: object, tracked: bool = True) -> Command:
        """The command that runs one job at a time."""
        path = os.pathsep.join([str(self.folder / "bin"), *os.get_exec_path()])
        snakefile = self.folder / ("tracked.smk" if tracked else "plain.smk")
        return (
            *("env", f"PATH={path}", sys.executable, "-m", "snakemake", "--scheduler", "greedy"),
            *("--cores", 1, "--snakefile", snakefile, "--directory", self.folder, *arguments),
        )

    def clear(self) -> None:
        remove(self.results)
        remove(self.folder / ".snakemake")
