"""Finding the source of an omitted array, and checking that it still holds the same data."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

from zarrtrail.models.errors import DataError, RefusedError, ZarrtrailError, describe
from zarrtrail.models.shallow import DroppedArray, Plan
from zarrtrail.models.snapshot import Place
from zarrtrail.store import names
from zarrtrail.store.arguments import Roots
from zarrtrail.store.array import StoredArray, open_array
from zarrtrail.store.files import real
from zarrtrail.store.finder import enclosing_store
from zarrtrail.store.hierarchy import Hierarchy, read_sidecar
from zarrtrail.store.layout import Layout, Shape
from zarrtrail.store.tree import Tree


class Evidence(Protocol):
    def digest(self, array: StoredArray) -> str: ...
    def values(self, array: StoredArray, walk: Shape) -> str: ...


class Source(NamedTuple):
    array: StoredArray
    claim: DroppedArray  # what the array must hold


class SourceError(RefusedError):
    """No source holds the data of an omitted array."""


def locations(store: str, relative: Mapping[str, str], anchor: Path) -> list[Path]:
    """Where a recorded store may be now: relative first, absolute second."""
    moved = [Path(os.path.normpath(anchor / relative[store]))] if store in relative else []
    return list(dict.fromkeys([*moved, Path(store)]))


def locate(store: str, relative: Mapping[str, str], anchor: Path) -> Path:
    """The first of `locations` that exists, or else the recorded one."""
    return next((real(path) for path in locations(store, relative, anchor) if path.exists()), Path(store))


def relocator(plan: Plan, root: Path) -> Callable[[Place], Place]:
    """Brings the places in a plan up to date, for a store that is now at `root`."""
    now = cache(lambda store: str(locate(store, plan.relative, root)))
    return lambda place: place if place.root else place.model_copy(update={"store": now(place.store)})


def _arrays_below(folder: Path) -> Iterator[StoredArray]:
    tree = Tree(folder)
    pending = ["."]
    while pending:
        path = pending.pop()
        with suppress(DataError):  # a damaged neighbour must not hide the source
            if tree.array_document(path):
                yield open_array(folder / path)
            else:
                listing = tree.folder(path)
                pending += [
                    names.join(path, name) for name in sorted(listing.folders - listing.links, reverse=True)
                ]


class Locator:
    """Looks under `search` first, then where the record says."""

    def __init__(
        self, store: Hierarchy, evidence: Evidence, search: Sequence[Path] = (), roots: Roots | None = None
    ) -> None:
        self._store, self._evidence, self._search, self._roots = store, evidence, search, roots or {}
        self._plan_of = cache(self._read_plan)
        self._index = cache(self._build_index)
        self._pools = cache(self._nearby_pools)

    @staticmethod
    def _read_plan(store: Path) -> tuple[Path, Plan] | None:
        root = enclosing_store(store)
        record = read_sidecar(root) if root else None
        return (root, record.plan) if root and record else None

    @staticmethod
    def _build_index(folder: Path) -> dict[tuple[Shape, str, int | None], list[StoredArray]]:
        index = defaultdict(list)
        for array in _arrays_below(folder):
            for size in (array.size, None):
                index[array.layout.shape, array.layout.dtype.name, size].append(array)
        return index

    def _nearby_pools(self) -> list[Path]:
        """A results folder may have been moved after its stores were published into it."""
        pools = (folder / names.DEFAULT_POOL for folder in self._store.root.parents)
        return [pool for pool in pools if (pool / names.POOL).exists()]

    def _by_content(self, folder: Path, claim: DroppedArray, layout: Layout) -> Iterator[Source]:
        alike = self._index(folder).get((layout.shape, layout.dtype.name, claim.source_size), [])
        likely = (f"/{claim.source.path}", f"/{claim.path}")
        for array in sorted(alike, key=lambda array: not array.folder.endswith(likely)):
            if claim.source_digest is None or claim.source_digest == self._evidence.digest(array):
                yield Source(array, claim)

    def _stores(self, place: Place, plan: Plan, root: Path) -> Iterator[Path]:
        if place.root is None:
            yield from locations(place.store, plan.relative, root)
            if "/" not in place.path:
                yield from self._pools()
        elif place.root in self._roots:
            yield self._roots[place.root] / place.store

    def _recorded(
        self, claim: DroppedArray, layout: Layout, plan: Plan, root: Path, seen: set[Path]
    ) -> Iterator[Source]:
        for store in self._stores(claim.source, plan, root):
            folder = store / claim.source.path
            if folder in seen:
                continue
            seen.add(folder)
            if claim.source_digest is None:
                yield from self._by_content(folder, claim, layout)
            elif Tree(folder).array_document("."):
                yield Source(open_array(folder), claim)
            elif shallow := self._plan_of(store):
                # The source has become shallow itself, and knows where its data is.
                onward = shallow[1].arrays.get(folder.relative_to(shallow[0]).as_posix())
                if onward and onward.digest == claim.source_digest:
                    kept = {
                        "path": claim.path,
                        "digest": claim.digest,
                        "values": claim.values or onward.values,
                    }
                    yield from self._recorded(
                        onward.model_copy(update=kept), layout, shallow[1], shallow[0], seen
                    )

    def candidates(self, omitted: DroppedArray) -> Iterator[Source]:
        """Arrays that may be the source. None has been checked."""
        assert self._store.sidecar
        layout = self._store.layout(omitted.path)
        for folder in self._search:
            yield from self._by_content(folder, omitted, layout)
        yield from self._recorded(omitted, layout, self._store.sidecar.plan, self._store.root, set())

    def looks_intact(self, source: Source) -> bool:
        """As far as metadata and file sizes tell."""
        array, claim = source
        return array.layout.holds_like(self._store.layout(claim.path)) and claim.source_size in (
            None,
            array.size,
        )

    def holds(self, source: Source) -> bool:
        array, claim = source
        if self._evidence.digest(array) in (claim.digest, claim.source_digest):
            return True
        by_values = claim.values if claim.source_digest is None else None
        return bool(by_values and self._evidence.values(array, by_values.walk) == by_values.code)

    def find(self, omitted: DroppedArray, accept: Callable[[Source], bool] | None = None) -> Source:
        """The first candidate that passes `accept`, which by default reads it whole."""
        place = omitted.source
        problem = f"its source {self._shown(place)} is missing"
        try:
            for source in self.candidates(omitted):
                if (accept or self.holds)(source):
                    return source
                problem = f"its source {source.array.folder} has changed"
        except ZarrtrailError as error:
            problem = f"its source cannot be read: {describe(error)}"
        if place.root and place.root not in self._roots:
            hint = f"give --root {place.root}=PATH"
        else:
            hint = "if an intact copy exists, give its path to restore or verify as --source"
        raise SourceError(f"{self._store.root / omitted.path}: {problem}; {hint}")

    @staticmethod
    def _shown(place: Place) -> str:
        return f"{place.root + ':' if place.root else ''}{os.path.normpath(f'{place.store}/{place.path}')}"
