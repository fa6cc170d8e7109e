"""What ten times the data costs."""

from pathlib import Path
from typing import NamedTuple

from data import write_image, write_result
from harness import ZARRTRAIL, Bench, remove, require
from plates import SMALL, Plate
from tables import at_most, seconds, table
from zarrtrail.records.sizes import format_size


class Cost(NamedTuple):
    snapshot: float
    normalize: float
    snapshot_bytes: int
    record_bytes: int


def _record_bytes(*folders: Path) -> int:
    patterns = (".zarrtrail*", ".biomero*")
    return sum(file.stat().st_size for folder in folders for name in patterns for file in folder.glob(name))


def _fields(bench: Bench, folder: Path, count: int) -> Cost:
    plate = Plate(folder, SMALL, count, 1)
    snapshot, normalize = bench.time(plate.snapshot), bench.time(plate.normalize, plate.fresh_result)
    plate.require_dropped("zarrtrail")
    return Cost(snapshot.seconds, normalize.seconds, plate.snapshot_bytes, _record_bytes(plate.result))


def _stores(bench: Bench, folder: Path, count: int) -> Cost:
    raw, results, file = folder / "raw", folder / "results", folder / "snapshot.json"
    names = [f"{number:04}.zarr" for number in range(count)]
    for number, name in enumerate(names):
        write_image(raw / name, SMALL, number)

    def fresh_results() -> None:
        remove(results)
        write_result(raw, results, SMALL, names, 1)

    snapshot = bench.time([*ZARRTRAIL, "snapshot", *(raw / name for name in names), "-o", file])
    normalize = bench.time([*ZARRTRAIL, "normalize", results, "--snapshot", file], fresh_results)
    require(not any(results.glob("*/[0-9]")), "every store lost its pixels")
    records = _record_bytes(results, *(results / name for name in names))
    return Cost(snapshot.seconds, normalize.seconds, file.stat().st_size, records)


def growth(bench: Bench) -> str:
    """Growth"""
    rows, figures = [], ["Snapshot", "Normalize", "Snapshot file", "Records"]
    for unit, measure, count in (("fields", _fields, 846), ("stores", _stores, 100)):
        counts = (count := bench.scale(count, 1)), 10 * count
        few, many = (measure(bench, bench.folder / f"{n}-{unit}", n) for n in counts)
        shown = (seconds, seconds, format_size, format_size)
        for figure, show, less, more in zip(figures, shown, few, many, strict=True):
            work = f"{figure}, {counts[0]:,} and {counts[1]:,} {unit}"
            rows.append([work, show(less), show(more), *at_most(12).judge(more / less)])
    note = f"Each image is {SMALL}, and gets one new label."
    return table(["Work", "Few", "Ten times as many", "Ratio", "Target", "Verdict"], rows, note)
