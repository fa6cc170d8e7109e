"""Bad input gets one clear message, and loses nothing."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import zlib

import numcodecs
import numpy as np
import pytest

import zarrtrail
from stores import (
    array,
    cli,
    contents,
    copy_of,
    edit_json,
    edit_ngff,
    files,
    group,
    ngff,
    normalized,
    pixels,
    referring,
    snapshot_of,
    write_image,
)
from zarrtrail.cli import cli as commands
from zarrtrail.files import limits


@pytest.fixture
def store(tmp_path):
    return write_image(tmp_path / "a.zarr")


def one_message(*arguments, status=2):
    done = cli(*arguments, status=status)
    (message,) = done.stderr.splitlines()
    return message


def test_a_missing_path(tmp_path, store):
    missing, software = tmp_path / "missing.zarr", ["--software", "a", "--software-version", "1"]
    for arguments in (
        ["identity", missing],
        ["snapshot", missing, "-o", tmp_path / "s.json"],
        ["record", missing, *software],
        ["record", store, "--input", missing, *software],
        ["normalize", missing, "--snapshot", snapshot_of(store)],
        ["normalize", store, "--snapshot", missing],
        *([command, missing] for command in ("restore", "verify", "status", "gc")),
    ):
        assert one_message(*arguments) == f"zarrtrail: {missing} does not exist"


def test_a_folder_that_is_not_zarr(tmp_path, store):
    (folder := tmp_path / "photos").mkdir()
    (folder / "a.txt").write_text("x")
    before = files(folder)
    for command in ("identity", "restore", "verify"):
        assert f"{folder} is not a Zarr store" in one_message(command, folder)
    summary = json.loads(cli("normalize", folder, "--snapshot", snapshot_of(store), "--json").stdout)
    assert [(a["result"], a["decision"]) for a in summary["artifacts"]] == [("skipped", "skip-passthrough")]
    assert files(folder) == before


def test_a_folder_of_all_sorts(tmp_path, store):
    results = tmp_path / "results"
    copy_of(store, results / "deep/same.zarr")
    (copy_of(store, results / "broken.zarr") / ".zattrs").write_text("{")
    group(results / "table.zarr", "a", zarr_format=2)
    shutil.make_archive(results / "packed.zarr", "zip", store)
    table = files(results / "table.zarr")
    summary = json.loads(cli("normalize", results, "--snapshot", snapshot_of(store), "--json").stdout)
    assert {artifact["path"]: artifact["result"] for artifact in summary["artifacts"]} == {
        "broken.zarr": "kept-full",
        "deep/same.zarr": "normalized",
        "packed.zarr.zip": "kept-full",
        "table.zarr": "skipped",
    }
    assert [problem["path"] for problem in summary["problems"]] == ["broken.zarr"]
    assert files(results / "table.zarr") == table
    batch = zarrtrail.ShallowBatchReport.from_dict(
        json.loads((results / ".biomero-shallow-batch.json").read_text())
    )
    assert batch.receipts == ()


@pytest.mark.parametrize(
    ("file", "keep"), [(".zattrs", 9), ("0/.zarray", 9), ("0/1.1.0", 30), ("0/0.0.0", 0)]
)
def test_a_truncated_file_is_named(tmp_path, store, file, keep):
    result = copy_of(store, tmp_path / "result.zarr")
    (result / file).write_bytes(kept := (result / file).read_bytes()[:keep])
    assert str(result / file) in one_message("identity", result)
    outcome = normalized(result, store)
    assert (outcome.result, str(result / file) in outcome.reason) == ("kept-full", True)
    assert (result / file).read_bytes() == kept


@pytest.mark.parametrize("text", ["{", "[]", '{"schema": 2}', '{"stores": []}'])
def test_a_wrong_snapshot_file(tmp_path, store, text):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(zarrtrail.DataError, match=r"s\.json"):
        zarrtrail.normalize(store, tmp_path / "s.json")


NONSENSE = [None, 7, "x", "\ud800", "\0", [], {}, [None], [[1]], {"a": 1}, -1, [0, 0, 0], 1e400]


def places_in(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from places_in(child, (*path, key))


def each_wrong_value_in(file, values=NONSENSE):
    original = file.read_text()
    for (*parents, key), nonsense in itertools.product(places_in(json.loads(original)), values):
        holder = document = json.loads(original)
        for parent in parents:
            holder = holder[parent]
        holder[key] = nonsense
        file.write_text(json.dumps(document))
        yield
    file.write_text(original)


@pytest.mark.slow
def test_any_wrong_value_in_our_record_is_refused_or_harmless(tmp_path):
    raw = write_image(tmp_path / "raw.zarr", levels=1, chunks=(2, 16, 20))
    normalized(result := copy_of(raw, tmp_path / "result.zarr"), raw)
    refused = 0
    for _ in each_wrong_value_in(result / ".zarrtrail-shallow.json", [None, "x", "\0", "{}", {}]):
        zarrtrail.status(result)
        zarrtrail.verify(result, threads=1)
        try:
            copy = zarrtrail.restore(result, tmp_path / "copy.zarr", threads=1)
        except zarrtrail.ZarrtrailError:
            refused += 1
        else:
            assert (array(copy / "0")[...] == pixels()).all()
            assert "multiscales" in ngff(copy)
            shutil.rmtree(copy)
    assert refused > 100


def test_any_wrong_value_in_metadata_is_an_error_of_ours(tmp_path, zarr_format):
    options = {"chunks": (1, 8, 10), "shards": (1, 16, 20)} if zarr_format == 3 else {}
    store, refused = write_image(tmp_path / "a.zarr", zarr_format=zarr_format, levels=1, **options), 0
    for file in [*store.rglob("zarr.json"), *store.rglob(".za*")]:
        for _ in each_wrong_value_in(file):
            try:
                zarrtrail.identity(store, threads=1)
            except zarrtrail.ZarrtrailError as error:
                refused += 1
                assert "a.zarr" in str(error)
    assert refused > 100


@pytest.mark.slow
def test_39_mb_of_attributes_are_fine(store, tmp_path):
    edit_ngff(store, lambda attributes: attributes.update(properties=["x" * 390] * 100_000))
    result = copy_of(store, tmp_path / "result.zarr")
    assert normalized(result, store).result == "normalized"
    assert contents(zarrtrail.restore(result)) == contents(store)


def oversized(store):
    with open(store / ".zattrs", "r+b") as file:
        file.truncate(limits.METADATA_BYTES + 1)


def redeclared(**changes):
    return lambda store: edit_json(store / "0/.zarray", lambda metadata: metadata.update(changes))


def bomb(codec, compress):
    def plant(store):
        write_image(store, compressors=codec)
        (store / "0/0.0.0").write_bytes(compress(np.zeros(50_000_000, "u1")))

    return plant


PAST_A_LIMIT = {
    "larger than the limit": oversized,
    "nests deeper": lambda store: (store / ".zattrs").write_text('{"a":' + "[" * 300 + "]" * 300 + "}"),
    "deeper than the limit": lambda store: (store / ".zattrs").write_text("[" * 100_000),
    "decoded chunk is over the limit": redeclared(chunks=[1, 10**5, 10**5]),
    "limit for sparse arrays": redeclared(shape=[2, 10**7, 10**7]),
    "in 2,000,000 chunks": redeclared(shape=[2, 1000, 1000], chunks=[1, 1, 1]),
    "runs code when read": redeclared(filters=[{"id": "pickle"}]),
    "too long": bomb(numcodecs.Zlib(), zlib.compress),
    "size of a chunk": bomb(numcodecs.Blosc(), numcodecs.Blosc("zstd").encode),
    "too small": bomb(numcodecs.Zstd(), numcodecs.Zstd().encode),
}


@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused(store, message):
    PAST_A_LIMIT[message](store)
    with pytest.raises(zarrtrail.DataError, match=message):
        zarrtrail.identity(store)


def test_a_short_zstd_chunk_is_not_padded(store):
    write_image(store, compressors=numcodecs.Zstd())
    (store / "0/0.0.0").write_bytes(numcodecs.Zstd().encode(b"short"))
    with pytest.raises(zarrtrail.DataError, match="size of a chunk"):
        zarrtrail.identity(store)


def test_restore_overwrites_nothing_and_writes_into_no_source(store, tmp_path):
    referring(result := copy_of(store, tmp_path / "result.zarr"), store)
    other = write_image(tmp_path / "other.zarr", levels=1)
    before = files(store), files(other)
    for destination in (store, store / "inside", other, result, snapshot_of(other)):
        with pytest.raises(zarrtrail.ZarrtrailError, match="choose a"):
            zarrtrail.restore(result, destination)
    assert (files(store), files(other)) == before


def test_a_shallow_store_that_lost_its_record_is_not_called_full(store, tmp_path):
    normalized(result := copy_of(store, tmp_path / "result.zarr"), store)
    for record in result.glob(".*.json"):
        record.unlink()
    assert "is a shallow image" in one_message("restore", result, status=1)
    assert not zarrtrail.verify(result).ok


def test_write_protected_copies(tmp_path):
    # Root may write anywhere, unless it gives that up.
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def normalize(result):
        command = [
            *as_user,
            sys.executable,
            "-m",
            "zarrtrail",
            "normalize",
            result,
            "--snapshot",
            snapshot_of(source),
        ]
        return subprocess.run(command, capture_output=True, text=True)

    source = write_image(tmp_path / "nested.zarr", zarr_format=3)
    for name, protected, status in [("whole", ".", 1), ("array", "0", 1), ("chunks", "0/c/0", 0)]:
        result = copy_of(source, tmp_path / f"{name}.zarr")
        (result / protected).chmod(0o555)
        done = normalize(result)
        assert (done.returncode, "write-protected" in done.stdout) == (status, bool(status))
        assert contents(zarrtrail.restore(result)) == contents(source)


def test_a_time_needs_a_zone(store):
    with pytest.raises(zarrtrail.InputError, match=r"started.*timezone"):
        zarrtrail.record(store, "tool", "1", started="2026-01-01T00:00:00")


def test_every_command_has_an_example():
    assert len(commands.commands) >= 13
    for name, command in commands.commands.items():
        assert f"zarrtrail {name} " in command.help.partition("Example")[2] + " "
