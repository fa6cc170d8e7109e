"""What one job costs, among few or many wells and samples."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from cases.calls import count_calls
from data import Field, field_paths, write_image, write_labels, write_plate
from harness import NO_RELEASE, Bench, Command, Work, peak_memory, released_build, require, run, with_build
from plates import SMALL
from projects import Project
from tables import NOTHING, at_most, seconds, table

_FIELDS = 9
_TINY = Field(16, levels=1)
_WELL = """
wildcard_constraints:
    well="[A-Z]/[0-9]+"

rule all:
    input: expand(TARGET, well=WELLS)

rule wells:
    input: expand(TARGET, well=WELLS)
"""
_IN_PLACE = """
rule convert:
    output: directory("results/plate.zarr")
    shell: "cp -r raw.zarr {output}"

rule segment:
    input: "results/plate.zarr"
    output: touch("results/{well}.done")
    params: well="results/plate.zarr/{well}"
    shell: "cp -r labels/{wildcards.well}/. {params.well}"
"""
_OWN_STORE = """
rule extract:
    input: "raw.zarr"
    output: directory("results/{well}.zarr")
    shell: "cp -r {input}/{wildcards.well}/0 {output}"
"""
_SAMPLES = """
rule all:
    input: expand("results/{sample}.zarr", sample=range(config["samples"]))

rule segment:
    input: "raw/{sample}.zarr"
    output: directory("results/{sample}.zarr")
    shell: "cp -r {input} {output}"

rule annotate:
    input: "results/{sample}.zarr"
    output: touch("results/{sample}.done")
    shell: "echo 1 > {input}/table.csv"
"""


def _project(folder: Path, field: Field, count: int, *, in_place: bool) -> Project:
    paths = field_paths(count * _FIELDS)
    write_plate(folder / "raw.zarr", field, len(paths))
    for number, path in enumerate(paths if in_place else ()):
        write_labels(folder / "labels" / path, field, number, 1)
    wells = [path.rpartition("/")[0] for path in paths[::_FIELDS]]
    target, rules = ("results/{well}.done", _IN_PLACE) if in_place else ("results/{well}.zarr", _OWN_STORE)
    return Project(folder, f"WELLS, TARGET = {wells!r}, {target!r}\n{_WELL}{rules}")


def _operations(project: Project, *arguments: object) -> int:
    return count_calls(project.snakemake(*arguments), project.folder / "strace.txt")


def _require_history(plate: Path, count: int) -> None:
    documents = [json.loads(file.read_bytes()) for file in plate.glob("*/*/*/labels/*/.zattrs")]
    named = [document.get("provenance:steps", [{}])[-1].get("name") for document in documents]
    require(named == ["segment"] * count * _FIELDS, "each label names its step")


def _each_job(folder: Path, count: int, *, in_place: bool) -> tuple[float, float, float]:
    """The file operations, the bytes of sidecars and history, and the growth of the plate's root document."""
    project = _project(folder, _TINY, count, in_place=in_place)
    root = project.results / "plate.zarr/.zattrs"

    def written() -> int:
        patterns = ("**/.zattrs", "**/*.zarr/.zarrtrail*.json", "**/*.zarr/.biomero*")
        return sum(file.stat().st_size for pattern in patterns for file in project.results.glob(pattern))

    if in_place:
        run(project.snakemake("results/plate.zarr"))
    before, root_before = written(), in_place and root.stat().st_size
    operations = _operations(project, "wells")
    if in_place:
        _require_history(root.parent, count)
    else:
        require(len(list(project.results.glob("*/*/.zarrtrail-outcome.json"))) == count, "each is checked")
    growth = in_place and root.stat().st_size - root_before
    return operations / count, (written() - before) / count, growth / count


def _row(name: str, few: float, many: float) -> list[str]:
    return [name, f"{few:,.0f}", f"{many:,.0f}", *at_most(1.3).judge(many / few)]


def wells(bench: Bench) -> str:
    """One job among four times the wells"""
    if not shutil.which("strace"):
        return "Not measured: strace is not installed."
    counts, rows = bench.scale((12, 48), (1, 2)), []
    for name, in_place in (("In place", True), ("A store of its own", False)):
        few, many = (_each_job(bench.folder / f"{in_place}{n}", n, in_place=in_place) for n in counts)
        rows += [_row(f"{name}: file operations", few[0], many[0]), _row(f"{name}: bytes", few[1], many[1])]
        if in_place:
            growth = [f"{few[2]:,.0f}", f"{many[2]:,.0f}", *at_most(4, " kB").judge(many[2] / 1000)]
            rows.append([f"{name}: bytes of the root document", *growth])
    note = (
        f"A well has {_FIELDS} fields. A job adds a label to those of its well, or reads the plate and "
        "copies one field. Bytes are those of sidecars and group documents."
    )
    return table(["For each job", *(f"{n} wells" for n in counts), "Figure", "Target", "Verdict"], rows, note)


