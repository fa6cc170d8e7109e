"""The ISCC codes of an array."""

from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import iscc_lib

from zarrtrail.files.limits import MIB
from zarrtrail.files.workers import Workers
from zarrtrail.identities.walk import stream
from zarrtrail.models.identity import PixelIdentity
from zarrtrail.ngff.array import StoredArray
from zarrtrail.ngff.layout import Layout, Shape
from zarrtrail.ngff.multiscales import Node

BITS = 256
_WORTH_A_THREAD = 32 * MIB
_BLOCKS_AHEAD = 6
_REVISION = "zarrtrail-imagewalk/1"


class Codes(NamedTuple):
    iscc: str
    data: str
    instance: str

    @classmethod
    def of(cls, data: str, instance: str) -> "Codes":
        """Two codes, with the ISCC that joins them. Raises `ValueError` if they are no such codes."""
        return cls(iscc_lib.gen_iscc_code_v0([data, instance], wide=True)["iscc"], data, instance)

    @classmethod
    def held_by(cls, identity: PixelIdentity) -> "Codes":
        return cls(identity.iscc, identity.data_code, identity.instance_code)


@cache
def iscc_bio_version() -> str:
    from importlib.metadata import version

    return version("iscc-bio")


class Hashing:
    """The hashing of one array's values. If it is stopped, it can go on from where it was."""

    def __init__(self, array: StoredArray, walk: Shape) -> None:
        self.array = array
        self._walk = walk
        self._data = iscc_lib.DataHasher()
        self._instance = iscc_lib.InstanceHasher()
        self._done = 0  # the bytes that both hashers have got

    def finish(self, workers: Workers) -> Codes:
        """Hash what is left."""
        blocks = stream(self.array, self._walk, workers, self._done)
        if workers.can_share and self.array.layout.nbytes > _WORTH_A_THREAD:
            self._hash_side_by_side(blocks)
        else:
            for block in blocks:
                self._data.update(block)
                self._instance.update(block)
                self._done += len(block)
        data = self._data.finalize(bits=BITS)["iscc"]
        instance = self._instance.finalize(bits=BITS)["iscc"]
        return Codes.of(data, instance)

    def _hash_side_by_side(self, blocks: Iterable[bytes]) -> None:
        """Give the Data-Code a thread that does nothing else, as it is slowest and cannot be split."""
        with ThreadPoolExecutor(1, "zarrtrail") as thread:
            waiting = deque[Future[None]]()
            for block in blocks:
                waiting.append(thread.submit(self._data.update, block))
                self._instance.update(block)
                self._done += len(block)
                if len(waiting) > _BLOCKS_AHEAD:
                    waiting.popleft().result()
            for update in waiting:
                update.result()


def instance_code(array: StoredArray, walk: Shape, workers: Workers) -> str:
    """The exact code alone, which is several times cheaper than the Data-Code."""
    hasher = iscc_lib.InstanceHasher()
    for block in stream(array, walk, workers):
        hasher.update(block)
    return str(hasher.finalize(bits=BITS)["iscc"])


def pixel_identity(node: Node, layout: Layout, codes: Codes, revision: str = _REVISION) -> PixelIdentity:
    if node.axes.custom:
        revision += f"+custom-axes-outermost({ascii(','.join(node.axes.custom))[1:-1]})"
    return PixelIdentity(
        iscc=codes.iscc,
        data_code=codes.data,
        instance_code=codes.instance,
        tool_version=iscc_bio_version(),
        imagewalk_revision=revision,
        node_path=node.path,
        role=node.role,
        shape=layout.shape,
        dtype=layout.dtype.name,
        axes=node.axes.names,
        coordinate_transformations=node.transformations,
    )
