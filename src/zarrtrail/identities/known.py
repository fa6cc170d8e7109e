"""The codes that a project's jobs have computed, by the digest of each array's files.

They spare later jobs and runs the decoding. Histories use them, but no proof for a drop does.
"""

import hashlib
import math
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from zarrtrail.files.documents import read_model, write_note
from zarrtrail.identities.codes import Codes
from zarrtrail.models.base import Model
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.models.snapshot import NodeSnapshot
from zarrtrail.ngff.array import StoredArray
from zarrtrail.ngff.layout import Shape

# With fewer values, decoding an array again costs less than a note on it.
_WORTH_A_NOTE = 1_000_000


class NotedCodes(Model):
    schema_version: Literal[1] = 1
    iscc: str
    data: str
    instance: str


def _read(file: Path) -> Codes | None:
    with suppress(ZarrtrailError, OSError, ValueError):  # missing or damaged
        noted = read_model(NotedCodes, file)
        codes = Codes.of(noted.data, noted.instance)
        return codes if codes.iscc == noted.iscc else None
    return None


class KnownCodes:
    """One folder of notes. They are sorted by the arrays' sizes, which a listing gives."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _of_size(self, size: int | None, shape: Shape, walk: Shape) -> Path:
        return self._folder / hashlib.sha256(ascii([size, *shape, *walk]).encode()).hexdigest()[:32]

    def may_have(self, array: StoredArray, walk: Shape) -> bool:
        """Whether it is worth reading an array for its digest before decoding it."""
        shape = array.layout.shape
        return math.prod(shape) >= _WORTH_A_NOTE and os.path.isdir(self._of_size(array.size, shape, walk))

    def codes(self, array: StoredArray, walk: Shape, digest: str) -> Codes | None:
        return _read(self._of_size(array.size, array.layout.shape, walk) / digest)

    def add(self, nodes: Iterable[NodeSnapshot]) -> None:
        """Note the codes of nodes whose files did not change while they were identified."""
        for node in nodes:
            identity = node.identity
            if node.digest and node.walk and math.prod(identity.shape) >= _WORTH_A_NOTE:
                file = self._of_size(node.size, identity.shape, node.walk) / node.digest
                codes = Codes.held_by(identity)
                if _read(file) != codes:
                    with suppress(OSError):  # it only saves work
                        write_note(file, NotedCodes(**codes._asdict()), durable=False)
