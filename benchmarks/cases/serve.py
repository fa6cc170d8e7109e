"""Serving shallow stores, beside a static server on the full store."""

import http.client
import json
import math
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import google_crc32c
import numpy as np

from data import Tiled
from harness import ZARRTRAIL, Bench, Command, require, run
from tables import at_most, seconds, table, untargeted

_CLIENTS = 64


@contextmanager
def serving(command: Command) -> Iterator[tuple[str, int]]:
    """The first URL that a server prints, and its process ID."""
    words = list(map(str, command))
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            url = re.search(r"http://[^ )\n]*", server.stdout.readline())
            require(url, "the server starts")
            yield url[0].rstrip("/"), server.pid
        finally:
            server.terminate()


def _fetch(url: str, keys: Sequence[str], clients: int, limit: int | None = None) -> tuple[float, int]:
    """The seconds and bytes of getting each key once, or its first `limit` bytes."""

    def client(number: int) -> int:
        size, headers = 0, {"Range": f"bytes=0-{limit - 1}"} if limit else {}
        with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
            for key in keys[number::clients]:
                connection.request("GET", f"{urlsplit(url).path}/{key}", headers=headers)
                answer = connection.getresponse()
                require(answer.status in (200, 206), f"{key} is served")
                while block := answer.read(2**20):
                    size += len(block)
        return size

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        size = sum(pool.map(client, range(clients)))
    return time.perf_counter() - start, size


def _peak(pid: int) -> list[str]:
    kib = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return untargeted(f"{int(kib) / 1024:.0f} MiB")


def _shallow(full: Path, source: Path) -> Path:
    result = Path(shutil.copytree(full, full.with_name(f"of-{source.name}")))
    run([*ZARRTRAIL, "snapshot", source, "-o", snapshot := source.with_suffix(".json")])
    run([*ZARRTRAIL, "normalize", result, "--snapshot", snapshot, "--stable", source])
    require(not (result / "0").exists(), "the store is shallow")
    return result


def _chunked(bench: Bench) -> Iterator[list[str]]:
    image = Tiled(bench.scale((8, 16384, 16384), (1, 1024, 2048)), (1, 1024, 1024))
    full = image.write(bench.folder / "chunked.zarr")
    keys = ["0/c/" + "/".join(map(str, at)) for at in np.ndindex(image.grid(image.file))]
    stored, shallow = len(keys) * (full / keys[0]).stat().st_size, _shallow(full, full)
    static = [sys.executable, "-u", "-m", "http.server", "-b", "127.0.0.1", "-p", "HTTP/1.1", "-d", full, 0]

    def timed(url: str, clients: int = 4) -> float:
        taken, size = _fetch(url, keys, clients)
        require(size == stored, "every byte arrives")
        return taken

    rounds = []
    for _ in range(bench.scale(3, 1)):
        with serving(static) as (theirs, _), serving([*ZARRTRAIL, "serve", shallow]) as (ours, _):
            rounds.append((_fetch(ours, keys[-1:], 1)[0], timed(theirs), timed(ours), timed(ours)))
    first, plain, *passes = map(statistics.median, zip(*rounds, strict=True))
    yield [
        f"First chunk of an array of {math.prod(image.shape) * 2 / 1e9:.1f} GB",
        *at_most(1, " s").judge(first),
    ]
    yield [f"Its {stored / 1e9:.1f} GB of chunks from `http.server`", *untargeted(seconds(plain))]
    for which, taken in zip(("the first time, when each is checked", "again"), passes, strict=True):
        yield [f"The same from `serve`, {which}: {seconds(taken)}", *at_most(1.5).judge(taken / plain)]
    with serving([*ZARRTRAIL, "serve", shallow]) as (ours, pid):
        timed(ours, _CLIENTS)
        yield [f"Peak memory with {_CLIENTS} clients", *_peak(pid)]


def _blank(root: Path, side: int, *, sharded: bool) -> Path:
    """Zeros: in one uncompressed shard, which is a sparse file, or in no chunks at all."""
    Tiled((1024, 1024), (1024, 1024), (512, 512) if sharded else None).write(root)
    metadata = json.loads((root / "0/zarr.json").read_text()) | {"shape": [side, side]}
    (root / "0/c/0/0").unlink()
    if sharded:
        metadata["chunk_grid"]["configuration"]["chunk_shape"] = [side, side]
        del metadata["codecs"][0]["configuration"]["codecs"][1:]
        index = np.array([(start, 2**19) for start in range(0, 2 * side**2, 2**19)], "<u8").tobytes()
        with open(root / "0/c/0/0", "wb") as shard:
            shard.seek(2 * side**2)
            shard.write(index + google_crc32c.value(index).to_bytes(4, "little"))
    (root / "0/zarr.json").write_text(json.dumps(metadata))
    return root


def _sharded(bench: Bench) -> Iterator[list[str]]:
    side = bench.scale(32768, 1024)
    full = _blank(bench.folder / "sharded.zarr", side, sharded=True)
    other = _blank(bench.folder / "unsharded.zarr", side, sharded=False)
    for source, how in ((full, "copied"), (other, "encoded anew")):
        with serving([*ZARRTRAIL, "serve", _shallow(full, source)]) as (url, pid):
            what = f"a shard of {2 * side**2 / 1e9:.1f} GB that is {how}"
            yield [f"First range of {what}", *untargeted(seconds(_fetch(url, ["0/c/0/0"], 1, 2**19)[0]))]
            require(_fetch(url, ["0/c/0/0"], 1)[1] == (full / "0/c/0/0").stat().st_size, "all of it arrives")
            _fetch(url, ["0/c/0/0"] * _CLIENTS, _CLIENTS, 2**25)
            yield [f"Peak memory for all of it, and then {_CLIENTS} clients", *_peak(pid)]


def serve(bench: Bench) -> str:
    """Serve"""
    note = "Four clients read at once, on the same two cores, unless a row says otherwise."
    return table(["Work", "Figure", "Target", "Verdict"], [*_chunked(bench), *_sharded(bench)], note)
