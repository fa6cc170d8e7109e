"""The steps of the random pipelines, and their reader. The standard library alone, so they start quickly.

Usage: steps.py JOB ACTION ARGUMENT... Stores are Zarr v2, with one byte for each pixel.
"""

import hashlib
import json
import os
import shutil
import sys
import zlib
from pathlib import Path

WELLS = ("1", "2")
CHUNKS = ("0.0", "1.0")
IN_PLACE = ("add_label", "overwrite", "rewrite")
_SIDE = 32
_DOCUMENTS = (".zarray", ".zattrs", ".zgroup")
_BOOKKEEPING = (".zarrtrail", ".biomero", ".snakemake")


def _replace(file, data):
    file.parent.mkdir(parents=True, exist_ok=True)
    new = file.with_name(f"{file.name}.partial")
    new.write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
    new.replace(file)


def _group(folder, attributes):
    _replace(folder / ".zgroup", {"zarr_format": 2})
    _replace(folder / ".zattrs", attributes)


def _json(file):
    return json.loads(file.read_bytes())


def _noise(*seed):
    return hashlib.shake_128(repr(seed).encode()).digest(_SIDE * _SIDE // len(CHUNKS))


def _encoded(array, values):
    return zlib.compress(values, 1) if _json(array / ".zarray")["compressor"] else values


def _decoded(chunk):
    data = chunk.read_bytes()
    return zlib.decompress(data) if _json(chunk.with_name(".zarray"))["compressor"] else data


def _image(folder, seed, **extra):
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1]}]}
    axes = [{"name": name, "type": "space"} for name in "yx"]
    _group(folder, {"multiscales": [{"version": "0.4", "axes": axes, "datasets": [level]}], **extra})
    layout = {"shape": [_SIDE, _SIDE], "chunks": [_SIDE // len(CHUNKS), _SIDE], "dtype": "|u1", "order": "C"}
    _replace(
        folder / "0/.zarray",
        {"zarr_format": 2, "compressor": None, "filters": None, "fill_value": 0, **layout},
    )
    for name in CHUNKS:
        _replace(folder / "0" / name, _noise(seed, name))


def _images(node):
    attributes = _json(node / ".zattrs")
    if "plate" in attributes:
        return [node / "A" / well / "0" for well in WELLS]
    return [node / "0"] if "well" in attributes else [node]


def _labels(image):
    return _json(image / "labels/.zattrs")["labels"] if (image / "labels/.zattrs").exists() else []


def _list_label(image, name):
    _group(image / "labels", {"labels": sorted({*_labels(image), name})})


def _pixels(image):
    """As a Zarr reader does, it fails without metadata, and takes a missing chunk for background."""
    assert _json(image / ".zattrs")["multiscales"] and _json(image / "0/.zarray")
    return [_decoded(image / "0" / name) if (image / "0" / name).exists() else None for name in CHUNKS]


def _digest(node):
    images = [[image, *(image / "labels" / name for name in _labels(image))] for image in _images(node)]
    return hashlib.sha256(repr([list(map(_pixels, nodes)) for nodes in images]).encode()).hexdigest()


def _copy(source, target, chunk=shutil.copyfile):
    def file(old, new):
        (chunk if os.path.basename(old) in CHUNKS else shutil.copyfile)(old, new)

    _digest(source)
    if "OVER_THE_OLD" not in os.environ:
        shutil.rmtree(target, ignore_errors=True)
    ignored = shutil.ignore_patterns(".snakemake_*")
    shutil.copytree(source, target, copy_function=file, ignore=ignored, dirs_exist_ok=True)


def create(target, seed, shape):
    shutil.rmtree(target, ignore_errors=True)
    if shape == "image":
        return _image(target, seed)
    wells = [{"path": f"A/{well}", "rowIndex": 0, "columnIndex": n} for n, well in enumerate(WELLS)]
    columns = [{"name": well} for well in WELLS]
    _group(target, {"plate": {"version": "0.4", "rows": [{"name": "A"}], "columns": columns, "wells": wells}})
    _group(target / "A", {})
    for well in WELLS:
        _group(target / "A" / well, {"well": {"images": [{"path": "0"}]}})
        _image(target / "A" / well / "0", (seed, well))
    return None


def add_label(node, name, value):
    for image in _images(node):
        shutil.rmtree(image / "labels" / name, ignore_errors=True)
        _image(image / "labels" / name, (name, value, _pixels(image)), **{"image-label": {}})
        _list_label(image, name)


def first_chunk(store):
    return store / ("A/1/0" if (store / "A").exists() else ".") / "0" / CHUNKS[0]


def overwrite(node, name, value):
    """Changes one chunk of one image, through any hard link, as some Zarr writers do."""
    array = _images(node)[0] / "0"
    (array / CHUNKS[0]).write_bytes(_encoded(array, _noise(name, value)))


def rewrite(node, name, value):
    array = _images(node)[0] / "0"
    _replace(array / CHUNKS[0], _encoded(array, _noise(name, value)))


def copy(target, source, name, value):
    _copy(source, target)


def segment(target, source, name, value):
    _copy(source, target)
    add_label(target, name, value)


def correct(target, source, name, value):
    _copy(source, target)
    overwrite(target, name, value)


def convert(target, source, name, value):
    create(target, (_digest(source), name, value), "plate" if len(_images(source)) > 1 else "image")


def extract(target, source, name, value):
    segment(target, _images(source)[-1], name, value)


def recompress(target, source, name, value):
    _copy(source, target)
    for image in _images(target):
        array, chunks = image / "0", _pixels(image)
        _replace(array / ".zarray", _json(array / ".zarray") | {"compressor": {"id": "zlib", "level": 1}})
        for chunk, values in zip(CHUNKS, chunks, strict=True):
            _replace(array / chunk, _encoded(array, values))


def merge(target, source, name, value, other):
    _copy(source, target)
    ours, theirs = _images(target)[0], _images(Path(other))[0]
    for label in _labels(theirs):
        _copy(theirs / "labels" / label, ours / "labels" / label)
        _list_label(ours, label)


def hard_link(target, source, name, value):
    _copy(source, target, lambda old, new: os.link(os.path.realpath(old), new))
    add_label(target, name, value)


def link_chunks(target, source, name, value):
    _copy(source, target, lambda old, new: os.symlink(os.path.relpath(old, os.path.dirname(new)), new))


def link_arrays(target, source, name, value):
    _copy(source, target)
    for ours, theirs in zip(_images(target), _images(source), strict=True):
        shutil.rmtree(ours / "0")
        (ours / "0").symlink_to(os.path.relpath(theirs / "0", ours))


def measure(target, source, name, value):
    target.write_text(f"{_digest(source)} {value}")


def summarize(target, source, name, value):
    target.write_text(f"{source.read_text()} {name} {value}")


def _log_for_the_oracle(job, action, target, rest):
    sources = [] if action in IN_PLACE else [rest[0], *rest[3:]]
    entry = {
        "job": job,
        "action": action,
        "value": int(rest[1 if action in IN_PLACE else 2]),
        "wrote": target,
        "given": [*sources, *os.environ.get("INPUTS", "").split()],
    }
    with open("oracle.log", "a") as log:
        print(json.dumps(entry), file=log)


def _content(file):
    if not file.exists():
        return "a dangling link"
    if file.name in _DOCUMENTS:
        return {k: v for k, v in _json(file).items() if k not in ("provenance:steps", "zarr_conventions")}
    return hashlib.sha256(_decoded(file) if file.name in CHUNKS else file.read_bytes()).hexdigest()[:12]


def contents(store):
    """Each document's value without its history, and a digest of each chunk's pixels or other file."""
    found = {}
    for folder, children, names in os.walk(store, followlinks=True):
        children[:] = [child for child in children if not child.startswith(_BOOKKEEPING)]
        for file in (Path(folder, name) for name in names if not name.startswith(_BOOKKEEPING)):
            found[str(file.relative_to(store))] = _content(file)
    return {name: content for name, content in found.items() if content != {}}


if __name__ == "__main__":
    job, action, target, *rest = sys.argv[1:]
    with open("jobs.log", "a") as log:
        print(job, file=log)
    arguments = rest if action in IN_PLACE else [Path(rest[0]), *rest[1:]]
    globals()[action](Path(target), *arguments)
    if Path("fail", job.split()[0]).exists():
        sys.exit("it fails after its work is done")
    _log_for_the_oracle(job, action, target, rest)
