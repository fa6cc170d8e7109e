"""What a history costs in time. Each figure is a ratio of two measurements of the same run."""

import shutil
import statistics
import time

import iscc_lib

from data import Field, Tiled, field_paths, write_image, write_labels, write_plate
from harness import ZARRTRAIL, Bench, Work, require, run, script
from plates import SMALL, large_field, read_json
from projects import Project
from restic import backup, keep_plain_results
from tables import at_most, seconds, table, untargeted

_COLUMNS = ["Work", "Time", "Beside", "Ratio", "Target", "Verdict"]
_LABELS = 6
_SIX_STEPS = f"""
STEPS = [f"label{{n}}" for n in range({_LABELS})]
config["zarrtrail"] = dict(mode=config.get("mode"))

rule all:
    input: expand("results/{{step}}.zarr", step=STEPS)

for step, source in zip(STEPS, ["raw.zarr", *(f"results/{{step}}.zarr" for step in STEPS)]):
    rule:
        name: step
        input: source
        output: directory(f"results/{{step}}.zarr")
        shell: "cp -r {{input}} {{output}}; cp -r --remove-destination changes/{{rule}}/. {{output}}"
"""
_IDLE_STEP = """
rule all:
    input: "results/table.csv"

rule measure:
    input: "raw.zarr"
    output: "results/table.csv"
    threads: 2
    shell: "sleep {config[seconds]}; echo 1 > {output}"
"""
COPYING_JOBS = """
rule all:
    input: expand("results/{n}.zarr", n=range(config["jobs"]))

rule step:
    input: "raw/{n}.zarr"
    output: directory("results/{n}.zarr")
    shell: "cp -r {input} {output}"
"""


def _row(work: str, ours: float, other: float, most: float | None = None) -> list[str]:
    verdict = at_most(most).judge(ours / other) if most else untargeted(f"{ours / other:.2f}x")
    return [work, seconds(ours), seconds(other), *verdict]


def _volume(bench: Bench) -> Tiled:
    return bench.scale(Tiled((128, 2048, 2048), (32, 256, 256)), Tiled((8, 64, 64), (4, 32, 32)))


def six_steps(bench: Bench) -> str:
    """Six steps that each copy a plate and add a label"""
    if not shutil.which("restic"):
        return "Not measured: restic is not installed."
    field, count = bench.scale(large_field(bench), Field(128, levels=2)), bench.scale(8, 2)
    raw, copies, repository = (bench.folder / name for name in ("raw.zarr", "copies", "repository"))
    write_plate(raw, field, count)
    for index in range(_LABELS):
        for number, path in enumerate(field_paths(count)):
            write_labels(bench.folder / f"changes/label{index}" / path, field, number, index + 1, first=index)
    project = Project(bench.folder, _SIX_STEPS)
    keep_plain_results(project, copies)

    def tracked(mode: str) -> Work:
        command = project.snakemake("--config", f"mode={mode}")
        return Work(command, project.clear, lambda: run([*ZARRTRAIL, "verify", project.results]), mode)

    targets = {"full": 0.5, "linked": 1, "shallow": 1}
    plain, restic, hashing, *modes = bench.time(
        Work(project.snakemake(tracked=False), project.clear),
        backup(copies, repository),
        Work([*script("floor"), "snapshot", copies / f"label{_LABELS - 1}.zarr"]),
        *map(tracked, targets),
    )
    rows = [
        _row(f"Added CPU time of `{mode}`", done.cpu_seconds - plain.cpu_seconds, restic.cpu_seconds, most)
        for (mode, most), done in zip(targets.items(), modes, strict=True)
    ]
    rows.append(_row("The floor: each new pixel decoded and hashed", hashing.cpu_seconds, restic.cpu_seconds))
    note = f"The plate has {count} fields of {field}. Beside it stands restic's backup of the plain results."
    return table(_COLUMNS, rows, note)


def _data_code_alone(image: Tiled) -> float:
    """The seconds for the Data-Code of a volume's bytes, once those are in memory."""
    hasher, taken = iscc_lib.DataHasher(), 0.0
    for band in image.bands():
        start = time.perf_counter()
        hasher.update(band)
        taken += time.perf_counter() - start
    start = time.perf_counter()
    hasher.finalize(bits=256)
    return taken + time.perf_counter() - start


def one_volume(bench: Bench) -> str:
    """The identity of one volume"""
    image = _volume(bench)
    store, snapshot = image.write(bench.folder / "raw.zarr"), bench.folder / "snapshot.json"
    tiny = Tiled((2, 8, 8), (2, 8, 8)).write(bench.folder / "tiny.zarr")
    expected, data_code = image.instance_code(), []

    def check() -> None:
        (node,) = read_json(snapshot)["stores"][0]["nodes"]
        require(node["identity"]["instanceCode"] == expected, "the code covers the whole volume")
        data_code.append(_data_code_alone(image))  # here, it takes turns with the commands

    command = (*ZARRTRAIL, "snapshot", store, "-o", snapshot)
    done, in_passes, start_up = bench.time(
        Work(command, check=check, name="One volume"),
        Work(("env", "ZARRTRAIL_MEMORY_MIB=32", *command), check=check, name="In passes"),
        Work([*ZARRTRAIL, "snapshot", tiny, "-o", snapshot]),
    )
    alone = statistics.median(data_code)
    work = f"Snapshot {'x'.join(map(str, image.shape))} in chunks of {'x'.join(map(str, image.chunk))}"
    rows = [
        _row(work, done.seconds, alone, 1.6),
        _row("The same without the command's start-up", done.seconds - start_up.seconds, alone),
        _row("The whole command with a budget of 32 MiB", in_passes.seconds, alone),
    ]
    return table(_COLUMNS, rows, "Beside it stands the Data-Code alone.")


def idle_step(bench: Bench) -> str:
    """A step that leaves a core idle"""
    store = _volume(bench).write(bench.folder / "raw.zarr")
    project = Project(bench.folder, _IDLE_STEP)
    arguments = ("--cores", 2, "--config", f"seconds={bench.scale(3, 0)}")

    def check() -> None:
        logged = run([*ZARRTRAIL, "log", project.results / "table.csv", "--json"]).output
        require("ISCC:" in logged, "the input is identified")

    plain, tracked, identifying = bench.time(
        Work(project.snakemake(*arguments, tracked=False), project.clear),
        Work(project.snakemake(*arguments), project.clear, check),
        Work([*ZARRTRAIL, "identity", store]),
    )
    row = _row("Time added on the clock", tracked.seconds - plain.seconds, identifying.seconds, 0.5)
    return table(
        _COLUMNS, [row], "The step waits, as one on a GPU does. Beside it stands `identity` of its input."
    )


def small_jobs(bench: Bench) -> str:
    """Jobs that each copy one small image"""
    jobs = bench.scale(100, 2)
    for number in range(jobs):
        write_image(bench.folder / f"raw/{number}.zarr", SMALL, number)
    project, config = Project(bench.folder, COPYING_JOBS), ("--config", f"jobs={jobs}")

    def check() -> None:
        require(
            len(list(project.results.glob("*/.zarrtrail-outcome.json"))) == jobs, "each result is checked"
        )

    plain, tracked = bench.time(
        Work(project.snakemake(*config, tracked=False), project.clear),
        Work(project.snakemake(*config), project.clear, check, "Small jobs"),
    )
    row = _row(f"CPU time of {jobs} jobs", tracked.cpu_seconds, plain.cpu_seconds, 1.75)
    return table(_COLUMNS, [row], "Beside it stands the same pipeline without the two lines.")
