"""Peak memory and repeated decoding, and the cores that one image keeps busy."""

import math
from pathlib import Path

from data import Tiled
from harness import ZARRTRAIL, Bench, Work, peak_memory, require, script
from plates import Plate, large_field, read_json
from tables import NOTHING, at_least, at_most, seconds, table, untargeted

_PLANE = Tiled((40_000, 40_000), (512, 512)), Tiled((100, 100), (32, 32))
_CHUNKED = Tiled((512, 2048, 2048), (64, 256, 256)), Tiled((16, 32, 32), (8, 16, 16))
_SHARDED = (
    Tiled((512, 2048, 2048), (64, 1024, 1024), (64, 128, 128)),
    Tiled((16, 32, 32), (8, 32, 32), (8, 16, 16)),
)
_ONE_IMAGE = Tiled((20_000, 20_000), (512, 512)), _PLANE[1]


def _times(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _require_code(snapshot: Path, image: Tiled) -> None:
    (node,) = read_json(snapshot)["stores"][0]["nodes"]
    require(node["identity"]["instanceCode"] == image.instance_code(), "the code covers the whole image")


def _plate_rows(bench: Bench) -> list[list[str]]:
    plate = Plate(bench.folder, large_field(bench), bench.scale(18, 2), 1)
    contenders = [("zarrtrail", plate.snapshot, plate.normalize)]
    if programs := bench.reference:
        contenders.append(
            ("the reference", plate.reference_snapshot(programs), plate.reference_normalize(programs))
        )
    rows = []
    for name, *commands in contenders:
        plate.fresh_result()
        for verb, command in zip(("Snapshot", "Normalize"), commands, strict=True):
            peak = peak_memory(command)[0]
            cells = at_most(300, " MiB").judge(peak) if name == "zarrtrail" else untargeted(f"{peak:.0f} MiB")
            rows.append([f"{verb} {len(plate.images)} fields of {plate.field}, {name}", NOTHING, *cells])
        plate.require_dropped(name)
    return rows


def _image_row(folder: Path, image: Tiled) -> list[str]:
    store, snapshot = image.write(folder / "image.zarr"), folder / "snapshot.json"
    peak, decodes = peak_memory([*script("count_decodes"), "snapshot", store, "-o", snapshot])
    _require_code(snapshot, image)
    per_chunk = int(decodes.output) / math.prod(image.grid(image.chunk))
    require(per_chunk >= 1, "every decode was counted")
    work = f"Snapshot {_times(image.shape)} in chunks of {_times(image.chunk)}"
    work += f", in shards of {_times(image.file)}" if image.inner else ""
    cells = at_most(1024, " MiB").judge(peak)
    if len(image.chunk) == 3 and per_chunk >= image.chunk[0]:
        cells[-1] = "**missed**: once per plane"
    return [work, f"{per_chunk:.2f}", *cells]


def memory(bench: Bench) -> str:
    """Memory"""
    images = (bench.scale(*sizes) for sizes in (_PLANE, _CHUNKED, _SHARDED))
    rows = [
        *_plate_rows(bench),
        *(_image_row(bench.folder / str(n), image) for n, image in enumerate(images)),
    ]
    return table(["Work", "Decodes per chunk", "Peak RSS", "Target", "Verdict"], rows)


def one_image(bench: Bench) -> str:
    """One large image"""
    image = bench.scale(*_ONE_IMAGE)
    store, snapshot = image.write(bench.folder / "image.zarr"), bench.folder / "snapshot.json"
    command = [*ZARRTRAIL, "snapshot", store, "-o", snapshot, "--threads"]
    one, two = bench.time(
        *(
            Work([*command, n], check=lambda: _require_code(snapshot, image), name=f"{n} thread(s)")
            for n in (1, 2)
        )
    )
    row = [f"Snapshot {_times(image.shape)}", seconds(one.seconds), seconds(two.seconds)]
    row += [f"{two.cpu_seconds / two.seconds:.2f}", *at_least(1.2).judge(one.seconds / two.seconds)]
    columns = ["Work", "One thread", "Two threads", "Cores busy", "Speed-up", "Target", "Verdict"]
    return table(columns, [row], "The Data-Code is sequential, so only decoding can move to the second core.")
