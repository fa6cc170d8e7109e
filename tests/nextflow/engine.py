import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

from stores import tool


class Nextflow:
    """The real engine, offline, with this Python's programs first on PATH."""

    def __init__(self, environment=os.environ):
        self._program = shutil.which("nextflow") or tool("nextflow/nextflow")
        self._environment = {
            name: value for name, value in environment.items() if not name.startswith("SLURM_")
        }
        self._environment |= {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}",
            "NXF_OFFLINE": "true",
            "NXF_DISABLE_CHECK_LATEST": "true",
            "NXF_ANSI_LOG": "false",
        }

    def __call__(self, folder, *arguments, **variables):
        done = subprocess.run(
            [self._program, *map(str, arguments)],
            cwd=folder,
            env=self._environment | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stdout
        return done.stdout

    def run(self, folder, *arguments, **options):
        """Returns the status of each task, by its name."""
        trace = folder / "trace.tsv"
        trace.unlink(missing_ok=True)
        self(folder, "run", *arguments, "-with-trace", trace.name, **options)
        with trace.open() as rows:
            return {row["name"]: row["status"] for row in csv.DictReader(rows, delimiter="\t")}
