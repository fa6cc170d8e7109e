"""A tally: the size and one digest of all chunk files of an image or label, as a step left them.

The size shows a lost or truncated chunk from a listing alone. The digest covers every pyramid level.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from zarrtrail._version import __version__
from zarrtrail.files.digests import blake3
from zarrtrail.files.documents import Json
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.provenance import Software, Step
from zarrtrail.ngff.array import list_array
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.multiscales import Node
from zarrtrail.provenance import history

_DIGEST_LENGTH = 32


class Level(NamedTuple):
    """The chunk files of one array."""

    size: int
    digest: str


class Tally(NamedTuple):
    size: int
    digest: str

    @classmethod
    def of(cls, levels: Sequence[Level]) -> "Tally":
        digest = blake3(level.digest.encode() for level in levels)
        return cls(sum(level.size for level in levels), digest[:_DIGEST_LENGTH])

    @classmethod
    def read(cls, text: object) -> "Tally | None":
        """A tally as a step holds it. None for anything else."""
        found = re.fullmatch(r"([0-9]{1,20}):([0-9a-f]+)", text) if isinstance(text, str) else None
        return cls(int(found[1]), found[2]) if found else None

    def __str__(self) -> str:
        return f"{self.size}:{self.digest}"


def size_of(store: Hierarchy, node: Node) -> int:
    """The size in a node's tally. No chunk is read."""
    return sum(
        store.dropped[path].size if path in store.dropped else list_array(store.tree, path).size
        for path in node.arrays
    )


def level_of(store: Hierarchy, path: str, identifier: Identifier) -> Level:
    if path in store.dropped:
        return Level(store.dropped[path].size, store.dropped[path].digest)
    array = list_array(store.tree, path)
    return Level(array.size, identifier.digest(array))


def tally_of(store: Hierarchy, node: Node, identifier: Identifier) -> Tally:
    return Tally.of([level_of(store, path, identifier) for path in node.arrays])


def rewriting_step(tallies: Mapping[str, Tally]) -> Json:
    """The step that a store's root gets when the chunks of these nodes have come back with other bytes."""
    step = Step(
        name="Chunks written again",
        software=Software(name="zarrtrail", version=__version__),
        description=f"{len(tallies)} image(s) or label(s) were rebuilt from the values of their source.",
        ended=history.now(),
    )
    listed = {node: str(tally) for node, tally in tallies.items()}
    return step.to_dict() | {"outputs": [{"path": ".", history.CHUNKS: listed}]}
