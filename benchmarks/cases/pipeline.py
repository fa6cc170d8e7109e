"""What the two lines add to a Snakemake workflow."""

import os
import re
import sys
from pathlib import Path

from data import write_image
from harness import Bench, Command, remove, require
from plates import SMALL
from tables import at_most, seconds, table, untargeted

_WORKFLOW = """
rule all:
    input: expand("results/{n}.zarr", n=range(config["jobs"]))

rule step:
    input: "raw/{n}.zarr"
    output: directory("results/{n}.zarr")
    shell: "cp -r {input} {output}"
"""
_TWO_LINES = "\nimport zarrtrail\ninclude: zarrtrail.RULES\n"


def _path_without_slurm(folder: Path) -> str:
    """Importing Snakemake's Slurm plugin runs `scontrol`, which would ask a cluster or DNS, and take time."""
    folder.mkdir()
    for client in ("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun", "sshare"):
        (folder / client).write_text("#!/bin/sh\nexit 1\n")
        (folder / client).chmod(0o755)
    return os.pathsep.join([str(folder), *os.get_exec_path()])


def _measure(
    bench: Bench, path: str, planned: int, executed: tuple[int, ...], *, tracked: bool
) -> list[float]:
    """The times of parsing, of a dry run, and of one job."""
    snakefile, results = bench.folder / "Snakefile", bench.folder / "results"
    snakefile.write_text(_WORKFLOW + _TWO_LINES * tracked)

    def snakemake(jobs: int, *flags: str) -> Command:
        program = ("env", f"PATH={path}", sys.executable, "-m", "snakemake", "--cores", 1)
        return *program, "-s", snakefile, "-d", bench.folder, *flags, "--config", f"jobs={jobs}"

    def clear() -> None:
        remove(results)
        remove(bench.folder / ".snakemake")

    parsed = bench.time(snakemake(1, "--list-rules"), clear)
    require(("zarrtrail" in parsed.output) == tracked, "only the two lines add zarrtrail's rule")
    dry = bench.time(snakemake(planned, "--dry-run", "--quiet", "rules"), clear)
    require(re.search(rf"^step +{planned}$", dry.output, re.MULTILINE), "the dry run planned every job")
    runs = []
    for jobs in executed:
        runs.append(bench.time(snakemake(jobs), clear).seconds)
        shallow = len(list(results.glob("*/.zarrtrail-shallow.json")))
        require(shallow == jobs * tracked, "only the two lines make every result shallow")
    # Between a short and a long run, start-up and the report cancel out.
    job = (runs[-1] - runs[0]) / (executed[-1] - executed[0]) if len(runs) > 1 else runs[0] / executed[0]
    return [parsed.seconds, dry.seconds, job]


def pipeline(bench: Bench) -> str:
    """Pipeline overhead"""
    planned, executed = bench.scale((3000, (10, 110)), (3, (1,)))
    for number in range(planned):
        write_image(bench.folder / f"raw/{number}.zarr", SMALL, number)
    path = _path_without_slurm(bench.folder / "bin")
    plain, tracked = (_measure(bench, path, planned, executed, tracked=flag) for flag in (False, True))
    parsing, dry, job = zip(plain, tracked, strict=True)
    rows = [
        ["Parsing", *map(seconds, parsing), *at_most(0.3, " s").judge(parsing[1] - parsing[0])],
        [
            f"Dry run of {planned:,} jobs",
            *map(seconds, dry),
            *at_most(25, "%").judge(100 * (dry[1] / dry[0] - 1)),
        ],
        [
            "Each job",
            *(f"{1000 * time:.0f} ms" for time in job),
            *untargeted(f"{1000 * (job[1] - job[0]):.0f} ms"),
        ],
    ]
    note = f"A job copies one image of {SMALL}; jobs run locally, one at a time."
    return table(["Work", "Without", "With the two lines", "Added", "Target", "Verdict"], rows, note)