def _among(folder: Path, count: int) -> list[int]:
    project, config = Project(folder, _SAMPLES), ("--config", f"samples={count}")
    for number in range(count + 1):
        write_image(folder / f"raw/{number}.zarr", _TINY, number)
    run(project.snakemake(*(f"results/{number}.zarr" for number in range(count)), *config))
    costs = [_operations(project, target, *config) for target in (f"results/{count}.zarr", "results/0.done")]
    require(len(list(project.results.glob("*/.zarrtrail-outcome.json"))) >= count, "the results are checked")
    return costs


def samples(bench: Bench) -> str:
    """One job among many samples"""
    if not shutil.which("strace"):
        return "Not measured: strace is not installed."
    counts = bench.scale((5, 5000), (2, 3))
    few, many = (_among(bench.folder / str(count), count) for count in counts)
    rows = list(map(_row, ("A new sample", "A change in place"), few, many))
    return table(["File operations", *(f"{n:,} samples" for n in counts), "Ratio", "Target", "Verdict"], rows)


def plate384(bench: Bench) -> str:
    """One job for each well of a large plate"""
    count = bench.scale(384, 2)
    project, jobs = _project(bench.folder, SMALL, count, in_place=True), []
    for tracked in (False, True):
        project.clear()
        run(project.snakemake("results/plate.zarr", tracked=tracked))
        jobs.append(peak_memory(project.snakemake("wells", tracked=tracked)))
    _require_history(project.results / "plate.zarr", count)
    report_peak, report = peak_memory(project.snakemake("--forcerun", "zarrtrail_report"))
    page, root = project.results / "zarrtrail/report.html", project.results / "plate.zarr/.zattrs"
    # The tracked run has ended with the report too.
    plain, tracked = (done.seconds for _, done in jobs)
    plain, tracked = (1000 * time / count for time in (plain, tracked - report.seconds))
    rows = [
        ["Each job", f"{plain:.0f} ms", f"{tracked:.0f} ms"],
        ["Peak memory of the run", *(f"{peak:.0f} MiB" for peak, _ in jobs)],
        ["The report, with Snakemake's start", NOTHING, seconds(report.seconds)],
        ["Peak memory of the report", NOTHING, f"{report_peak:.0f} MiB"],
        ["The page", NOTHING, f"{page.stat().st_size / 1e6:.1f} MB"],
        ["The plate's root document", NOTHING, f"{root.stat().st_size / 1e3:,.0f} kB"],
    ]
    note = (
        f"{count} wells of {_FIELDS} fields of {SMALL}. Each job adds a label to its well, in place. One run."
    )
    return table(["Figure", "Without", "With the two lines"], rows, note)


def report384(bench: Bench) -> str:
    """The report of a large plate, beside that of release 0.2.0"""
    release = released_build(bench.folder / "release")
    if not release:
        return NO_RELEASE
    count = bench.scale(384, 2)

    def report_of(name: str, build: Callable[[Command], Command]) -> Command:
        project = _project(bench.folder / name, SMALL, count, in_place=True)
        for target in ("results/plate.zarr", "wells"):
            run(build(project.snakemake(target)))
        _require_history(project.results / "plate.zarr", count)
        return build(project.snakemake("--forcerun", "zarrtrail_report"))

    reports = report_of("ours", lambda command: command), report_of("theirs", partial(with_build, release))
    plate = bench.folder / "ours/results/plate.zarr"
    nothing_to_do = Project(bench.folder / "empty", "").snakemake("--list-rules", tracked=False)
    ours, theirs, start, listing = bench.time(*map(Work, (*reports, nothing_to_do, ["du", "-s", plate])))
    peaks = [peak_memory(report)[0] for report in reports]
    rows = [
        [
            "Time, with Snakemake's start",
            *map(seconds, (ours.seconds, theirs.seconds)),
            *at_most(0.33).judge(ours.seconds / theirs.seconds),
        ],
        ["Peak memory", *(f"{peak:.0f} MiB" for peak in peaks), *at_most(1).judge(peaks[0] / peaks[1])],
    ]
    note = (
        f"Each build reports on its own run over {count} wells. Snakemake starts in "
        f"{seconds(start.seconds)}, and `du` lists the plate in {seconds(listing.seconds)}."
    )
    return table(["Figure", "This build", "0.2.0", "Ratio", "Target", "Verdict"], rows, note)
