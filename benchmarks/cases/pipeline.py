"""What the two lines add to a Snakemake workflow."""

import os
import re
import sys
from pathlib import Path

from data import write_image
from harness import Bench, Run, Work, remove, require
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


def _with_and_without(bench: Bench, path: str, jobs: int, *flags: str) -> list[Run]:
    """Snakemake on the plain workflow, and then on the tracked one."""
    results = bench.folder / "results"

    def clear() -> None:
        remove(results)
        remove(bench.folder / ".snakemake")

    def work(tracked: bool) -> Work:
        def check() -> None:
            shallow = len(list(results.glob("*/.zarrtrail-shallow.json")))
            require(flags or shallow == jobs * tracked, "only the two lines make every result shallow")

        snakefile = bench.folder / f"{'tracked' if tracked else 'plain'}.smk"
        snakefile.write_text(_WORKFLOW + _TWO_LINES * tracked)
        program = ("env", f"PATH={path}", sys.executable, "-m", "snakemake", "--cores", 1)
        return Work(
            [*program, "-s", snakefile, "-d", bench.folder, *flags, "--config", f"jobs={jobs}"], clear, check
        )

    return bench.time(work(False), work(True))


def _parsing(bench: Bench, path: str) -> list[float]:
    runs = _with_and_without(bench, path, 1, "--list-rules")
    require(["zarrtrail" in run.output for run in runs] == [False, True], "only the two lines add our rule")
    return [run.seconds for run in runs]


def _dry_run(bench: Bench, path: str, jobs: int) -> list[float]:
    runs = _with_and_without(bench, path, jobs, "--dry-run", "--quiet", "rules")
    for run in runs:
        require(re.search(rf"^step +{jobs}$", run.output, re.MULTILINE), "the dry run planned every job")
    return [run.seconds for run in runs]


def _one_job(bench: Bench, path: str) -> list[float]:
    """Between a short and a long run, start-up and the report cancel out."""
    few, many = bench.scale((10, 110), (1, 2))
    runs = zip(_with_and_without(bench, path, few), _with_and_without(bench, path, many), strict=True)
    return [(long.seconds - short.seconds) / (many - few) for short, long in runs]


def pipeline(bench: Bench) -> str:
    """Pipeline overhead"""
    planned = bench.scale(3000, 3)
    for number in range(planned):
        write_image(bench.folder / f"raw/{number}.zarr", SMALL, number)
    path = _path_without_slurm(bench.folder / "bin")
    parsing, dry, job = _parsing(bench, path), _dry_run(bench, path, planned), _one_job(bench, path)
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
