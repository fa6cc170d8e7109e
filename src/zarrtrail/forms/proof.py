"""Proof that a result's array equals an input's, and the choice of its source. It never writes."""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from zarrtrail.files.paths import real
from zarrtrail.files.urls import is_remote
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.shallow import DroppedArray, Values
from zarrtrail.models.snapshot import Place
from zarrtrail.ngff.array import StoredArray, list_array
from zarrtrail.ngff.finder import is_pool
from zarrtrail.ngff.layout import Shape
from zarrtrail.ngff.recode import can_be_rewritten
from zarrtrail.ngff.tree import Tree
from zarrtrail.pool.keeping import Keeping
from zarrtrail.pool.pins import Pool

# What holds an array's data once it is dropped. With `own`, the store first gives its chunks to the pool.
KeptBy = Literal["stable", "pin", "own", "trusted"]

_ON_ANY_FAILURE = (ZarrtrailError, OSError)


class Doubt(ZarrtrailError):
    """Why pixels must stay."""


class Proven(NamedTuple):
    """An array that may be dropped, with the files on both sides as they were when that was proved."""

    dropped: DroppedArray
    ours: StoredArray
    kept_by: KeptBy
    theirs: StoredArray | None = None  # the stable source or the pin
    was_compared: bool = True  # with an input's array, and not only with a pin of its own digest


class Leads(NamedTuple):
    """Where to look for an input's array."""

    places: Sequence[Place]
    known: Sequence[DroppedArray]  # what earlier plans have proved about this array, or about the input's
    problem: str | None = None


