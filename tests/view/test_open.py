import json
import os
import pickle
import shutil

import dask.array as da
import numpy as np
import pytest
import zarr
from zarr.abc.store import OffsetByteRequest, RangeByteRequest, SuffixByteRequest
from zarr.core.sync import collect_aiterator, sync

import zarrtrail
from stores import (
    add_label,
    array,
    attributes,
    contents,
    copy_of,
    edit_json,
    files,
    group,
    is_shallow,
    normalized,
    pixels,
    referring,
    write_array,
    write_image,
    write_plate,
)
from zarrtrail.files import volumes
from zarrtrail.ngff.array import StoredArray

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

SHARDED = {"zarr_format": 3, "chunks": (1, 4, 5), "shards": (1, 8, 10)}
ENCODINGS = {  # of the source, and of the result
    "v2 copy": ({"zarr_format": 2},) * 2,
    "v3 copy": ({"zarr_format": 3},) * 2,
    "sharded copy": (SHARDED, SHARDED),
    "rechunked": ({"zarr_format": 2}, {"zarr_format": 2, "chunks": (2, 5, 7), "compressors": None}),
    "v2 to shards": ({"zarr_format": 2}, SHARDED),
    "shards to v2": (SHARDED, {"zarr_format": 2}),
}


def shallow_pair(folder, source_options, result_options, values=None):
    raw = write_image(folder / "raw.zarr", values, **source_options)
    result = write_image(folder / "result.zarr", values, **result_options)
    assert referring(result, raw).result == "normalized"
    return raw, result


@pytest.fixture(params=ENCODINGS)
def pair(request, tmp_path):
    return shallow_pair(tmp_path, *ENCODINGS[request.param])


def chunk_files(folder):
    return sorted(p for p in folder.rglob("*") if p.is_file() and p.name[0].isdigit())


def export(opened, target):
    """Write out every key that the store lists."""
    for key in collect_aiterator(opened.store.list()):
        assert sync(opened.store.exists(key))
        (target / key).parent.mkdir(parents=True, exist_ok=True)
        (target / key).write_bytes(sync(opened.store.get(key)).to_bytes())
    return target


@pytest.fixture
def hashings(monkeypatch):
    """The arrays whose digest was computed."""
    seen, digest = [], StoredArray.digest
    monkeypatch.setattr(StoredArray, "digest", lambda self, w: seen.append(self.folder) or digest(self, w))
    return seen


def test_every_level_reads_whole_and_in_part_and_nothing_is_written(pair, tmp_path):
    before = files(tmp_path)
    opened = zarrtrail.open(pair[1])
    assert sorted(opened.array_keys()) == ["0", "1"]
    assert np.array_equal(opened["0"][...], pixels())
    assert np.array_equal(opened["0"][1, 3:9, 7:12], pixels()[1, 3:9, 7:12])
    assert np.array_equal(opened["1"][...], pixels()[:, ::2, ::2])
    assert files(tmp_path) == before


def test_its_keys_are_those_of_a_restored_store(pair, tmp_path):
    shown = export(zarrtrail.open(pair[1]), tmp_path / "shown.zarr")
    restored = zarrtrail.restore(pair[1], tmp_path / "restored.zarr")
    assert contents(shown, decoded=True) == contents(restored, decoded=True)


