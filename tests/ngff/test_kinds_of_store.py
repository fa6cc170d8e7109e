"""Each kind of OME-Zarr that people have becomes shallow, is loud while it is, and restores exactly."""

import json
import os
import shutil
import subprocess
import tarfile
import warnings
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import zarr
from zarr import codecs
from zarr.storage import LocalStore

import zarrtrail
from stores import (
    SHARED,
    add_label,
    array,
    contents,
    copy_of,
    edit_json,
    edit_ngff,
    files,
    group,
    needs_shared,
    normalized,
    pixels,
    tool,
    write_array,
    write_image,
    write_plate,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(Consolidated|class Scaler|Numcodecs|sharding_indexed|not recognized)"
)


def round_trip(source, name="result.zarr", **options):
    """Returns the outcome of normalizing a plain copy."""
    result = copy_of(source, source.parent / "results" / name)
    untouched, whole = files(source), contents(result)
    outcome = normalized(result, source, **options)
    assert outcome.result == "normalized", outcome.reason
    assert outcome.bytes_after == sum(path.stat().st_size for path in result.rglob("*") if path.is_file())
    for omitted in json.loads((result / ".zarrtrail-shallow.json").read_text())["plan"]["nodes"][0]["arrays"]:
        for opened in (zarr.open_group(LocalStore(result), mode="r"), group(result, "r")):
            with pytest.raises(KeyError):
                opened[omitted["path"]]
    assert zarrtrail.verify(result, deep=True).ok
    assert zarrtrail.identity(result) == zarrtrail.identity(source)
    assert contents(zarrtrail.restore(result, source.parent / "copy.zarr")) == whole
    assert contents(zarrtrail.restore(result)) == whole
    assert files(source) == untouched
    return outcome


def first_scale(change):
    return lambda store: edit_ngff(store, lambda ngff: change(ngff["multiscales"][0]))


def as_version(version):
    def change(scale):
        scale.update(version=version, axes=[axis["name"] for axis in scale["axes"]])
        scale["datasets"] = [{"path": dataset["path"]} for dataset in scale["datasets"]]
        if version != "0.3":
            del scale["axes"]

    return first_scale(change)


def nest_levels(store):
    for level in "01":
        group(store / f"scale{level}", "a", zarr_format=2)
        (store / level).rename(store / f"scale{level}/image")
    first_scale(lambda s: [d.update(path=f"scale{d['path']}/image") for d in s["datasets"]])(store)


def second_pyramid(store):
    write_array(store / "other", pixels((2, 16, 20), seed=5))
    edit_ngff(
        store, lambda m: m["multiscales"].append({**m["multiscales"][0], "datasets": [{"path": "other"}]})
    )


def foreign_things(store):
    write_array(store / "tables/features/X", pixels((4, 4), "float32"))
    (store / "notes é.txt").write_text("keep me")
    (store / os.fsdecode(b"caf\xe9.txt")).write_text("a name that is not UTF-8")
    (store / "0" / os.fsdecode(b"caf\xe9.txt")).write_text("the same, among the chunks")
    (store / "0/.DS_Store").write_bytes(b"\0\1")
    add_label(store, "listed")
    write_image(store / "labels/unlisted", pixels((16, 20)))


def saved_on_windows(store):
    for file in (store / ".zattrs", store / "0/.zarray"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))


IMAGE_EDITS = {
    "ngff 0.1": as_version("0.1"),
    "ngff 0.2": as_version("0.2"),
    "ngff 0.3": as_version("0.3"),
    "no version": first_scale(lambda scale: scale.pop("version")),
    "a level that does not exist": lambda store: shutil.rmtree(store / "1"),
    "nested dataset paths": nest_levels,
    "dataset paths with dots and slashes": first_scale(
        lambda scale: scale["datasets"][0].update(path="./0/")
    ),
    "two multiscales": second_pyramid,
    "labels without attributes": lambda store: group(store / "labels", "a", zarr_format=2),
    "a listed label that was never written": lambda store: shutil.rmtree(add_label(store)),
    "foreign things": foreign_things,
    "a key of the user's named like our marker": lambda store: edit_ngff(
        store, lambda m: m.update(biomero=1, zarrtrail=2)
    ),
    "numbers that JSON lacks": lambda store: edit_ngff(
        store, lambda m: m["multiscales"][0].update(a=1e999, b=2**70)
    ),
    "byte order marks": saved_on_windows,
}


@pytest.mark.parametrize("edit", IMAGE_EDITS.values(), ids=IMAGE_EDITS)
def test_image_metadata(tmp_path, edit):
    source = write_image(tmp_path / "raw.zarr")
    edit(source)
    round_trip(source)


