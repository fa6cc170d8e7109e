"""The stream that is hashed is the same, however it is cut, stopped and decoded."""

import os
import shutil
import threading

import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numcodecs import Blosc, blosc
from zarr.codecs import BloscCodec, TransposeCodec

import zarrtrail
from stores import pixels, write_image
from zarrtrail.files.gentle import GentleWorkers
from zarrtrail.files.workers import StoppedError, Workers
from zarrtrail.identities import codes, walk
from zarrtrail.identities.identifier import Identifier
from zarrtrail.identities.slab import Slab
from zarrtrail.ngff import codecs
from zarrtrail.ngff.array import StoredArray, open_array
from zarrtrail.ngff.blosc_blocks import read_blocks_around

ZYX = (0, 1, 2)


def big_endian(values):
    return values.astype(values.dtype.newbyteorder(">")).tobytes()


def stored(folder, values, **options):
    zarr.create_array(folder, data=values, **options)
    return open_array(folder)


def ranges_of(data):
    return lambda length, offset: data[offset : offset + length]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(rows=st.integers(1, 5), columns=st.integers(1, 9), width=st.integers(1, 9), start=st.integers(0, 9))
def test_a_slab_gives_its_rows_from_any_byte_on(rows, columns, width, start):
    values = pixels((rows, columns))
    slab = Slab((range(rows), range(columns)), values.dtype, min(width, columns))
    for column in range(columns):
        (_, span), strip = slab.strip_at(column)
        strip[...] = values[:, span.start : span.stop]
    assert b"".join(slab.blocks(start)) == big_endian(values)[start:]


@pytest.mark.parametrize("budget", ["768", "5", "1"])
@pytest.mark.parametrize(
    "options",
    [
        {"zarr_format": 2, "compressors": Blosc("lz4", blocksize=70_000)},
        {"zarr_format": 2, "compressors": Blosc("zstd", 1, Blosc.BITSHUFFLE, 40_000), "order": "F"},
        {"compressors": BloscCodec(cname="lz4", blocksize=70_000), "shards": (12, 400, 256)},
        {"compressors": BloscCodec(cname="lz4"), "filters": TransposeCodec(order=(0, 2, 1))},
        {"compressors": None},
    ],
    ids=["blosc", "fortran", "shards", "transposed", "raw"],
)
def test_the_stream_from_any_byte_on_with_any_budget(tmp_path, monkeypatch, budget, options):
    values = pixels((14, 430, 530))
    array = stored(tmp_path / "a", values, chunks=(12, 200, 128), **options)
    monkeypatch.setenv("ZARRTRAIL_MEMORY_MIB", budget)
    for start, threads in [(0, 1), (0, 2), (1_234_567, 2), (values.nbytes, 1)]:
        assert b"".join(walk.stream(array, ZYX, Workers(threads), start)) == big_endian(values)[start:]


def test_several_passes_over_blosc_chunks_decode_each_block_about_once(tmp_path, monkeypatch):
    values = pixels((32, 512, 512))
    array = stored(tmp_path / "a", values, chunks=(32, 256, 256), zarr_format=2, compressors=Blosc("lz4"))
    decoded = []
    monkeypatch.setattr(
        codecs, "_blosc", lambda data, size, real=codecs._blosc: decoded.append(size) or real(data, size)
    )
    monkeypatch.setenv("ZARRTRAIL_MEMORY_MIB", "2")
    assert b"".join(walk.stream(array, ZYX, Workers(1))) == big_endian(values)
    assert sum(decoded) == values.nbytes


@pytest.mark.parametrize("name", blosc.list_compressors())
@pytest.mark.parametrize("shuffle", [Blosc.NOSHUFFLE, Blosc.SHUFFLE, Blosc.BITSHUFFLE])
def test_the_blocks_of_a_blosc_chunk_decode_as_in_the_whole(monkeypatch, name, shuffle):
    monkeypatch.setattr(blosc, "use_threads", True)  # which write the blocks in any order
    values = pixels((100_001,)).repeat(7)
    whole, data = values.tobytes(), Blosc(name, 1, shuffle, 65_536).encode(values)
    for wanted in (range(10), range(100_000, 600_000), range(len(whole) - 2, len(whole))):
        blocks = read_blocks_around(ranges_of(data), len(data), len(whole), wanted)
        assert blocks.held.start <= wanted.start < wanted.stop <= blocks.held.stop
        assert blosc.decompress(blocks.data) == whole[blocks.held.start : blocks.held.stop]


def test_a_blosc_chunk_that_is_damaged_or_plain_is_left_to_the_whole_decoder():
    values = pixels((700_000,))
    data = Blosc("lz4", 1, blocksize=65_536).encode(values)
    for odd in (data[:-1], data[:9], data[:16] + b"\xff" * 4 + data[20:], Blosc("lz4", 0).encode(values)):
        assert read_blocks_around(ranges_of(odd), len(odd), values.nbytes, range(10)) is None


class StoppingAfter(Workers):
    def __init__(self, threads, calls):
        super().__init__(threads)
        self.calls = calls

    def stop_if_asked(self):
        self.calls -= 1
        if self.calls < 0:
            raise StoppedError


@pytest.mark.parametrize("threads", [1, 2])
def test_hashing_that_is_stopped_goes_on_with_another_budget(tmp_path, monkeypatch, threads):
    array = stored(tmp_path / "a", pixels((16, 600, 500)), chunks=(8, 256, 256))
    expected = codes.Hashing(array, ZYX).finish(Workers(1))
    monkeypatch.setattr(codes, "_WORTH_A_THREAD", 0)
    hashing = codes.Hashing(array, ZYX)
    for budget, calls in (("1", 8), ("768", 14)):
        monkeypatch.setenv("ZARRTRAIL_MEMORY_MIB", budget)
        with pytest.raises(StoppedError):
            hashing.finish(StoppingAfter(threads, calls))
    assert hashing.finish(Workers(threads)) == expected


def test_gentle_workers_stop_for_good_near_the_jobs_memory_limit():
    roomy, tight = (GentleWorkers(1, limit, threading.Event()) for limit in (None, 600 * 2**20))
    roomy.stop_if_asked()
    for _ in range(2):
        with pytest.raises(StoppedError):
            tight.stop_if_asked()


def test_files_that_two_stores_share_are_read_once(tmp_path, monkeypatch):
    first = write_image(tmp_path / "a.zarr", pixels((1024, 1024)), levels=1, compressors=None)
    linked = shutil.copytree(first, tmp_path / "linked.zarr", copy_function=os.link)
    copied = shutil.copytree(first, tmp_path / "copied.zarr")
    read = set()
    blocks = StoredArray.blocks
    monkeypatch.setattr(
        StoredArray, "blocks", lambda array, key: read.add(array.folder) or blocks(array, key)
    )
    identifier = Identifier(Workers(1))
    assert len({identifier.digest(open_array(store / "0")) for store in (first, linked, copied)}) == 1
    assert read == {str(first / "0"), str(copied / "0")}


def test_an_array_is_remembered_only_for_the_order_of_axes_that_it_was_hashed_in(tmp_path):
    store = write_image(tmp_path / "a.zarr")
    identifier = Identifier(Workers(1))
    (node,) = zarrtrail.snapshot(store, tmp_path / "snapshot.json").stores[0].nodes
    identifier.remember([node])
    array = open_array(store / "0")
    assert identifier.has_remembered(array, node.walk)
    assert not identifier.has_remembered(array, node.walk[::-1])
