"""A plate, the result of a step on it, and the commands that each contender runs on the two."""

import json
from pathlib import Path

from data import Field, field_paths, write_plate, write_result
from harness import HERE, ZARRTRAIL, Bench, Command, remove, require, script

Codes = dict[str, list[str]]

SMALL = Field(64, levels=2)


def large_field(bench: Bench) -> Field:
    return bench.scale(Field(2008, levels=3), Field(80, levels=3, chunk=32))


def read_json(file: Path) -> dict:
    return json.loads(file.read_bytes())


def codes_in(nodes: list[dict], key: str = "identity") -> Codes:
    return {node[key]["nodePath"]: [node[key]["dataCode"], node[key]["instanceCode"]] for node in nodes}


class Plate:
    def __init__(self, folder: Path, field: Field, count: int, labels: int) -> None:
        self.field, self.images, self.labels = field, field_paths(count), labels
        self.raw, self.result = write_plate(folder / "raw.zarr", field, count), folder / "result.zarr"
        self._snapshot, self._manifest = folder / "snapshot.json", folder / "manifest.json"
        self._report = folder / "report.json"
        self.snapshot: Command = (*ZARRTRAIL, "snapshot", self.raw, "-o", self._snapshot)
        self.normalize: Command = (*ZARRTRAIL, "normalize", self.result, "--snapshot", self._snapshot)
        self.floor_snapshot: Command = (*script("floor"), "snapshot", self.raw)
        self.floor_normalize: Command = (*script("floor"), "normalize", self.result)

    def reference_snapshot(self, programs: Path) -> Command:
        return programs / "python", HERE / "reference_snapshot.py", self.raw, self._manifest

    def reference_normalize(self, programs: Path) -> Command:
        return (
            *(programs / "biomero-shallower", "normalize", "--returned-zarr", self.result),
            *("--canonical-inputs", self._manifest, "--report", self._report),
            *("--contract-version", 1, "--identity-workers", 2, "--image", "benchmark"),
        )

    def fresh_result(self) -> None:
        remove(self.result)
        remove(self.result.with_name("zarrtrail"))  # or the pool would have its pixels already
        write_result(self.raw, self.result, self.field, self.images, self.labels)

    @property
    def snapshot_bytes(self) -> int:
        return self._snapshot.stat().st_size

    def snapshot_codes(self) -> Codes:
        codes = codes_in(read_json(self._snapshot)["stores"][0]["nodes"])
        require(len({tuple(pair) for pair in codes.values()}) == len(self.images), "each field has its code")
        return codes

    def result_codes(self) -> Codes:
        return codes_in(read_json(self.result / ".zarrtrail-shallow.json")["plan"]["nodes"])

    def reference_codes(self) -> Codes:
        images = read_json(self._manifest)["inputs"][0]["plateSource"]["images"]
        return codes_in([image["source"] for image in images], "pixelIdentity")

    def require_dropped(self, by: str) -> None:
        require(not any(self.result.glob("*/*/*/[0-9]")), f"{by} dropped every image's pixels")
        kept = len(list(self.result.glob("*/*/*/labels/*/0")))
        require(kept == len(self.images) * self.labels, f"{by} kept every label")