def test_ngff_06_keeps_its_axes_in_coordinate_systems(tmp_path):
    def upgrade(ngff):
        scale = ngff["multiscales"][0]
        scale["coordinateSystems"] = [
            {"name": "other", "axes": []},
            {"name": "physical", "axes": scale.pop("axes")},
        ]
        for dataset in scale["datasets"]:
            dataset["coordinateTransformations"][0].update(
                input={"path": dataset["path"]}, output={"name": "physical"}
            )
        ngff["version"] = "0.6"

    source = write_image(tmp_path / "raw.zarr", zarr_format=3)
    edit_ngff(source, upgrade)
    assert zarrtrail.identity(source)[0].axes == ("c", "y", "x")
    assert round_trip(source).contract is None


def test_bioformats2raw_series(tmp_path):
    source = tmp_path / "raw.zarr"
    group(source, "a", zarr_format=2).attrs["bioformats2raw.layout"] = 3
    group(source / "OME", "a", zarr_format=2)
    for series in range(11):
        write_image(source / str(series), pixels(seed=series), levels=1)
    assert list(round_trip(source).nodes) == [str(series) for series in range(11)]


def test_a_plate_that_lists_a_well_never_written(tmp_path, zarr_format):
    source = write_plate(tmp_path / "raw.zarr", zarr_format=zarr_format)
    shutil.rmtree(source / "B")
    assert round_trip(source, image="helper:1").contract == zarr_format - 1


def test_a_well_as_the_root(tmp_path):
    source = copy_of(write_plate(tmp_path / "plate.zarr") / "A/1", tmp_path / "raw.zarr")
    assert list(round_trip(source).nodes) == ["0", "1"]


@pytest.mark.parametrize(
    "name", ["a b é.zarr", "[x]*?#%20.zarr", "zip::a.zarr", "-rf.zarr", "back\\slash", "no_suffix"]
)
def test_awkward_names(tmp_path, name):
    source = write_image(tmp_path / name)
    add_label(source, name.replace("\\", ""))
    round_trip(source, name)


