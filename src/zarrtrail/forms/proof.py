"""Proof that a source holds the data of a result's array now. Nothing is dropped without it."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from zarrtrail.forms.options import Durability, SourcePolicy
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, ZarrtrailError, describe
from zarrtrail.models.shallow import DroppedArray, Values
from zarrtrail.models.snapshot import Place
from zarrtrail.store.array import StoredArray, list_array
from zarrtrail.store.files import real
from zarrtrail.store.finder import is_pool
from zarrtrail.store.layout import Shape
from zarrtrail.store.recode import can_be_rewritten
from zarrtrail.store.tree import Tree
from zarrtrail.store.zips import Zip


class Doubt(ZarrtrailError):
    """Why pixels must stay."""


class Proven(NamedTuple):
    """An array that may be dropped, with the files on both sides as they were when that was proved."""

    dropped: DroppedArray
    ours: StoredArray
    theirs: StoredArray | None  # None where the source is taken on trust
    durability: Durability = "stable"  # of the source


class Prover:
    """Reads the sources of one result. It never writes."""

    def __init__(self, result: Path, identifier: Identifier, policy: SourcePolicy) -> None:
        self._result, self._identifier, self._policy = result, identifier, policy
        self._tree, self.source = cache(self._checked_tree), cache(self._list)
        self._rewritable, self._durability = cache(can_be_rewritten), cache(self._checked_durability)

    def _checked_tree(self, store: str) -> Tree:
        path = real(store)
        if path.is_relative_to(self._result) or self._result.is_relative_to(path):
            raise Doubt(f"its pixels' source, {store}, is this store itself or overlaps it")
        if self._policy.is_modified(path):
            raise Doubt(f"its source {store} is modified in place by a step, so nothing may depend on it")
        if any(part.startswith(".zarrtrail-") for part in path.parts):
            raise Doubt(f"its source {store} is a temporary copy, which zarrtrail is about to delete")
        if isinstance((tree := Tree(path)).volume, Zip):
            raise Doubt(f"its source {store} is a zipped store, on which nothing is made to depend")
        return tree

    def _checked_durability(self, store: str) -> Durability:
        found = "stable" if is_pool(Path(store)) else self._policy.durability(Path(store))
        if found == "volatile" and not self._policy.pool:
            raise Doubt(f"its source {store} may be deleted, and there is no --pool to pin it in")
        return found

    def _list(self, store: str, path: str) -> StoredArray:
        tree = self._tree(store)
        array = list_array(tree, path)
        if array.has_links or _through_link(tree.locate(path), path.count("/") + 1):
            raise Doubt(f"its source {array.folder} is reached through symbolic links, which may change")
        return array

    def prove(self, path: str, ours: StoredArray, walk: Shape, places: Iterable[Place]) -> Proven:
        """Find the array among `places`: by its bytes if possible, else by its values."""
        identifier, alike, doubt = self._identifier, [], None
        for place in (place for place in places if place.root is None):
            try:
                theirs = self.source(place.store, place.path)
                if self._durability(place.store) and theirs.layout.holds_like(ours.layout):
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

    def trust(self, path: str, ours: StoredArray, walk: Shape, node: Place) -> Proven:
        """Take a source on the snapshot's word, noting enough to check it at restore."""
        if not self._rewritable(ours.layout):
            raise Doubt("it is encoded in a way that a restore could not repeat exactly")
        return self._proven(
            path, ours, node, None, Values(code=self._identifier.values(ours, walk), walk=walk)
        )

    def _proven(
        self, path: str, ours: StoredArray, place: Place, theirs: StoredArray | None, values: Values | None
    ) -> Proven:
        dropped = DroppedArray(
            path=path,
            digest=self._identifier.digest(ours),
            size=ours.size,
            source=place,
            source_digest=self._identifier.digest(theirs) if theirs else None,
            source_size=theirs.size if theirs else None,
            values=values,
        )
        return Proven(dropped, ours, theirs, self._durability(place.store) if theirs else "stable")


def _through_link(path: str, levels: int) -> bool:
    """Asks for each folder on the way, because listing a large pool would cost more."""
    for _ in range(levels):
        if os.path.islink(path):
            return True
        path = os.path.dirname(path)
    return False
