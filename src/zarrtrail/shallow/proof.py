"""Proof that a source holds the data of a result's array now. Nothing is dropped without it."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, ZarrtrailError, describe
from zarrtrail.models.shallow import DroppedArray, Values
from zarrtrail.models.snapshot import Place
from zarrtrail.shallow.pins import Pool
from zarrtrail.store.array import StoredArray, list_array
from zarrtrail.store.files import real
from zarrtrail.store.finder import is_pool
from zarrtrail.store.layout import Shape
from zarrtrail.store.recode import can_be_rewritten
from zarrtrail.store.tree import Tree


class Doubt(ZarrtrailError):
    """Why pixels must stay."""


@dataclass(frozen=True)
class SourcePolicy:
    """Which sources may vanish and so need a pin, and which may be modified and so are no use."""

    is_volatile: Callable[[Path], bool] = lambda store: False
    is_modified: Callable[[Path], bool] = lambda store: False
    pool: Pool | None = None


class Proven(NamedTuple):
    omitted: DroppedArray
    ours: StoredArray
    theirs: StoredArray | None  # None where the source is taken on trust


class Prover:
    def __init__(self, result: Path, identifier: Identifier, policy: SourcePolicy) -> None:
        self._result, self._identifier, self._policy = result, identifier, policy
        self._tree = cache(self._checked_tree)
        self._listed = cache(self._list)
        self._rewritable = cache(can_be_rewritten)
        self.needs_pin = cache(lambda store: not is_pool(Path(store)) and policy.is_volatile(Path(store)))

    def _checked_tree(self, store: str) -> Tree:
        path = real(store)
        if path.is_relative_to(self._result) or self._result.is_relative_to(path):
            raise Doubt(f"its pixels' source, {store}, is this store itself or overlaps it")
        if self._policy.is_modified(path):
            raise Doubt(f"its source {store} is modified in place by a step, so nothing may depend on it")
        if self.needs_pin(store) and not self._policy.pool:
            raise Doubt(f"its source {store} may be deleted, and there is no --pool to pin it in")
        return Tree(path)

    def _list(self, store: str, path: str) -> StoredArray:
        tree = self._tree(store)
        array = list_array(tree, path)
        if array.has_links or _through_link(tree.locate(path), path.count("/") + 1):
            raise Doubt(f"its source {array.folder} is reached through symbolic links, which may change")
        return array

    def prove(self, path: str, ours: StoredArray, walk: Shape, places: Iterable[Place]) -> Proven:
        """Find the array among `places`: by its bytes if possible, else by its values."""
        identifier, alike, doubt = self._identifier, [], None
        for place in places:
            try:
                theirs = self._listed(place.store, place.path) if place.root is None else None
                if theirs and theirs.layout.holds_like(ours.layout):
                    if theirs.size == ours.size and identifier.digest(theirs) == identifier.digest(ours):
                        return self._proven(path, ours, place, theirs, None)
                    alike.append((place, theirs))
            except (Doubt, DataError, OSError) as error:
                doubt = doubt or describe(error)
        for place, theirs in alike:
            try:
                code = identifier.values(theirs, walk)
                if code != identifier.values(ours, walk):
                    doubt = f"its source {theirs.folder} has changed since the snapshot"
                elif self._rewritable(ours.layout):
                    return self._proven(path, ours, place, theirs, Values(code=code, walk=walk))
                else:
                    doubt = (
                        "it is encoded unlike its source, in a way that a restore could not repeat exactly"
                    )
            except (DataError, OSError) as error:
                doubt = describe(error)
        raise Doubt(doubt or "its source no longer has an array of its shape and type")

    def _proven(
        self, path: str, ours: StoredArray, place: Place, theirs: StoredArray, values: Values | None
    ) -> Proven:
        omitted = DroppedArray(
            path=path,
            digest=self._identifier.digest(ours),
            size=ours.size,
            source=place,
            source_digest=self._identifier.digest(theirs),
            source_size=theirs.size,
            values=values,
        )
        return Proven(omitted, ours, theirs)

    def trust(self, path: str, ours: StoredArray, walk: Shape, node: Place) -> Proven:
        """Take a source on BIOMERO's word, noting enough to check it at restore."""
        if not self._rewritable(ours.layout):
            raise Doubt("it is encoded in a way that a restore could not repeat exactly")
        omitted = DroppedArray(
            path=path,
            digest=self._identifier.digest(ours),
            size=ours.size,
            source=node,
            source_digest=None,
            source_size=None,
            values=Values(code=self._identifier.values(ours, walk), walk=walk),
        )
        return Proven(omitted, ours, None)

    def pin(self, proven: Proven) -> Proven:
        """Point at a pin instead of a source that may vanish."""
        omitted, ours, theirs = proven
        pool = self._policy.pool
        if not (theirs and pool and omitted.source_digest and self.needs_pin(omitted.source.store)):
            return proven
        try:
            pinned = pool.pin(theirs, omitted.source_digest, self._identifier)
        except (DataError, OSError) as error:
            raise Doubt(
                f"its source {omitted.source.store} may be deleted, and cannot be pinned in {pool.folder}, "
                f"which must be on the same file system ({describe(error)})"
            ) from None
        place = Place(store=str(pool.folder), path=omitted.source_digest)
        return Proven(omitted.model_copy(update={"source": place}), ours, pinned)


def _through_link(path: str, levels: int) -> bool:
    """Asks for each folder on the way, because listing a large pool would cost more."""
    for _ in range(levels):
        if os.path.islink(path):
            return True
        path = os.path.dirname(path)
    return False
