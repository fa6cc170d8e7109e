"""The disk and CPU time of one pipeline in each mode, beside util-linux's hardlink and restic."""

import shutil
from dataclasses import replace
from pathlib import Path

from data import Field, field_paths, write_image, write_labels, write_plate
from harness import ZARRTRAIL, Bench, Command, Work, require, run
from plates import large_field
from projects import Project
from restic import backup, keep_plain_results
from tables import NOTHING, at_most, seconds, table

_STEPS = ("label0", "label1", "label2", "label3", "correct", "recompress")
_BEST = "smallest, stable"
_MODES = ("full", "linked", "shallow", "smallest", _BEST)

# Each step copies its input, and then the files prepared for it, so its own time is small and steady.
_WORKFLOW = f"""
STEPS = {_STEPS!r}
config["zarrtrail"] = dict(mode=config.get("mode"), stable=config.get("stable"))
MEASURE = "; sh measure.sh" if config.get("measure") else ""

rule all:
    input: expand("results/{{step}}.zarr", step=STEPS)

for step, source in zip(STEPS, ["raw.zarr", *(f"results/{{step}}.zarr" for step in STEPS)]):
    rule:
        name: step
        input: source
        output: directory(f"results/{{step}}.zarr")
        shell: "cp -r {{input}} {{output}}; "
            "cp -r --remove-destination changes/{{rule}}/. {{output}}" + MEASURE
"""


def _prepare(folder: Path, field: Field, count: int) -> None:
    changes, recompressed = folder / "changes", replace(field, compression="zstd")
    write_plate(folder / "raw.zarr", field, count)
    write_image(changes / "correct" / field_paths(1)[0], field, count)
    for number, path in enumerate(field_paths(count)):
        for index in range(4):
            write_labels(changes / f"label{index}" / path, field, number, index + 1, first=index)
        write_image(changes / "recompress" / path, recompressed, number or count)
        write_labels(changes / "recompress" / path, recompressed, number, 4)
    for document in [*changes.glob("*/*/*/*/.zattrs"), *changes.glob("recompress/**/.zattrs")]:
        document.unlink(missing_ok=True)  # the copy's own documents stay, with their history


def _megabytes(*folders: Path) -> float:
    """On disk. A file with several names counts once."""
    return int(run(["du", "--summarize", "--total", "--block-size=1", *folders]).output.split()[-2]) / 1e6


def _command(project: Project, name: str, *config: str) -> Command:
    mode, _, stable = name.partition(", ")
    settings = [f"mode={mode}", *(["stable=raw.zarr"] if stable else []), *config]
    return project.snakemake("--config", *settings, tracked=name != "none")


def _peak(project: Project, name: str) -> float:
    """The most that the results take when a step has just ended, in units of the largest full store."""
    sizes = project.folder / "sizes"
    # In a script, because a command that names the results folder keeps all its stores in use.
    (project.folder / "measure.sh").write_text("du --summarize --block-size=1 results >> sizes")
    project.clear()
    sizes.unlink(missing_ok=True)
    run(_command(project, name, "measure=1"))
    most = max(int(line.split()[0]) for line in sizes.read_text().splitlines())
    return most / 1e6 / max(_megabytes(project.folder / "copies" / f"{step}.zarr") for step in _STEPS)


def _works(project: Project, disk: dict[str, float]) -> dict[str, Work]:
    """Each contender's command. Its check notes the space that it left in `disk`."""
    raw, copies, repository = (project.folder / name for name in ("raw.zarr", "copies", "repository"))

    def after_snakemake(name: str) -> None:
        disk[name] = _megabytes(raw, project.results)
        if name != "none":
            require(name == "full" or disk[name] < 0.9 * disk["none"], f"the mode {name} saved space")
            run([*ZARRTRAIL, "verify", project.results])

    def pipeline(name: str) -> Work:
        return Work(_command(project, name), project.clear, lambda: after_snakemake(name))

    def measure(name: str, folder: Path) -> None:
        disk[name] = _megabytes(folder)

    return {name: pipeline(name) for name in ("none", *_MODES)} | {
        "hardlink": Work(
            ["hardlink", "--content", copies],
            lambda: keep_plain_results(project, copies),
            lambda: measure("hardlink", copies),
        ),
        "restic": backup(copies, repository, lambda: measure("restic", repository)),
    }


def modes(bench: Bench) -> str:
    """Modes, beside hardlink and restic"""
    if not (shutil.which("hardlink") and shutil.which("restic")):
        return "Not measured: hardlink or restic is not installed."
    field, count = bench.scale(large_field(bench), Field(512, levels=2)), bench.scale(8, 2)
    _prepare(bench.folder, field, count)
    disk: dict[str, float] = {}
    project = Project(bench.folder, _WORKFLOW)
    works = _works(project, disk)
    cpu = {name: done.cpu_seconds for name, done in zip(works, bench.time(*works.values()), strict=True)}
    added = {name: cpu[name] - cpu["none"] * (name in _MODES) for name in works if name != "none"}
    rows = [[name, f"{disk[name]:.0f} MB", seconds(added.get(name)), *[NOTHING] * 3] for name in works]
    ratios = [
        ("Disk, smallest with stable raw data over restic", 1, disk[_BEST] / disk["restic"]),
        ("Disk, smallest with stable raw data over hardlink", 0.7, disk[_BEST] / disk["hardlink"]),
        *((f"Peak, {mode}, in full stores", 3, _peak(project, mode)) for mode in _MODES[1:]),
    ]
    rows += [[name, NOTHING, NOTHING, *at_most(most).judge(ratio)] for name, most, ratio in ratios]
    note = (
        f"A plate of {count} fields of {field}, {_megabytes(bench.folder / 'raw.zarr'):.0f} MB, "
        "which the disk includes. Four steps add a label, one changes one field, and one recompresses."
    )
    return table(["Tool or mode", "Disk", "Added CPU time", "Ratio", "Target", "Verdict"], rows, note)
