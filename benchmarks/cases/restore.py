"""Restoring, beside a plain copy."""

import filecmp
import shutil
from pathlib import Path

from harness import ZARRTRAIL, Bench, remove, require, run
from plates import Plate, large_field
from tables import at_most, seconds, table


def _chunks(store: Path) -> list[Path]:
    return sorted(path.relative_to(store) for path in store.rglob("[0-9]*") if path.is_file())


def _require_restored(store: Path, full: Path) -> None:
    chunks = _chunks(full)
    require(_chunks(store) == chunks, "the restored store has every chunk")
    require(all(filecmp.cmp(store / c, full / c, shallow=False) for c in chunks), "each came back exactly")


def restore(bench: Bench) -> str:
    """Restore"""
    plate = Plate(bench.folder, large_field(bench), bench.scale(180, 2), 1)
    full, target = bench.folder / "full.zarr", bench.folder / "target.zarr"
    plate.fresh_result()
    shutil.copytree(plate.result, full)
    run(plate.snapshot)
    run(plate.normalize)
    plate.require_dropped("zarrtrail")

    def clear() -> None:
        remove(target)

    def fresh_shallow() -> None:
        clear()
        shutil.copytree(plate.result, target)

    copied = bench.time(["cp", "-r", full, target], clear).seconds
    synced = bench.time(["sh", "-c", 'cp -r "$0" "$1" && sync -f "$1"', full, target], clear).seconds
    elsewhere = bench.time([*ZARRTRAIL, "restore", plate.result, "-o", target], clear).seconds
    _require_restored(target, full)
    in_place = bench.time([*ZARRTRAIL, "restore", target], fresh_shallow).seconds
    _require_restored(target, full)
    rows = [
        [work, against, seconds(ours), seconds(theirs), *at_most(1.5).judge(ours / theirs)]
        for work, ours, against, theirs in [
            ("`restore -o`", elsewhere, "`cp -r`", copied),
            ("`restore` in place", in_place, "`cp -r`", copied),
            ("`restore` in place", in_place, "`cp -r`, then `sync`", synced),
        ]
    ]
    note = (
        f"{len(plate.images)} fields of {plate.field}. A restore in place waits for the disk; `cp` does not."
    )
    return table(["Work", "Against", "zarrtrail", "Copy", "Ratio", "Target", "Verdict"], rows, note)