class Prover:
    """Proves the arrays of one result, by reading its inputs and the pool."""

    def __init__(self, result: Path, identifier: Identifier, keeping: Keeping) -> None:
        self._result = result
        self._identifier = identifier
        self._keeping = keeping
        self._pool = Pool(keeping.pool) if keeping.pool else None
        self._tree = cache(self._checked_tree)
        self._rewritable = cache(can_be_rewritten)
        self._is_stable = cache(self._is_stable_store)

    def _checked_tree(self, store: str) -> Tree:
        path = real(store)
        if path.is_relative_to(self._result) or self._result.is_relative_to(path):
            raise Doubt(f"its input {store} is this store itself, or overlaps it")
        return Tree(path)

    def _is_stable_store(self, store: str) -> bool:
        path = real(store)
        is_temporary = any(part.startswith(".zarrtrail-") for part in path.parts)
        return self._keeping.is_stable(path) and not is_temporary and not is_pool(path)

    def array_at(self, place: Place) -> StoredArray:
        return list_array(self._tree(place.store), place.path)

    def prove(self, path: str, ours: StoredArray, walk: Shape, leads: Leads) -> Proven:
        """Prove that an array equals one of an input's, or that the pool has it. Raises `Doubt` if not."""
        places = [*leads.places, *(array.source for array in leads.known)]
        places = list(dict.fromkeys(place for place in places if place.root is None))
        for array in leads.known:
            if not array.source.root:
                self._tree(array.source.store)  # refuses a store that its own input rests on
        stable = self._in_stable_source(path, ours, walk, places)
        if stable:
            return stable
        if not self._pool:
            raise Doubt("there is no --pool to keep its pixels in, and its input is not --stable")
        digest = self._identifier.digest(ours)
        try:
            equal = next((array for array in leads.known if array.digest == digest), None)
            equal = equal or self._equal_among(path, ours, walk, places)[0]
        except Doubt as doubt:
            pinned = self._in_pin(self._pool, path, ours, walk, digest)
            if pinned:
                return pinned._replace(was_compared=False)
            raise Doubt(
                f"its input cannot be checked: {leads.problem}" if leads.problem else str(doubt)
            ) from None
        # The input's bytes come first, because the pool then needs no second encoding of the same values.
        for name in dict.fromkeys(filter(None, (equal.source_digest, digest))):
            pinned = self._in_pin(self._pool, path, ours, walk, name)
            if pinned:
                return pinned
        return Proven(equal.model_copy(update={"path": path, "stable": False}), ours, "own")

    def trust(self, path: str, ours: StoredArray, walk: Shape, node: Place) -> Proven:
        """Take a source on the snapshot's word, noting enough to check it at restore."""
        if not self._rewritable(ours.layout):
            raise Doubt("it is encoded in a way that a restore could not repeat exactly")
        values = Values(code=self._identifier.values(ours, walk), walk=walk)
        return Proven(self._described(path, ours, node, None, values), ours, "trusted")

    def _in_stable_source(
        self, path: str, ours: StoredArray, walk: Shape, places: Iterable[Place]
    ) -> Proven | None:
        for place in (place for place in places if self._is_stable(place.store)):
            try:
                equal, theirs = self._equal_among(path, ours, walk, [place])
            except Doubt:
                continue
            # A zip on the disk cannot be referred to, and a symbolic link may come to lead elsewhere.
            is_lasting = theirs.is_on_disk and not (
                theirs.has_links or _through_link(theirs.folder, place.path)
            )
            if is_lasting or is_remote(place.store):
                return Proven(equal.model_copy(update={"stable": True}), ours, "stable", theirs)
        return None

    def _in_pin(self, pool: Pool, path: str, ours: StoredArray, walk: Shape, digest: str) -> Proven | None:
        is_own_digest = digest == self._identifier.digest(ours)
        pin = pool.intact(digest, self._identifier, twin=ours if is_own_digest else None)
        if not pin:
            return None
        try:
            values = None if is_own_digest else self._equal_values(ours, pin, walk)
        except _ON_ANY_FAILURE:
            return None
        return on_pin(self._described(path, ours, Place(store=".", path="."), None, values), ours, pin)

    def _equal_among(
        self, path: str, ours: StoredArray, walk: Shape, places: Iterable[Place]
    ) -> tuple[DroppedArray, StoredArray]:
        """Find the array among `places`: by its bytes if possible, else by its values."""
        identifier = self._identifier
        alike = []
        doubt = None
        for place in places:
            try:
                theirs = self.array_at(place)
                if not theirs.layout.holds_like(ours.layout):
                    continue
                if theirs.size == ours.size and identifier.digest(theirs) == identifier.digest(ours):
                    return self._described(path, ours, place, theirs, None), theirs
                alike.append((place, theirs))
            except _ON_ANY_FAILURE as error:
                doubt = doubt or describe(error)
        for place, theirs in alike:
            try:
                values = self._equal_values(ours, theirs, walk)
                return self._described(path, ours, place, theirs, values), theirs
            except _ON_ANY_FAILURE as error:
                doubt = describe(error)
        raise Doubt(doubt or "its input no longer has an array of its shape and type")

    def _equal_values(self, ours: StoredArray, theirs: StoredArray, walk: Shape) -> Values:
        if not theirs.layout.holds_like(ours.layout):
            raise Doubt(f"its input {theirs.folder} has another shape or type")
        code = self._identifier.values(theirs, walk)
        if code != self._identifier.values(ours, walk):
            raise Doubt(f"its input {theirs.folder} has changed since the snapshot")
        if not self._rewritable(ours.layout):
            raise Doubt("it is encoded unlike its input, in a way that a restore could not repeat exactly")
        return Values(code=code, walk=walk)

    def _described(
        self, path: str, ours: StoredArray, place: Place, theirs: StoredArray | None, values: Values | None
    ) -> DroppedArray:
        return DroppedArray(
            path=path,
            digest=self._identifier.digest(ours),
            size=ours.size,
            source=place,
            source_digest=self._identifier.digest(theirs) if theirs else None,
            source_size=theirs.size if theirs else None,
            values=values,
        )


def on_pin(dropped: DroppedArray, ours: StoredArray, pin: StoredArray) -> Proven:
    """An array whose source is a pin that has been proved to hold its bytes, or else its `values`."""
    pool, digest = os.path.split(pin.folder)
    source = {"source": Place(store=pool, path=digest), "source_digest": digest, "source_size": pin.size}
    values = None if digest == dropped.digest else dropped.values
    return Proven(dropped.model_copy(update=source | {"values": values, "stable": False}), ours, "pin", pin)


def _through_link(folder: str, path_in_store: str) -> bool:
    for _ in path_in_store.split("/"):
        if os.path.islink(folder):
            return True
        folder = os.path.dirname(folder)
    return False
