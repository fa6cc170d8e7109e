"""Identities of a store's nodes, decoding only what has not been seen before."""

from collections.abc import Iterable

from zarrtrail.files import progress
from zarrtrail.files.limits import QUICK_TO_CHECK
from zarrtrail.files.workers import StoppedError, Workers
from zarrtrail.identities.codes import Codes, Hashing, instance_code, pixel_identity
from zarrtrail.identities.known import KnownCodes
from zarrtrail.models.evidence import Decoded, Evidence, Hashed
from zarrtrail.models.snapshot import NodeSnapshot
from zarrtrail.ngff.array import StoredArray
from zarrtrail.ngff.layout import Shape
from zarrtrail.ngff.multiscales import Node


class Identifier:
    """Computes identities and digests, and keeps them for the time of one command.

    What it was told (`known`, `learn`, `remember`) only names pixels. `digest` and `values` are evidence.
    """

    def __init__(self, workers: Workers, known: KnownCodes | None = None) -> None:
        self.workers = workers
        self._known = known
        self._stopped: dict[tuple[str, Shape], Hashing] = {}
        self._codes: dict[tuple[str, Shape], Codes] = {}
        self._sizes: set[int | None] = set()
        self._remembered: dict[str | None, str] = {}
        self._digests: dict[str, str] = {}
        self._values: dict[tuple[str, Shape], str] = {}
        self._accepted: dict[str, Hashed] = {}
        self._chunk_digests: dict[str, dict[str, str]] = {}  # of large arrays, by their digest

    def learn(self, nodes: Iterable[NodeSnapshot]) -> None:
        """Take over the codes of these nodes, so that an array with the same digest needs no decoding."""
        for node in nodes:
            if node.digest and node.walk:
                self._codes[node.digest, node.walk] = Codes.held_by(node.identity)
                self._sizes.add(node.size)

    def remember(self, nodes: Iterable[NodeSnapshot]) -> None:
        """As `learn`, and also spare the reading of files that have not been touched since."""
        listed = list(nodes)
        self.learn(listed)
        self._remembered |= {node.fingerprint: node.digest for node in listed if node.digest}

    def accept(self, evidence: Evidence) -> None:
        """Take over what another job of this run has read. It counts for files that are untouched since."""
        self._accepted |= evidence.arrays
        self._values |= {(found.digest, found.walk): found.code for found in evidence.values}
        self._sizes |= {found.size for found in evidence.arrays.values()}

    def evidence(self, arrays: Iterable[tuple[StoredArray, str]]) -> Evidence:
        """What this identifier has read of some arrays. Each is given as it is now, with its digest."""
        hashed = {}
        for array, digest in arrays:
            chunks = self._chunk_digests.get(digest, {})
            hashed[array.files_fingerprint] = Hashed(digest=digest, size=array.size, chunks=chunks)
        digests = {found.digest for found in hashed.values()}
        values = [
            Decoded(digest=digest, walk=walk, code=code)
            for (digest, walk), code in self._values.items()
            if digest in digests
        ]
        return Evidence(arrays=hashed, values=tuple(values))

    def digest(self, array: StoredArray) -> str:
        key = array.files_key
        if key in self._digests:
            return self._digests[key]
        accepted = self._accepted.get(array.files_fingerprint) if self._accepted else None
        digest = accepted.digest if accepted else array.digest(self.workers)
        if array.size > QUICK_TO_CHECK:
            self._chunk_digests[digest] = accepted.chunks if accepted else dict(array.chunk_digests)
        self._digests[key] = digest
        return digest

    def chunk_digests(self, array: StoredArray, digest: str) -> dict[str, str]:
        """The hash of each chunk of an array whose digest has been proved."""
        if not self._chunk_digests.get(digest):
            array.digest(self.workers)  # reads only what has not been read
            return array.chunk_digests
        return self._chunk_digests[digest]

    def values(self, array: StoredArray, walk: Shape) -> str:
        key = self.digest(array), walk
        if key not in self._values:
            self._values[key] = instance_code(array, walk, self.workers)
        return self._values[key]

    def has_remembered(self, array: StoredArray, walk: Shape) -> bool:
        """Whether an array can be identified without reading it."""
        return (self._remembered.get(array.fingerprint), walk) in self._codes

    def _look_up(self, array: StoredArray, walk: Shape) -> tuple[str, Codes] | None:
        """The digest and the codes of an array that is a copy of a known one."""
        is_like_one = array.size in self._sizes or array.files_key in self._digests
        if is_like_one:
            digest = self._remembered.get(array.fingerprint) or self.digest(array)
            if (digest, walk) in self._codes:
                return digest, self._codes[digest, walk]
        if self._known and self._known.may_have(array, walk):
            codes = self._known.codes(array, walk, self.digest(array))
            if codes:
                return self.digest(array), codes
        return None

    def _decode(self, array: StoredArray, walk: Shape) -> tuple[str, Codes]:
        """The digest and the codes of an array, by decoding it. Most chunks are read once for both."""
        hashing = self._stopped.pop((array.files_key, walk), None) or Hashing(array, walk)
        try:
            codes = hashing.finish(self.workers)
        except StoppedError:
            self._stopped[array.files_key, walk] = hashing
            raise
        array.chunk_digests |= hashing.array.chunk_digests
        digest = self.digest(array)
        self._codes[digest, walk], self._values[digest, walk] = codes, codes.instance
        return digest, codes

    def _identify(self, node: Node, array: StoredArray) -> NodeSnapshot:
        walk = node.axes.walk
        digest, codes = self._look_up(array, walk) or self._decode(array, walk)
        return NodeSnapshot(
            identity=pixel_identity(node, array.layout, codes),
            image=node.image,
            walk=walk,
            digest=digest,
            size=array.size,
            fingerprint=array.fingerprint,
        )

    def identify(self, store_name: str, nodes: list[Node], arrays: list[StoredArray]) -> list[NodeSnapshot]:
        """The identities of nodes, from the array that holds each one's level 0."""
        with progress.task(f"Identifying {store_name}", sum(array.size for array in arrays)):
            return self.workers.spread(
                lambda pair: self._identify(*pair),
                list(zip(nodes, arrays, strict=True)),
                [array.layout.nbytes for array in arrays],
            )
