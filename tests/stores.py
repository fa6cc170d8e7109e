"""Real OME-Zarr stores for tests, written and read back with zarr-python alone."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr
from zarr.storage import LocalStore

import warm
import zarrtrail

PROJECT = Path(__file__).resolve().parents[1]
SHARED = PROJECT.parent / "shared"
METADATA = {"zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata"}
OF_A_FULL_STORE = {".zarrtrail-outcome.json", ".zarrtrail-linked.json", ".biomero-shallow-report.json"}
AXIS_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference material in ../shared is absent")


def unavailable(reason):
    """Skip a test that needs an outside tool. `.ci/run` installs them all, so there it fails."""
    (pytest.fail if os.environ.get("ZARRTRAIL_REQUIRE_TOOLS") else pytest.skip)(reason)


def tool(path):
    """A program under .tools/, where the scripts in .ci/tools/ put them."""
    found = PROJECT / ".tools" / path
    if not found.exists():
        unavailable(f".tools/{path} is not installed; run `make tools`")
    return found


def pixels(shape=(2, 16, 20), dtype="uint16", seed=0):
    return np.random.default_rng(seed).integers(0, 100, shape).astype(dtype)


def group(path, mode="r+", **options):
    return zarr.open_group(LocalStore(Path(path)), mode=mode, use_consolidated=False, **options)


def array(path, mode="r"):
    return zarr.open_array(LocalStore(Path(path)), mode=mode)


def attributes(path):
    path = Path(path)
    if (path / "zarr.json").exists():
        return json.loads((path / "zarr.json").read_text()).get("attributes", {})
    return json.loads((path / ".zattrs").read_text()) if (path / ".zattrs").exists() else {}


def ngff(path):
    return attributes(path).get("ome", attributes(path))


def steps(path):
    return attributes(path).get("provenance:steps", [])


def user_steps(path):
    """The names of the steps, without zarrtrail's own checks."""
    return [step.get("name") for step in steps(path) if step["software"]["name"] != "zarrtrail"]


def edit_json(file, change):
    value = json.loads(Path(file).read_text())
    change(value)
    Path(file).write_text(json.dumps(value))


def edit_ngff(path, change):
    if (Path(path) / "zarr.json").exists():
        edit_json(Path(path) / "zarr.json", lambda value: change(value["attributes"]["ome"]))
    else:
        edit_json(Path(path) / ".zattrs", change)


def _write_group(path, zarr_format, metadata):
    wrapped = metadata if zarr_format == 2 else {"ome": {"version": "0.5", **metadata}}
    group(path, "a", zarr_format=zarr_format).attrs.update(wrapped)


