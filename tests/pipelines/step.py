"""A copy-and-label step on the standard library alone: quick to start, and unaware of zarrtrail.

label SOURCE TARGET NAME | add STORE NAME | brighten SOURCE TARGET AMOUNT | read STORE OUTPUT
"""

import json
import os
import shutil
import sys
from pathlib import Path


def require_pixels(store):
    described = json.loads(Path(store, ".zattrs").read_text())["multiscales"]
    assert Path(store, "0", "0.0").exists()
    listed = Path(store, "labels", ".zattrs")
    for name in json.loads(listed.read_text())["labels"] if listed.exists() else ():
        assert Path(store, "labels", name, "0", "0.0").exists()
    return described


def count_full_stores():
    full = sum(Path(store, "0").exists() for store in Path("results").glob("*.zarr"))
    with open(os.environ.get("FULL_STORES_LOG", os.devnull), "a") as log:
        print(full, file=log)


def add(store, name):
    described, labels = require_pixels(store), Path(store, "labels")
    listed = json.loads((labels / ".zattrs").read_text())["labels"] if labels.exists() else []
    shutil.rmtree(labels / name, ignore_errors=True)
    shutil.copytree(Path(store, "0"), labels / name / "0")
    chunk = labels / name / "0" / "0.0"
    chunk.write_bytes(name.encode().ljust(chunk.stat().st_size, b"\0"))
    pyramid = [{**described[0], "datasets": described[0]["datasets"][:1]}]
    (labels / name / ".zattrs").write_text(json.dumps({"multiscales": pyramid, "image-label": {}}))
    (labels / ".zattrs").write_text(json.dumps({"labels": list(dict.fromkeys([*listed, name]))}))
    for group in (labels, labels / name):
        (group / ".zgroup").write_text('{"zarr_format": 2}')


def label(source, target, name):
    shutil.copytree(source, target)
    add(target, name)
    count_full_stores()


def brighten(source, target, amount):
    require_pixels(source)
    if source != target:
        shutil.copytree(source, target)
    with open(Path(target, "0", "0.0"), "r+b") as chunk:  # writes through hard links, as some Zarr writers do
        chunk.write(bytes([200 + int(amount)]))


def read(store, output):
    require_pixels(store)
    Path(output).write_bytes(Path(store, "0", "0.0").read_bytes())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
