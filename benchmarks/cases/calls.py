"""The calls that a pipeline in the default mode makes to the file system, beside those of release 0.2.0."""

import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np

from data import Field, write_image
from harness import NO_RELEASE, Bench, Command, Work, released_build, require, run, with_build
from projects import Project
from tables import at_most, seconds, table, untargeted

_TRACED = "%file,getdents64,fsync"
# A call on a store, or on one of zarrtrail's own folders in the project.
_COUNTED = re.compile(r"\.zarr\b|(results|\.snakemake)/\.?zarrtrail")
_TWO_COPIES = """
config["zarrtrail"] = dict(mode=config.get("mode"))

rule all:
    input: expand("results/second/{n}.zarr", n=range(config["samples"]))

rule first:
    input: "raw/{n}.zarr"
    output: directory("results/first/{n}.zarr")
    shell: "cp -r {input} {output}"

rule second:
    input: "results/first/{n}.zarr"
    output: directory("results/second/{n}.zarr")
    shell: "cp -r {input} {output}"
"""


def _traced(command: Command, trace: Path, *options: str) -> Command:
    return "strace", "-f", "--seccomp-bpf", "-e", f"trace={_TRACED}", *options, "-o", trace, *command


def count_calls(command: Command, trace: Path) -> int:
    """The system calls of a run that name a file or list a folder. The steps' own are left out."""
    run(_traced(command, trace, "-y"))
    lines = [line.partition(" ") for line in trace.read_text().splitlines()]
    steps = {process for process, _, call in lines if re.search(r'execve\("[^"]*/(cp|bash)"', call)}
    return sum(bool(_COUNTED.search(call)) for process, _, call in lines if process not in steps)


class _Pipeline:
    """Two jobs for each sample, whose image is a pyramid over `side` by `side` chunks."""

    def __init__(self, folder: Path, samples: int, side: int) -> None:
        for number in range(samples):
            write_image(folder / f"raw/{number}.zarr", Field(64 * side, 4, 64), number)
        self.project, self.trace = Project(folder, _TWO_COPIES), folder / "strace.txt"
        self.jobs = 2 * samples
        self.chunks = self.jobs * len(list(folder.glob("raw/0.zarr/*/*/*/*")))
        self._config = ("--config", f"samples={samples}")
        self.plain = self.project.snakemake(*self._config, tracked=False)
        self.ours = self.project.snakemake(*self._config)

    def released(self, release: Path) -> Command:
        return with_build(release, self.project.snakemake(*self._config, "mode=full"))

    def count(self, command: Command) -> int:
        self.project.clear()
        return count_calls(command, self.trace)

    def delayed(self, command: Command) -> Work:
        delay = ("-e", f"inject={_TRACED}:delay_enter=1ms")
        return Work(_traced(command, self.trace, *delay), self.project.clear)


def _added_calls(pipeline: _Pipeline, release: Path) -> list[int]:
    """The calls that this build and the release add to those of the plain pipeline."""
    plain, *tracked = map(pipeline.count, (pipeline.plain, pipeline.ours, pipeline.released(release)))
    require(min(tracked) > plain, "strace saw the two lines at work")
    return [count - plain for count in tracked]


def calls(bench: Bench) -> str:
    """Calls to the file system in the default mode"""
    if not shutil.which("strace"):
        return "Not measured: strace is not installed."
    release = released_build(bench.folder / "release")
    if not release:
        return NO_RELEASE
    side, samples = bench.scale((32, 6), (2, 2))
    # Three pipelines, with more chunks or more jobs than the first, give the three unknowns.
    sizes = [(1, 1), (1, side), (samples, 1)]
    pipelines = [_Pipeline(bench.folder / str(number), *size) for number, size in enumerate(sizes)]
    added = list(map(partial(_added_calls, release=release), pipelines))
    each_chunk, each_job, _ = np.linalg.solve([[each.chunks, each.jobs, 1] for each in pipelines], added)

    large = pipelines[1]
    plain, *tracked = bench.time(*map(large.delayed, (large.plain, large.ours, large.released(release))))
    delayed = [done.seconds - plain.seconds for done in tracked]
    rows = [
        ["Calls for each chunk", *(f"{n:.1f}" for n in each_chunk), *at_most(0.5).judge(_ratio(*each_chunk))],
        ["Calls for each job", *(f"{n:.0f}" for n in each_job), *untargeted(f"{_ratio(*each_job):.2f}x")],
        [
            "Time added, with 1 ms for each call",
            *map(seconds, delayed),
            *untargeted(f"{_ratio(*delayed):.2f}x"),
        ],
    ]
    note = (
        "Each job copies a store. A chunk's calls are for the job's input, its result and the report. "
        f"The time is that of {large.jobs} jobs with {large.chunks:,} chunks in all, whose plain run takes "
        f"{seconds(plain.seconds)}. 0.2.0 runs with `mode: full`."
    )
    return table(["Figure", "This build", "0.2.0", "Ratio", "Target", "Verdict"], rows, note)


def _ratio(ours: float, theirs: float) -> float:
    return ours / theirs
