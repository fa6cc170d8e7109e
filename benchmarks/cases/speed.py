"""Snapshot and normalize, beside the reference and the floor."""

import json

from harness import Bench, Command, Work, require
from plates import SMALL, Plate, large_field
from tables import at_least, at_most, seconds, table


def _time_snapshots(bench: Bench, plate: Plate) -> list[float]:
    """Ours, the floor's, and the reference's if it is there."""
    works = [Work(plate.snapshot, name="Snapshot"), Work(plate.floor_snapshot)]
    if bench.reference:
        works.append(Work(plate.reference_snapshot(bench.reference)))
    runs = bench.time(*works)
    require(plate.snapshot_codes() == json.loads(runs[1].output), "the snapshot's codes equal the floor's")
    if bench.reference:
        require(plate.reference_codes() == plate.snapshot_codes(), "the reference's codes equal ours")
    return [each.seconds for each in runs]


def _time_normalizing(bench: Bench, plate: Plate, reference: Command | None = None) -> list[float]:
    """Ours, the floor's, and the reference's if it is given."""
    codes = []

    def check_ours() -> None:
        plate.require_dropped("zarrtrail")
        codes.append(plate.result_codes())

    works = [
        Work(plate.normalize, plate.fresh_result, check_ours, "Normalize"),
        Work(plate.floor_normalize, plate.fresh_result, lambda: plate.require_dropped("the floor")),
    ]
    if reference:
        works.append(Work(reference, plate.fresh_result, lambda: plate.require_dropped("the reference")))
    runs = bench.time(*works)
    require(
        all(found == json.loads(runs[1].output) for found in codes), "the result's codes equal the floor's"
    )
    return [each.seconds for each in runs]


def _row(work: str, target: int, ours: float, floor: float, theirs: float | None = None) -> list[str]:
    times = [*map(seconds, (ours, theirs, floor)), f"{ours / floor:.2f}x"]
    return [work, *times, *at_least(target).judge(theirs and theirs / ours)]


def _beside_reference(bench: Bench, plate: Plate, targets: tuple[int, int]) -> str:
    snapshots = _time_snapshots(bench, plate)
    normalizing = _time_normalizing(
        bench, plate, bench.reference and plate.reference_normalize(bench.reference)
    )
    rows = [
        _row(f"Snapshot {len(plate.images)} fields of {plate.field}", targets[0], *snapshots),
        _row(f"Normalize them, {plate.labels} new label(s) each", targets[1], *normalizing),
    ]
    columns = ["Work", "zarrtrail", "Reference", "Floor", "Over the floor", "Speed-up", "Target", "Verdict"]
    return table(columns, rows)


def large(bench: Bench) -> str:
    """Large fields"""
    return _beside_reference(bench, Plate(bench.folder, large_field(bench), bench.scale(18, 2), 1), (6, 6))


def small(bench: Bench) -> str:
    """Small fields"""
    return _beside_reference(bench, Plate(bench.folder, SMALL, bench.scale(846, 3), 4), (12, 25))


def small_fields(bench: Bench) -> str:
    """Small fields, beside the floor"""
    plate = Plate(bench.folder, SMALL, bench.scale(846, 3), 4)
    bench.set_up(plate.snapshot)

    def work(command: Command, name: str = "") -> Work:
        return Work(command, plate.fresh_result, lambda: plate.require_dropped("each command"), name)

    floor, *ours = bench.time(
        work(plate.floor_normalize),
        work(plate.normalize, "Normalize"),
        work([*plate.normalize, "--stable", plate.raw]),
    )
    rows = [
        [
            f"Normalize {len(plate.images)} fields of {plate.field}, {how}",
            *map(seconds, (done.seconds, floor.seconds)),
            *at_most(1.5).judge(done.seconds / floor.seconds),
        ]
        for how, done in zip(("into the pool", "with stable raw data"), ours, strict=True)
    ]
    return table(["Work", "zarrtrail", "Floor", "Ratio", "Target", "Verdict"], rows)


def floor180(bench: Bench) -> str:
    """Distance from the floor"""
    plate = Plate(bench.folder, large_field(bench), bench.scale(180, 2), 1)
    bench.set_up(plate.snapshot)
    ours, floor = _time_normalizing(bench, plate)
    work = f"Normalize {len(plate.images)} fields of {plate.field}, 1 new label each"
    row = [work, seconds(ours), seconds(floor), *at_most(1.5).judge(ours / floor)]
    return table(["Work", "zarrtrail", "Floor", "Ratio", "Target", "Verdict"], [row])
