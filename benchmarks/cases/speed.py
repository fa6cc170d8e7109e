"""Snapshot and normalize, beside the reference and the floor."""

import json

from harness import Bench, require, run
from plates import SMALL, Plate, large_field
from tables import at_least, at_most, seconds, table


def _normalize_beside_floor(bench: Bench, plate: Plate) -> tuple[float, float]:
    floor = bench.time(plate.floor_normalize, plate.fresh_result)
    plate.require_dropped("the floor")
    ours = bench.time(plate.normalize, plate.fresh_result)
    plate.require_dropped("zarrtrail")
    require(plate.result_codes() == json.loads(floor.output), "the result's codes equal the floor's")
    return ours.seconds, floor.seconds


def _time_reference(bench: Bench, plate: Plate) -> tuple[float | None, float | None]:
    if not bench.reference:
        return None, None
    snapshot = bench.time(plate.reference_snapshot(bench.reference))
    require(plate.reference_codes() == plate.snapshot_codes(), "the reference's codes equal ours")
    normalize = bench.time(plate.reference_normalize(bench.reference), plate.fresh_result)
    plate.require_dropped("the reference")
    return snapshot.seconds, normalize.seconds


def _beside_reference(bench: Bench, plate: Plate, targets: tuple[int, int]) -> str:
    ours, floor = bench.time(plate.snapshot), bench.time(plate.floor_snapshot)
    require(plate.snapshot_codes() == json.loads(floor.output), "the snapshot's codes equal the floor's")
    timings = {
        f"Snapshot {len(plate.images)} fields of {plate.field}": (ours.seconds, floor.seconds),
        f"Normalize them, {plate.labels} new label(s) each": _normalize_beside_floor(bench, plate),
    }
    compared = zip(timings.items(), _time_reference(bench, plate), targets, strict=True)
    rows = [
        [work, *map(seconds, (own, theirs, least)), *at_least(target).judge(theirs and theirs / own)]
        for (work, (own, least)), theirs, target in compared
    ]
    return table(["Work", "zarrtrail", "Reference", "Floor", "Speed-up", "Target", "Verdict"], rows)


def large(bench: Bench) -> str:
    """Large fields"""
    return _beside_reference(bench, Plate(bench.folder, large_field(bench), bench.scale(18, 2), 1), (6, 6))


def small(bench: Bench) -> str:
    """Small fields"""
    return _beside_reference(bench, Plate(bench.folder, SMALL, bench.scale(846, 3), 4), (12, 25))


def floor180(bench: Bench) -> str:
    """Distance from the floor"""
    plate = Plate(bench.folder, large_field(bench), bench.scale(180, 2), 1)
    run(plate.snapshot)
    ours, floor = _normalize_beside_floor(bench, plate)
    work = f"Normalize {len(plate.images)} fields of {plate.field}, 1 new label each"
    row = [work, seconds(ours), seconds(floor), *at_most(1.5).judge(ours / floor)]
    return table(["Work", "zarrtrail", "Floor", "Ratio", "Target", "Verdict"], [row])