def write_array(path, values, zarr_format=2, chunks=None, **options):
    chunks = chunks or (*(1,) * (values.ndim - 2), *(max(1, size // 2) for size in values.shape[-2:]))
    zarr.create_array(
        LocalStore(Path(path)),
        shape=values.shape,
        dtype=values.dtype,
        chunks=chunks,
        zarr_format=zarr_format,
        overwrite=True,
        **options,
    )[...] = values


def write_image(path, values=None, *, zarr_format=2, axes=None, levels=2, extra=None, **array_options):
    """NGFF 0.4 on Zarr v2, or 0.5 on v3."""
    values = pixels() if values is None else values
    axes = axes or {2: "yx", 3: "cyx", 4: "czyx", 5: "tczyx"}[values.ndim]
    scales = ([1.0] * (values.ndim - 2) + [0.5 * 2**level] * 2 for level in range(levels))
    multiscale = {
        **({"version": "0.4"} if zarr_format == 2 else {}),
        "axes": [
            a if isinstance(a, dict) else {"name": a, "type": AXIS_TYPES.get(a.lower(), "custom")}
            for a in axes
        ],
        "datasets": [
            {"path": str(level), "coordinateTransformations": [{"type": "scale", "scale": scale}]}
            for level, scale in enumerate(scales)
        ],
    }
    _write_group(path, zarr_format, {"multiscales": [multiscale], **(extra or {})})
    for level in range(levels):
        write_array(
            Path(path, str(level)), values[..., :: 2**level, :: 2**level], zarr_format, **array_options
        )
    return Path(path)


def add_label(image, name="nuclei", seed=100, shape=(16, 20), **options):
    zarr_format = 3 if Path(image, "zarr.json").exists() else 2
    listed = ngff(Path(image, "labels")).get("labels", [])
    _write_group(Path(image, "labels"), zarr_format, {"labels": list(dict.fromkeys([*listed, name]))})
    extra = {"image-label": {"colors": [{"label-value": 1, "rgba": [255, 0, 0, 255]}]}}
    values = pixels(shape, "uint32", seed)
    return write_image(Path(image, "labels", name), values, zarr_format=zarr_format, extra=extra, **options)


def write_plate(path, wells=("A/1", "B/2"), fields=2, *, zarr_format=2, shape=(2, 16, 20), **options):
    rows, columns = (sorted({well.split("/")[part] for well in wells}) for part in (0, 1))
    plate = {
        "rows": [{"name": row} for row in rows],
        "columns": [{"name": column} for column in columns],
        "wells": [
            {
                "path": well,
                "rowIndex": rows.index(well.split("/")[0]),
                "columnIndex": columns.index(well.split("/")[1]),
            }
            for well in wells
        ],
        **({"version": "0.4"} if zarr_format == 2 else {}),
    }
    _write_group(path, zarr_format, {"plate": plate})
    for number, well in enumerate(wells):
        group(Path(path, well).parent, "a", zarr_format=zarr_format)
        _write_group(
            Path(path, well), zarr_format, {"well": {"images": [{"path": str(f)} for f in range(fields)]}}
        )
        for field in range(fields):
            values = pixels(shape, seed=number * fields + field)
            write_image(Path(path, well, str(field)), values, zarr_format=zarr_format, **options)
    return Path(path)


def copy_of(source, target):
    return Path(shutil.copytree(source, target, symlinks=True))


def snapshot_of(*sources):
    """A snapshot file beside the first source."""
    file = Path(sources[0]).with_name(Path(sources[0]).name + ".snapshot.json")
    zarrtrail.snapshot(sources, file)
    return file


def normalized(result, *sources, **options):
    """Snapshot the sources, normalize the result, and return its outcome."""
    (outcome,) = zarrtrail.normalize(result, snapshot_of(*sources), **options).artifacts
    return outcome


def referring(result, *sources, **options):
    """As `normalized`, with the sources declared stable, so that the result refers to them."""
    return normalized(result, *sources, stable=sources, **options)


def pins_in(folder):
    """The pins of the pool in a results folder."""
    return sorted(Path(folder, "zarrtrail/sources").glob("[0-9a-f]" * 64))


def inodes(folder):
    return {file.stat().st_ino for file in chunk_files(folder)}


def as_ordinary_user(*command):
    """A command that runs without root's power to ignore file modes."""
    drop = (
        ["setpriv", "--bounding-set", "-dac_override,-dac_read_search,-fowner"] if os.geteuid() == 0 else []
    )
    return [*drop, *map(str, command)]


def files(root):
    """Bytes and mtime of every file, and the mtime of every folder, to show that nothing was touched."""
    found = {".": Path(root).stat().st_mtime_ns}
    for path in Path(root).rglob("*"):
        found[str(path.relative_to(root))] = (path.is_file() and path.read_bytes(), path.lstat().st_mtime_ns)
    return found


def _without_steps(value):
    """Other tools' steps must come back, so only zarrtrail's checks are ignored."""
    if not isinstance(value, dict):
        return value
    kept = {key: _without_steps(item) for key, item in value.items() if key != "zarr_conventions"}
    history = [step for step in kept.pop("provenance:steps", []) if step["software"]["name"] != "zarrtrail"]
    return kept | ({"provenance:steps": history} if history else {})


def contents(root, *, decoded=False):
    """What a restore must give back: documents by value, and other files by their bytes.

    With `decoded`, arrays count by their values instead of their chunks.
    """
    found, arrays = {}, []
    for path in sorted(Path(root).rglob("*"), key=lambda path: path.name not in METADATA):
        name = str(path.relative_to(root))
        if not path.is_file() or path.name in OF_A_FULL_STORE:
            continue
        if path.name in METADATA:
            value = json.loads(path.read_bytes())
            found[name] = json.dumps(_without_steps(value), sort_keys=True)
            if decoded and "shape" in value and path.name != ".zattrs":
                arrays.append(path.parent)
                found[name + " values"] = array(path.parent)[...].tobytes()
        elif not any(folder in path.parents for folder in arrays):
            found[name] = path.read_bytes()
    return found


def chunk_files(folder):
    return sorted(path for path in Path(folder).rglob("[0-9]*") if path.is_file())


def read_only(store):
    for chunk in chunk_files(store):
        chunk.chmod(0o444)
    return store


def is_shallow(store):
    return Path(store, ".zarrtrail-shallow.json").exists()


def cli(*arguments, status=0, cwd=".", **options):
    """Run the real command, and check its exit status and that it shows no traceback.

    With `options` for `subprocess.run`, it starts cold.
    """
    command = ["zarrtrail", *map(str, arguments)]
    if options:
        streams = {"capture_output": True, "text": True}
        done = subprocess.run([sys.executable, "-m", *command], cwd=cwd, timeout=300, **streams, **options)
    else:
        done = warm.run(command, os.path.abspath(cwd), os.environ)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def snakemake(folder, *arguments, fails=False, program=None, env=None, cold=False):
    """Run the real Snakemake, and return its log. Another `program`, or other Python code, starts cold."""
    is_cold = cold or program or "PYTHONPATH" in (env or {})
    program = Path(program or Path(sys.executable).with_name("snakemake"))
    environment = os.environ | {"PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"} | (env or {})
    words = [*map(str, arguments), "--cores", "2", "--scheduler", "greedy"]
    if is_cold:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run([program, *words], cwd=folder, env=environment, timeout=600, **streams)
        status, log = done.returncode, done.stdout
    else:
        status, log = warm.snakemake(folder, words, environment)
    assert bool(status) == fails, log
    return log
