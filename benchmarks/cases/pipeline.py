"""What the two lines add to a Snakemake workflow."""

import re

from cases.cost import COPYING_JOBS
from data import write_image
from harness import Bench, Run, Work, require
from plates import SMALL
from projects import Project
from tables import at_most, seconds, table, untargeted


def _with_and_without(bench: Bench, name: str, jobs: int, *flags: str) -> list[Run]:
    """Snakemake on the plain workflow, and then on the tracked one."""
    project = Project(bench.folder, COPYING_JOBS)

    def work(tracked: bool) -> Work:
        def check() -> None:
            compared = len(list(project.results.glob("*/.zarrtrail-outcome.json")))
            require(flags or compared == jobs * tracked, "only the two lines check every result")

        command = project.snakemake(*flags, "--config", f"jobs={jobs}", tracked=tracked)
        return Work(command, project.clear, check, name if tracked else "")

    return bench.time(work(False), work(True))


def _parsing(bench: Bench) -> list[float]:
    runs = _with_and_without(bench, "Parsing", 1, "--list-rules")
    require(["zarrtrail" in run.output for run in runs] == [False, True], "only the two lines add our rule")
    return [run.seconds for run in runs]


def _dry_run(bench: Bench, jobs: int) -> list[float]:
    runs = _with_and_without(bench, "Dry run", jobs, "--dry-run", "--quiet", "rules")
    for run in runs:
        require(re.search(rf"^step +{jobs}$", run.output, re.MULTILINE), "the dry run planned every job")
    return [run.seconds for run in runs]


def _one_job(bench: Bench) -> list[float]:
    """Between a short and a long run, start-up and the report cancel out."""
    few, many = bench.scale((10, 110), (1, 2))
    runs = zip(*(_with_and_without(bench, f"{jobs} jobs", jobs) for jobs in (few, many)), strict=True)
    return [(long.seconds - short.seconds) / (many - few) for short, long in runs]


def pipeline(bench: Bench) -> str:
    """Pipeline overhead"""
    planned = bench.scale(3000, 3)
    for number in range(planned):
        write_image(bench.folder / f"raw/{number}.zarr", SMALL, number)
    parsing, dry, job = _parsing(bench), _dry_run(bench, planned), _one_job(bench)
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
