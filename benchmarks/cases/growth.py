"""What ten times the data costs."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from data import write_image, write_labels, write_result
from harness import ZARRTRAIL, Bench, Work, remove, require
from plates import SMALL, Plate
from tables import at_most, seconds, table
from zarrtrail.models.sizes import format_size


class Subject(NamedTuple):
    snapshot: Work
    normalize: Work
    written: Callable[[], tuple[int, int]]  # the bytes of the snapshot, and of the sidecars


def _sidecar_bytes(*folders: Path) -> int:
    patterns = (".zarrtrail*", ".biomero*")
    return sum(file.stat().st_size for folder in folders for name in patterns for file in folder.glob(name))


def _fields(folder: Path, count: int) -> Subject:
    plate = Plate(folder, SMALL, count, 1)
    return Subject(
        Work(plate.snapshot, name=f"Snapshot {count:,} fields"),
        Work(
            plate.normalize,
            plate.fresh_result,
            lambda: plate.require_dropped("zarrtrail"),
            f"Normalize {count:,} fields",
        ),
        lambda: (plate.snapshot_bytes, _sidecar_bytes(plate.result)),
    )


def _stores(folder: Path, count: int) -> Subject:
    raw, results, file = folder / "raw", folder / "results", folder / "snapshot.json"
    names = [f"{number:04}.zarr" for number in range(count)]
    for number, name in enumerate(names):
        write_image(raw / name, SMALL, number)

    def fresh_results() -> None:
        remove(results)
        write_result(raw, results, SMALL, names, 1)

    def check() -> None:
        require(not any(results.glob("*/[0-9]")), "every store lost its pixels")

    return Subject(
        Work(
            [*ZARRTRAIL, "snapshot", *(raw / name for name in names), "-o", file],
            name=f"Snapshot {count:,} stores",
        ),
        Work(
            [*ZARRTRAIL, "normalize", results, "--snapshot", file],
            fresh_results,
            check,
            f"Normalize {count:,} stores",
        ),
        lambda: (file.stat().st_size, _sidecar_bytes(results, *(results / name for name in names))),
    )


def _costs(bench: Bench, subjects: list[Subject]) -> list[tuple[float, ...]]:
    snapshots = bench.time(*(subject.snapshot for subject in subjects))
    normalizing = bench.time(*(subject.normalize for subject in subjects))
    return [
        (snapshot.seconds, normalize.seconds, *subject.written())
        for subject, snapshot, normalize in zip(subjects, snapshots, normalizing, strict=True)
    ]


def growth(bench: Bench) -> str:
    """Growth"""
    rows, figures = [], ["Snapshot", "Normalize", "Snapshot file", "Sidecars"]
    for unit, make, count in (("fields", _fields, 846), ("stores", _stores, 100)):
        counts = (count := bench.scale(count, 1)), 10 * count
        few, many = _costs(bench, [make(bench.folder / f"{n}-{unit}", n) for n in counts])
        shown = (seconds, seconds, format_size, format_size)
        for figure, show, less, more in zip(figures, shown, few, many, strict=True):
            work = f"{figure}, {counts[0]:,} and {counts[1]:,} {unit}"
            rows.append([work, show(less), show(more), *at_most(12).judge(more / less)])
    note = f"Each image is {SMALL}, and gets one new label."
    return table(["Work", "Few", "Ten times as many", "Ratio", "Target", "Verdict"], rows, note)


def _old_results(folder: Path, count: int) -> tuple[Work, Work]:
    """`dedupe` without and with `--apply`. Of each image there are four copies, each with its own label."""
    original, stores = folder / "original", folder / "stores"
    for number in range(count):
        write_image(original / f"{number:04}.zarr", SMALL, number // 4)
        write_labels(original / f"{number:04}.zarr", SMALL, number, 1)

    def fresh() -> None:
        remove(stores)
        shutil.copytree(original, stores)

    def require_full(root: Path, expected: int) -> None:
        require(len(list(root.glob("*.zarr/0"))) == expected, f"{expected} stores hold their pixels")

    return (
        Work([*ZARRTRAIL, "dedupe", original], check=lambda: require_full(original, count)),
        Work(
            [*ZARRTRAIL, "dedupe", stores, "--mode", "shallow", "--apply"],
            fresh,
            lambda: require_full(stores, count // 4),
        ),
    )


def dedupe(bench: Bench) -> str:
    """Growth of dedupe"""
    counts = bench.scale((100, 1000), (4, 8))
    works = zip(*(_old_results(bench.folder / str(count), count) for count in counts), strict=True)
    rows = []
    for name, pair in zip(("`dedupe`", "`dedupe --mode shallow --apply`"), works, strict=True):
        few, many = (run.seconds for run in bench.time(*pair))
        rows.append([name, seconds(few), seconds(many), *at_most(12).judge(many / few)])
    note = f"Each image of {SMALL} is in four stores, each with a label of its own."
    return table(
        ["Work", *(f"{count:,} stores" for count in counts), "Ratio", "Target", "Verdict"], rows, note
    )
