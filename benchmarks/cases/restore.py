"""Restoring, beside a plain copy."""

import filecmp
import shutil
import subprocess
import zipfile
from pathlib import Path

from harness import ZARRTRAIL, Bench, Work, remove, require, script
from plates import Plate, large_field
from tables import at_most, seconds, table


def _chunks(store: Path) -> list[Path]:
    return sorted(path.relative_to(store) for path in store.rglob("[0-9]*") if path.is_file())


def _require_restored(store: Path, full: Path) -> None:
    chunks = _chunks(full)
    require(_chunks(store) == chunks, "the restored store has every chunk")
    require(all(filecmp.cmp(store / c, full / c, shallow=False) for c in chunks), "each came back exactly")


def _is_linked(store: Path, source: Path) -> bool:
    """A reflink looks like a copy, so where the file system has them there is nothing to check."""
    chunks = _chunks(source)
    probe = ["cp", "--reflink=always", source / chunks[0], store / "probe"]
    has_reflinks = subprocess.run(probe, capture_output=True).returncode == 0
    return has_reflinks or all((store / chunk).stat().st_nlink > 1 for chunk in chunks)


def _table(bench: Bench, fields: int) -> str:
    folder = bench.folder
    plate = Plate(folder, large_field(bench), fields, 1)
    full, target = folder / "full.zarr", folder / "target.zarr"
    plate.fresh_result()
    shutil.copytree(plate.result, full)
    bench.set_up(plate.snapshot)
    bench.set_up(plate.normalize)
    plate.require_dropped("zarrtrail")

    def clear() -> None:
        remove(target)

    def fresh_shallow() -> None:
        clear()
        shutil.copytree(plate.result, target)

    def check() -> None:
        _require_restored(target, full)

    def check_links() -> None:
        check()
        require(_is_linked(target, plate.raw), "each chunk is a link")

    copied, *timed = bench.time(
        Work(["cp", "-r", full, target], clear),
        Work([*ZARRTRAIL, "restore", plate.result, "-o", target], clear, check, "`restore -o`"),
        Work([*ZARRTRAIL, "restore", target], fresh_shallow, check, "`restore` in place"),
        Work([*ZARRTRAIL, "restore", target, "--link"], fresh_shallow, check_links),
    )
    targets = {"`restore -o`": 1.5, "`restore` in place": 1.5, "`restore --link`": 0.5}
    rows = [
        [
            work,
            seconds(ours.seconds),
            seconds(copied.seconds),
            *at_most(most).judge(ours.seconds / copied.seconds),
        ]
        for (work, most), ours in zip(targets.items(), timed, strict=True)
    ]
    note = f"{fields} fields of {plate.field}. A restore in place waits for the disk; `cp` does not."
    return table(["Work", "zarrtrail", "`cp -r`", "Ratio", "Target", "Verdict"], rows, note)


def restore(bench: Bench) -> str:
    """Restoring a small plate"""
    return _table(bench, bench.scale(18, 2))


def restore180(bench: Bench) -> str:
    """Restoring a large plate"""
    return _table(bench, bench.scale(180, 2))


def export(bench: Bench) -> str:
    """Export"""
    plate = Plate(bench.folder, large_field(bench), bench.scale(36, 2), 1)
    plate.fresh_result()
    chunks = {str(chunk) for chunk in _chunks(plate.result)}
    bench.set_up(plate.snapshot)
    bench.set_up(plate.normalize)
    folder, archive = bench.folder / "copy.zarr", bench.folder / "copy.zip"

    def check() -> None:
        with zipfile.ZipFile(archive) as opened:
            require(chunks <= set(opened.namelist()), "the zip has every chunk")

    program = (*script("peak_memory"), *ZARRTRAIL)
    runs = bench.time(
        Work([*program, "restore", plate.result, "-o", folder], lambda: remove(folder)),
        Work(
            [*program, "export", plate.result, "-o", archive], lambda: archive.unlink(missing_ok=True), check
        ),
    )
    rows = [
        [work, seconds(done.seconds), f"{int(done.output.split()[-1]) / 1024:.0f} MiB"]
        for work, done in zip(("`restore -o`", "`export` to a zip"), runs, strict=True)
    ]
    return table(["Work", "Time", "Peak RSS"], rows, f"{len(plate.images)} fields of {plate.field}.")