@pytest.mark.parametrize("consolidate", [False, True])
def test_a_plate_shows_labels_tables_and_other_files(tmp_path, zarr_format, consolidate):
    raw = write_plate(tmp_path / "raw.zarr", fields=1, zarr_format=zarr_format)
    add_label(raw / "A/1/0", "nuclei")
    result = copy_of(raw, tmp_path / "result.zarr")
    add_label(result / "A/1/0", "cells", seed=7)
    group(result / "A/1/0/tables", "a", zarr_format=zarr_format)
    write_array(result / "A/1/0/tables/areas", pixels((4, 2)), zarr_format)
    (result / "A/1/0/0/notes.txt").write_text("in an omitted array")
    full = copy_of(result, tmp_path / "full.zarr")
    if consolidate:
        zarr.consolidate_metadata(result)
    assert normalized(result, raw).result == "normalized"

    opened = zarrtrail.open(result)
    assert np.array_equal(opened["A/1/0/labels/nuclei/1"][...], array(full / "A/1/0/labels/nuclei/1")[...])
    assert sorted(opened["A/1/0"]) == ["0", "1", "labels", "tables"]
    assert dict(opened.members(max_depth=None)).keys() == dict(group(full).members(max_depth=None)).keys()
    shown = export(opened, tmp_path / "shown.zarr")
    if consolidate and zarr_format == 3:
        edit_json(shown / "zarr.json", lambda value: value.pop("consolidated_metadata"))
        edit_json(full / "zarr.json", lambda value: value.pop("consolidated_metadata", None))
    assert contents(shown) == contents(full)
    inner = zarrtrail.open(result / "A/1/0/labels/nuclei")
    assert inner.attrs.asdict() == attributes(full / "A/1/0/labels/nuclei")
    assert np.array_equal(inner["0"][...], pixels((16, 20), "uint32", 100))


def test_listings_inside_a_dropped_array(tmp_path):
    raw, result = shallow_pair(tmp_path, *ENCODINGS["v3 copy"])
    ours, theirs = zarrtrail.open(result).store, group(raw).store
    for prefix in ("0", "0/c/", "0/c/1", "nothing"):
        for listing in ("list_dir", "list_prefix"):
            found, expected = (collect_aiterator(getattr(s, listing)(prefix)) for s in (ours, theirs))
            assert sorted(found) == sorted(expected)
    assert zarrtrail.open(result)["0"].nchunks_initialized == 8


def test_byte_ranges_and_keys_outside_the_store(tmp_path):
    raw, result = shallow_pair(tmp_path, SHARDED, SHARDED)
    store, data = zarrtrail.open(result).store, (raw / "0/c/0/0/0").read_bytes()
    requests = [RangeByteRequest(3, 9), OffsetByteRequest(5), SuffixByteRequest(4), SuffixByteRequest(0)]
    found = sync(store.get_partial_values(None, [("0/c/0/0/0", request) for request in requests]))
    assert [part.to_bytes() for part in found] == [data[3:9], data[5:], data[-4:], b""]
    for key in ("../raw.zarr/zarr.json", str(raw / "zarr.json"), ".zarrtrail-shallow.json", "0/c/9/9/9"):
        assert sync(store.get(key)) is None


def test_chunks_that_were_never_written_are_fill(tmp_path):
    values = pixels()
    values[0] = 0
    raw, result = shallow_pair(tmp_path, *ENCODINGS["v2 copy"], values)
    assert len(chunk_files(raw / "0")) == 4
    assert np.array_equal(zarrtrail.open(result)["0"][...], values)
    assert np.array_equal(zarrtrail.open(raw)["0"][...], values)


def test_it_is_read_only(pair):
    opened = zarrtrail.open(pair[1])
    with pytest.raises(ValueError, match="read-only"):
        opened["0"][0, 0, 0] = 1
    with pytest.raises(ValueError, match="read-only"):
        opened.attrs["note"] = 1
    with pytest.raises(ValueError, match="read-only"):
        zarr.open_group(opened.store, mode="w")


def change_a_pixel(raw):
    array(raw / "0", "r+")[0, 0, 0] = 999