ENCODINGS = {
    "uncompressed": {"compressors": None},
    "F order": {"order": "F"},
    "nested keys": {"chunk_key_encoding": {"name": "v2", "separator": "/"}},
    "null fill": {"fill_value": None},
    "delta filter": {"filters": [numcodecs.Delta("<u2")]},
    **{
        codec.codec_id: {"compressors": codec}
        for codec in (
            numcodecs.Zstd(),
            numcodecs.Zlib(),
            numcodecs.GZip(),
            numcodecs.BZ2(),
            numcodecs.LZMA(),
            numcodecs.LZ4(),
        )
    },
    "v3 dotted keys": {"chunk_key_encoding": {"name": "default", "separator": "."}},
    "v3 with v2 keys": {"chunk_key_encoding": {"name": "v2"}},
    "v3 big-endian": {"serializer": codecs.BytesCodec(endian="big")},
    "v3 transposed": {"filters": [codecs.TransposeCodec(order=(1, 2, 0))]},
    "v3 checksummed": {"compressors": [codecs.GzipCodec(), codecs.Crc32cCodec()]},
    "v3 two compressors": {"compressors": [codecs.BloscCodec(), codecs.ZstdCodec()]},
    "v3 shards": {"chunks": (1, 4, 5), "shards": (2, 8, 15)},
    "v3 shards indexed first": {
        "chunks": (1, 4, 5),
        "shards": {"shape": (1, 8, 10), "index_location": "start"},
    },
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_encodings_change_no_code_and_come_back(tmp_path, name):
    values = pixels()
    values[0, :8] = 0  # so that some chunks are never written
    plain = write_image(tmp_path / "plain.zarr", values)
    source = write_image(
        tmp_path / "raw.zarr", values, zarr_format=3 if "v3" in name else 2, **ENCODINGS[name]
    )
    assert zarrtrail.identity(source)[0].iscc == zarrtrail.identity(plain)[0].iscc
    round_trip(source)
    whole = contents(source, decoded=True)
    assert normalized(source, plain).result == "normalized"
    assert contents(zarrtrail.restore(source), decoded=True) == whole


@pytest.mark.parametrize(
    ("dtype", "fill"), [(">u2", 7), ("float32", np.nan), ("complex64", 1 + 2j), ("bool", True)]
)
def test_missing_chunks_read_as_their_fill(tmp_path, dtype, fill, zarr_format):
    values = pixels(dtype=dtype)
    values[1] = fill
    sparse = write_image(tmp_path / "raw.zarr", values, zarr_format=zarr_format, fill_value=fill)
    dense = write_image(tmp_path / "dense.zarr", values.astype(values.dtype.newbyteorder("=")))
    assert array(sparse / "0").nchunks_initialized <= 4
    assert zarrtrail.identity(sparse)[0].matches(zarrtrail.identity(dense)[0])
    round_trip(sparse)


def consolidate(*folders):
    for folder in folders:
        zarr.consolidate_metadata(LocalStore(folder))


def as_readers_see_it(store, *, consolidated):
    opened = zarr.open_group(LocalStore(store), mode="r", use_consolidated=consolidated)
    return {name: dict(node.attrs) for name, node in [(".", opened), *opened.members(max_depth=None)]}


def test_consolidated_copies_stay_true_at_every_depth(tmp_path, zarr_format):
    source = write_plate(tmp_path / "raw.zarr", zarr_format=zarr_format)
    consolidate(add_label(source / "A/1/0"), source / "A/1/0", source)
    round_trip(source)
    result = tmp_path / "results/result.zarr"
    add_label(result / "A/1/0", "new", seed=3)
    for change in (
        lambda: zarrtrail.record(result, "tool", "1", inputs=[source]),
        lambda: normalized(result, source),
        lambda: zarrtrail.record(result / "A/1/0", "tool", "2"),
        lambda: zarrtrail.restore(result),
    ):
        change()
        for folder in (result, result / "A/1/0"):
            assert as_readers_see_it(folder, consolidated=True) == as_readers_see_it(
                folder, consolidated=False
            )


def test_a_stale_consolidated_copy_decides_nothing_and_comes_back(tmp_path, zarr_format):
    source = write_image(tmp_path / "raw.zarr", zarr_format=zarr_format)
    consolidate(source)
    add_label(source)
    assert round_trip(source).nodes["labels/nuclei"] == "inherited"


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_a_store_from_ngff_zarr(tmp_path, version):
    import ngff_zarr

    image = ngff_zarr.to_ngff_image(pixels((2, 32, 32)), dims=["c", "y", "x"])
    ngff_zarr.to_ngff_zarr(str(tmp_path / "raw.zarr"), ngff_zarr.to_multiscales(image, [2]), version=version)
    round_trip(tmp_path / "raw.zarr")


@pytest.mark.parametrize("version", ["FormatV04", "FormatV05"])
def test_a_store_from_ome_zarr(tmp_path, version):
    from ome_zarr import format, writer

    spec = getattr(format, version)()
    root = group(tmp_path / "raw.zarr", "w", zarr_format=spec.zarr_format)
    with warnings.catch_warnings(action="ignore"):
        writer.write_image(pixels((2, 64, 64)), root, axes="cyx", fmt=spec)
        writer.write_labels(pixels((64, 64), "uint32"), root, "nuclei", axes="yx", fmt=spec)
    assert round_trip(tmp_path / "raw.zarr").nodes == {".": "unchanged", "labels/nuclei": "inherited"}


@pytest.mark.parametrize("write", [write_image, write_plate])
def test_ordinary_readers_get_no_pixels_from_a_shallow_store(tmp_path, write, zarr_format):
    import ngff_zarr
    from ome_zarr.io import parse_url
    from ome_zarr.reader import Reader

    def by_ome_zarr(store):
        return np.asarray(next(Reader(parse_url(store))()).data[0])

    def by_ngff_zarr(store):
        image = store / "A/1/0" if write is write_plate else store
        return np.asarray(ngff_zarr.from_ngff_zarr(str(image)).images[0].data)

    raw = write(tmp_path / "raw.zarr", zarr_format=zarr_format)
    normalized(result := copy_of(raw, tmp_path / "result.zarr"), raw)
    for read in (by_ome_zarr, by_ngff_zarr):
        assert read(raw).any()
        with pytest.raises((LookupError, ValueError, StopIteration, TypeError)):
            read(result)


def test_stores_from_ngio_and_iohub(tmp_path):
    subprocess.run(
        [tool("writers/bin/python"), Path(__file__).with_name("other_writers.py"), tmp_path], check=True
    )
    assert round_trip(tmp_path / "ngio/raw.zarr").nodes == {".": "unchanged", "labels/nuclei": "inherited"}
    assert round_trip(tmp_path / "iohub/raw.zarr").nodes == {"A/1/fov0": "unchanged"}


def test_chunks_that_the_declared_separator_never_reads_keep_a_store_full(tmp_path):
    source = write_image(tmp_path / "raw.zarr", **ENCODINGS["nested keys"])
    edit_json(source / "0/.zarray", lambda metadata: metadata.pop("dimension_separator"))
    result = copy_of(source, tmp_path / "result.zarr")
    outcome = normalized(result, source)
    assert (outcome.result, "separator" in outcome.reason) == ("kept-full", True)
    assert contents(result) == contents(source)


@needs_shared
def test_the_reference_collection(tmp_path):
    with tarfile.open(SHARED / "stores/stores.tar.gz") as archive:
        archive.extractall(tmp_path / "all", filter="data")
    index = json.loads((SHARED / "stores/index.json").read_text())
    assert index
    for number, entry in enumerate(index):
        (tmp_path / str(number)).mkdir()
        source = (tmp_path / "all" / entry["path"]).rename(tmp_path / str(number) / entry["path"])
        if entry["expect"] == "normalized":
            found = {node.node_path: node for node in zarrtrail.identity(source)}
            assert found.keys() == entry["nodes"].keys()
            for path, node in entry["nodes"].items():
                assert node["instanceCode"] in (None, found[path].instance_code), entry["path"]
            round_trip(source)
        else:
            result = (copy_of if source.is_dir() else shutil.copy)(
                source, source.with_name("copy_" + source.name)
            )
            assert normalized(result, source).result == entry["expect"]
