"""Restoring, beside a plain copy."""

import filecmp
import shutil
from pathlib import Path

from harness import ZARRTRAIL, Bench, Work, remove, require, run
from plates import Plate, large_field
from tables import at_most, seconds, table


def _chunks(store: Path) -> list[Path]:
    return sorted(path.relative_to(store) for path in store.rglob("[0-9]*") if path.is_file())


def _require_restored(store: Path, full: Path) -> None:
    chunks = _chunks(full)
    require(_chunks(store) == chunks, "the restored store has every chunk")
    require(all(filecmp.cmp(store / c, full / c, shallow=False) for c in chunks), "each came back exactly")


def _rows(bench: Bench, fields: int) -> list[list[str]]:
    folder = bench.folder / str(fields)
    plate = Plate(folder, large_field(bench), fields, 1)
    full, target = folder / "full.zarr", folder / "target.zarr"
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

    def check() -> None:
        _require_restored(target, full)

    timed = bench.time(
        Work(["cp", "-r", full, target], clear),
        Work([*ZARRTRAIL, "restore", plate.result, "-o", target], clear, check),
        Work([*ZARRTRAIL, "restore", target], fresh_shallow, check),
    )
    copied, elsewhere, in_place = (each.seconds for each in timed)
    return [
        [f"{work}, {fields} fields", seconds(ours), seconds(copied), *at_most(1.5).judge(ours / copied)]
        for work, ours in [("`restore -o`", elsewhere), ("`restore` in place", in_place)]
    ]


def restore(bench: Bench) -> str:
    """Restore"""
    rows = [row for fields in bench.scale((180, 18), (2,)) for row in _rows(bench, fields)]
    note = f"Fields of {large_field(bench)}. A restore in place waits for the disk; `cp` does not."
    return table(["Work", "zarrtrail", "`cp -r`", "Ratio", "Target", "Verdict"], rows, note)