def flip_a_bit_and_keep_the_mtime(raw):
    chunk = chunk_files(raw / "0")[0]
    before, data = chunk.stat(), bytearray(chunk.read_bytes())
    data[len(data) // 3] ^= 1
    chunk.write_bytes(data)
    os.utime(chunk, ns=(before.st_atime_ns, before.st_mtime_ns))


def delete_a_chunk(raw):
    chunk_files(raw / "0")[0].unlink()


@pytest.mark.parametrize("read_before", [False, True], ids=["unread", "read before"])
@pytest.mark.parametrize(
    "harm", [change_a_pixel, flip_a_bit_and_keep_the_mtime, delete_a_chunk, shutil.rmtree]
)
@pytest.mark.parametrize("encoding", ["v2 copy", "sharded copy", "v2 to shards"])
def test_a_changed_or_missing_source_raises(tmp_path, encoding, harm, read_before):
    raw, result = shallow_pair(tmp_path, *ENCODINGS[encoding])
    level = zarrtrail.open(result)["0"]
    if read_before:
        level[...]
    harm(raw)
    for region in (..., (0, 0, 0)):
        with pytest.raises(zarrtrail.RefusedError, match=r"its source .* (has changed|is missing)"):
            level[region]


def test_a_source_is_hashed_once_and_again_after_a_pin(tmp_path, hashings):
    raw, result = shallow_pair(tmp_path, *ENCODINGS["v2 copy"])
    hashings.clear()
    level = zarrtrail.open(result)["0"]
    assert hashings == []
    level[...], level[...]
    assert hashings == [str(raw / "0")]
    os.link(chunk_files(raw / "0")[0], tmp_path / "pin")
    assert np.array_equal(level[...], pixels())
    assert hashings == [str(raw / "0")] * 2


def test_a_source_that_becomes_shallow_is_followed(tmp_path):
    raw, result = shallow_pair(tmp_path, *ENCODINGS["v2 copy"])
    level = zarrtrail.open(result)["0"]
    level[...]
    assert normalized(raw, write_image(tmp_path / "first.zarr", **SHARDED)).result == "normalized"
    assert np.array_equal(level[...], pixels())


def test_a_moved_source_is_found_under_source(pair, tmp_path):
    (tmp_path / "archive").mkdir()
    pair[0].rename(tmp_path / "archive" / "renamed.zarr")
    assert np.array_equal(zarrtrail.open(pair[1], source=tmp_path / "archive")["0"][...], pixels())


def test_a_store_with_biomeros_records_alone_needs_its_roots(raw, result):
    normalized(result, raw)
    (result / ".zarrtrail-shallow.json").unlink()
    with pytest.raises(zarrtrail.RefusedError, match="--root local=PATH"):
        zarrtrail.open(result)
    assert np.array_equal(zarrtrail.open(result, roots={"local": "/"})["0"][...], pixels())
    assert zarrtrail.diff(raw, result, roots={"local": "/"}).same


def test_a_store_that_becomes_shallow_while_open_never_reads_as_fill(raw, result):
    level = zarrtrail.open(result)["0"]
    pickled = pickle.dumps(level)
    assert np.array_equal(level[...], pixels())
    normalized(result, raw)
    assert is_shallow(result)
    with pytest.raises(zarrtrail.RefusedError, match="open it again"):
        level[...]
    assert np.array_equal(pickle.loads(pickled)[...], pixels())


def test_an_array_that_is_gone_when_unpickled_never_reads_as_fill(raw):
    pickled = pickle.dumps(zarrtrail.open(raw)["1"])
    shutil.rmtree(raw / "1")
    with pytest.raises(zarrtrail.RefusedError, match="lost its array"):
        pickle.loads(pickled)[...]


def test_a_dangling_chunk_link_never_reads_as_fill(raw):
    chunk = chunk_files(raw / "0")[0]
    chunk.unlink()
    chunk.symlink_to("nowhere")
    with pytest.raises(zarrtrail.RefusedError, match="dangling"):
        zarrtrail.open(raw)["0"][...]


def test_dask_reads_with_threads_and_from_a_pickle(pair, hashings):
    lazy = da.from_zarr(zarrtrail.open(pair[1])["0"])
    assert np.array_equal(lazy.compute(scheduler="threads", num_workers=8), pixels())
    hashings.clear()
    for _ in range(3):
        assert np.array_equal(pickle.loads(pickle.dumps(lazy)).compute(), pixels())
    assert len(hashings) == 1
    shutil.rmtree(pair[0])
    with pytest.raises(zarrtrail.RefusedError):
        lazy.sum().compute()


def test_dask_reads_in_another_process(tmp_path):
    _, result = shallow_pair(tmp_path, *ENCODINGS["v2 to shards"])
    lazy = da.from_zarr(zarrtrail.open(result)["0"])
    assert np.array_equal(lazy.compute(scheduler="processes", num_workers=1), pixels())


def test_many_chunks_of_a_codec_that_only_zarr_decodes(tmp_path):
    from numcodecs import Delta

    source = {"zarr_format": 2, "filters": [Delta("<u2")], "levels": 1}
    _, result = shallow_pair(tmp_path, source, {"zarr_format": 3, "chunks": (1, 4, 4), "levels": 1})
    with zarr.config.set({"async.concurrency": 64}):
        assert np.array_equal(zarrtrail.open(result)["0"][...], pixels())


@pytest.mark.parametrize("index_location", ["start", "end"])
def test_shards_are_encoded_chunk_by_chunk_up_to_a_ragged_edge(tmp_path, monkeypatch, index_location):
    monkeypatch.setattr(volumes, "BLOCK", 100)  # so that they go through a temporary file
    shards = {"shape": (2, 12, 12), "index_location": index_location}
    result = write_image(tmp_path / "result.zarr", zarr_format=3, chunks=(1, 3, 4), shards=shards, levels=1)
    assert normalized(result, write_image(tmp_path / "raw.zarr")).result == "normalized"
    assert (zarrtrail.open(result)["0"][...] == pixels()).all()


def test_shards_that_do_not_fit_the_memory_budget(tmp_path, monkeypatch):
    values = np.random.default_rng(0).integers(0, 2**16, (2, 1024, 600), "uint16")
    shards = {"zarr_format": 3, "chunks": (1, 256, 300), "shards": (1, 1024, 600), "levels": 1}
    _, result = shallow_pair(tmp_path, {"zarr_format": 2, "levels": 1}, shards, values)
    monkeypatch.setenv("ZARRTRAIL_MEMORY_MIB", "1")
    assert np.array_equal(zarrtrail.open(result)["0"][:, 200:600, :50], values[:, 200:600, :50])


def test_ome_zarr_reads_the_image_and_its_labels(raw, tmp_path):
    from ome_zarr import OMEZarrMultiscale

    add_label(raw, "nuclei")
    result = copy_of(raw, tmp_path / "result.zarr")
    add_label(result, "cells", seed=7)
    assert normalized(result, raw).result == "normalized"
    image = OMEZarrMultiscale.from_ome_zarr(zarrtrail.open(result))
    assert np.array_equal(image.images[0].data.compute(), pixels())
    assert np.array_equal(image.images[1].data.compute(), pixels()[:, ::2, ::2])
    for name, seed in (("nuclei", 100), ("cells", 7)):
        assert np.array_equal(image.labels[name].images[0].data.compute(), pixels((16, 20), "uint32", seed))


def test_what_cannot_be_opened(raw, result, tmp_path):
    normalized(result, raw)
    for path, message in [
        (tmp_path / "absent.zarr", "does not exist"),
        (tmp_path, "not a Zarr store"),
        (result / "0", "is an array"),
        (result / "labels/absent", "has no group or array"),
    ]:
        with pytest.raises(zarrtrail.InputError, match=message):
            zarrtrail.open(path)
    for record in (".zarrtrail-shallow.json", ".biomero-shallow.json"):
        (result / record).unlink()
    with pytest.raises(zarrtrail.RefusedError, match="is a shallow image"):
        zarrtrail.open(result)
    (tmp_path / "zarr.json").write_text(json.dumps({"zarr_format": 3, "node_type": "other"}))
    with pytest.raises(zarrtrail.DataError, match="not a valid Zarr group"):
        zarrtrail.open(tmp_path)
