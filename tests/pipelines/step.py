"""A copy-and-label step on the standard library alone: quick to start, and unaware of zarrtrail.

Its first argument names one of the functions below.
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path


def require_pixels(store):
    described = json.loads(Path(store, ".zattrs").read_text())["multiscales"]
    assert Path(store, "0", "0.0").exists()
    listed = Path(store, "labels", ".zattrs")
    for name in json.loads(listed.read_text())["labels"] if listed.exists() else ():
        assert Path(store, "labels", name, "0", "0.0").exists()
    return described


def count_copies():
    """Log how often the image's first chunk is on the disk, in results and pins."""
    chunks = [*Path("results").glob("*.zarr/0/0.0"), *Path("results").glob("zarrtrail/sources/*/0.0")]
    first = Path("data/raw.zarr/0/0.0").read_bytes()
    with open(os.environ["COPIES_LOG"], "a") as log:
        print(len({chunk.stat().st_ino for chunk in chunks if chunk.read_bytes() == first}), file=log)


def add(store, name):
    described, labels = require_pixels(store), Path(store, "labels")
    listed = json.loads((labels / ".zattrs").read_text())["labels"] if (labels / ".zattrs").exists() else []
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
    if "COPIES_LOG" in os.environ:
        count_copies()


def brighten(source, target, amount):
    require_pixels(source)
    if source != target:
        shutil.copytree(source, target)
    with open(Path(target, "0", "0.0"), "r+b") as chunk:  # writes through hard links, as some Zarr writers do
        chunk.write(bytes([200 + int(amount)]))


def read(store, output):
    require_pixels(store)
    Path(output).write_bytes(Path(store, "0", "0.0").read_bytes())


def group(folder, **attributes):
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, ".zgroup").write_text('{"zarr_format": 2}')
    Path(folder, ".zattrs").write_text(json.dumps(attributes))


def container(source, target):
    """A group that holds an image, as SpatialData's does."""
    shutil.copytree(source, Path(target, "images", "dapi"))
    group(Path(target, "images"))
    group(target)


def describe(folder):
    """Make a plate of the fields A/N/0."""
    columns = sorted((well.name for well in Path(folder, "A").glob("[0-9]*")), key=int)
    for column in columns:
        group(Path(folder, "A", column), well={"images": [{"path": "0"}]})
    group(Path(folder, "A"))
    wells = [{"path": f"A/{name}", "rowIndex": 0, "columnIndex": n} for n, name in enumerate(columns)]
    group(folder, plate={"rows": [{"name": "A"}], "columns": [{"name": c} for c in columns], "wells": wells})


def plate(source, target, wells):
    for column in range(1, int(wells) + 1):
        shutil.copytree(source, field := Path(target, "A", str(column), "0"))
        brighten(field, field, column)
    describe(target)


def meet(name, jobs):
    """Wait until that many jobs are running."""
    Path(f"here-{name}").touch()
    deadline = time.monotonic() + 120
    while len(list(Path().glob("here-*"))) < int(jobs):
        assert time.monotonic() < deadline
        time.sleep(0.02)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
