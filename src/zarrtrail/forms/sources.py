"""Finding the source of a dropped array, and checking that it still holds the same data."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files import names
from zarrtrail.files.addresses import is_given
from zarrtrail.files.paths import as_path, real
from zarrtrail.files.urls import is_remote
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, NotAskedError, RefusedError, ZarrtrailError, describe
from zarrtrail.models.shallow import DroppedArray, Plan
from zarrtrail.models.snapshot import Place, Roots
from zarrtrail.ngff.array import StoredArray, list_array
from zarrtrail.ngff.finder import enclosing_store, is_pool
from zarrtrail.ngff.hierarchy import Hierarchy, read_sidecar
from zarrtrail.ngff.layout import Layout, Shape
from zarrtrail.ngff.tree import Tree


class Source(NamedTuple):
    """An array that may hold the data of a dropped one."""

    array: StoredArray
    expected: DroppedArray  # what it must hold
    way: tuple[Path, ...]  # the shallow stores that led to it, and last the store or pool that it is in


class SourceError(RefusedError):
    """No source holds the data of a dropped array."""


def is_unasked(place: Place) -> bool:
    """Whether a place is remote, and the user has not given its address."""
    return not place.root and is_remote(place.store) and not is_given(as_path(place.store))


def locations(store: str, relative: Mapping[str, str], anchor: Path) -> list[Path]:
    """Where a recorded store may be now: relative first, absolute second."""
    moved = [Path(os.path.normpath(anchor / relative[store]))] if store in relative else []
    return list(dict.fromkeys([*moved, as_path(store)]))


def locate(store: str, relative: Mapping[str, str], anchor: Path) -> Path:
    """The first of `locations` that exists, or else the recorded one."""
    return next((real(path) for path in locations(store, relative, anchor) if path.exists()), as_path(store))


def relocator(plan: Plan, root: Path) -> Callable[[Place], Place]:
    """Brings the places in a plan up to date, for a store that is now at `root`."""
    now = cache(lambda store: str(locate(store, plan.relative, root)))
    return lambda place: place if place.root else place.model_copy(update={"store": now(place.store)})


def recorded_sources(plan: Plan, root: Path) -> set[str]:
    """The stores and pools that a plan names, without looking into them."""
    stores = {array.source.store for array in plan.arrays.values() if not array.source.root}
    return {str(locate(store, plan.relative, root)) for store in stores}


def sources_of(store: Path) -> set[Path]:
    """The stores and pools that a shallow store needs. A full store needs none."""
    try:
        sidecar = read_sidecar(store)
    except (ZarrtrailError, OSError):  # whatever reads the store says what is wrong with it
        return set()
    return set(map(as_path, recorded_sources(sidecar.plan, store))) if sidecar else set()


def _arrays_below(folder: Path) -> Iterator[StoredArray]:
    tree = Tree(folder)
    pending = ["."]
    while pending:
        path = pending.pop()
        with suppress(DataError, OSError):  # a damaged neighbour must not hide the source
            if tree.array_document(path):
                yield list_array(tree, path)
            else:
                listing = tree.folder(path)
                pending += [names.join(path, name) for name in sorted(listing.folders - listing.links)[::-1]]


def _index(folder: Path) -> dict[tuple[Shape, str, int | None], list[StoredArray]]:
    index = defaultdict(list)
    for array in _arrays_below(folder):
        for size in (array.size, None):
            index[array.layout.shape, array.layout.dtype.name, size].append(array)
    return index


class Search(tuple[Path, ...]):
    """Places in which to look for sources. The stores that share one list each place only once."""

    @cached_property
    def arrays_in(self) -> Callable[[Path], Mapping[tuple[Shape, str, int | None], list[StoredArray]]]:
        return cache(_index)


class Locator:
    """Finds the sources of one store's dropped arrays.

    It looks under `search`, then where the sidecar says, in the pools nearby, and last at the origin.
    """

    def __init__(
        self, store: Hierarchy, identifier: Identifier, search: Sequence[Path], roots: Roots
    ) -> None:
        self._store = store
        self._identifier = identifier
        self._search = search
        self._roots = roots
        self._plan_of = cache(self._read_plan)
        self._index = (search if isinstance(search, Search) else Search()).arrays_in

    @staticmethod
    def _read_plan(store: Path) -> tuple[Path, Plan] | None:
        root = enclosing_store(store)
        sidecar = read_sidecar(root) if root else None
        return (root, sidecar.plan) if root and sidecar else None

    @cached_property
    def nearby_pools(self) -> list[Path]:
        """The pools in the folders above the store, which may have been published there and then moved."""
        return list(filter(is_pool, (folder / names.DEFAULT_POOL for folder in self._store.root.parents)))

    def _by_content(self, store: Path, path: str, expected: DroppedArray, layout: Layout) -> Iterator[Source]:
        alike = self._index(store / path).get((layout.shape, layout.dtype.name, expected.source_size), [])
        likely = (f"/{expected.source.path}", f"/{expected.path}")
        for array in sorted(alike, key=lambda array: not array.folder.endswith(likely)):
            if expected.source_digest is None or expected.source_digest == self._identifier.digest(array):
                yield Source(array, expected, (store,))

    @staticmethod
    def _in_mirror(place: Path, expected: DroppedArray) -> Iterator[Source]:
        """The array at its old path in a remote copy of its store. A server is too slow to be searched."""
        recorded = as_path(expected.source.store)
        for store in () if recorded.is_relative_to(place) else (place, place / recorded.name):
            array = _array_at(store / expected.source.path)
            if array:
                yield Source(array, expected, (store,))

    def _stores(self, place: Place, plan: Plan, root: Path) -> list[Path]:
        if place.root is None:
            return locations(place.store, plan.relative, root)
        return [self._roots[place.root] / place.store] if place.root in self._roots else []

    def _recorded(
        self, expected: DroppedArray, layout: Layout, plan: Plan, root: Path, seen: set[Path]
    ) -> Iterator[Source]:
        for store in self._stores(expected.source, plan, root):
            folder = store / expected.source.path
            if folder in seen:
                continue
            seen.add(folder)
            if expected.source_digest is None:
                yield from self._by_content(store, expected.source.path, expected, layout)
            elif array := _array_at(folder):
                yield Source(array, expected, (store,))
            elif shallow := self._plan_of(store):
                # The source has become shallow itself, and knows where its data is.
                onward = shallow[1].arrays.get(os.path.relpath(folder, shallow[0]))
                if onward and onward.digest == expected.source_digest:
                    kept = {
                        "path": expected.path,
                        "digest": expected.digest,
                        "values": expected.values or onward.values,
                    }
                    for found in self._recorded(
                        onward.model_copy(update=kept), layout, shallow[1], shallow[0], seen
                    ):
                        yield found._replace(way=(store, *found.way))
        for pool in self.nearby_pools if expected.source_digest else ():
            folder = pool / str(expected.source_digest)
            array = None if folder in seen else _array_at(folder)
            if array:
                seen.add(folder)
                yield Source(array, expected, (pool,))

    def candidates(self, dropped: DroppedArray) -> Iterator[Source]:
        """Arrays that may be the source. None has been checked."""
        assert self._store.sidecar
        plan = self._store.sidecar.plan
        root = self._store.root
        layout = self._store.layout(dropped.path)
        for folder in self._search:
            if is_remote(folder):
                yield from self._in_mirror(folder, dropped)
            else:
                yield from self._by_content(folder, ".", dropped, layout)
        yield from self._recorded(dropped, layout, plan, root, set())
        origin = plan.by_array[dropped.path].origin
        if dropped.is_pinned and origin and not is_unasked(origin):
            for store in self._stores(origin, plan, root):
                yield from self._by_content(store, origin.path, dropped, layout)

    def looks_intact(self, source: Source) -> bool:
        """Whether a source seems to have the right data, as far as its metadata and file sizes tell."""
        array, expected, _ = source
        has_its_size = expected.source_size in (None, array.size)
        return array.layout.holds_like(self._store.layout(expected.path)) and has_its_size

    def holds(self, source: Source) -> bool:
        """Whether a source has the right data, which takes reading all of it."""
        array, expected, _ = source
        if self._identifier.digest(array) in (expected.digest, expected.source_digest):
            return True
        by_values = expected.values if expected.source_digest is None else None
        return bool(by_values and self._identifier.values(array, by_values.walk) == by_values.code)

    def find(self, dropped: DroppedArray, accept: Callable[[Source], bool] | None = None) -> Source:
        """The first candidate that passes `accept`, which is `holds` by default."""
        self._store.require_in_place(dropped.path)
        place = dropped.source
        origin = self._origin_of_pin(dropped)
        problem = f"its source {as_path(place.named) / place.path} is missing"
        if origin:
            problem = f"the copy of its pixels in {place.store} is missing"
        try:
            for source in self.candidates(dropped):
                if (accept or self.holds)(source):
                    return source
                problem = f"its source {source.array.folder} has changed"
                if origin and is_pool(source.way[-1]):
                    problem = f"the copy of its pixels in {source.way[-1]} has changed"
        except NotAskedError:
            problem = f"its pixels are at {place.store}, which is contacted only if you name it"
            hint = f"give --source {as_path(place.store).as_uri()}"
            raise SourceError(f"{self._store.root / dropped.path}: {problem}; {hint}") from None
        except ZarrtrailError as error:
            problem = f"its source cannot be read: {describe(error)}"
        if place.root and place.root not in self._roots:
            hint = f"give --root {place.root}=PATH"
        elif origin:
            hint = f"bring back that folder, or else {origin} as it was; an intact copy will do as --source"
        else:
            hint = "if an intact copy exists, give its path as --source, which relink remembers"
        raise SourceError(f"{self._store.root / dropped.path}: {problem}; {hint}")

    def _origin_of_pin(self, dropped: DroppedArray) -> str | None:
        """The store that first held the pixels of a pin. People know that store, and not the pin."""
        assert self._store.sidecar
        plan = self._store.sidecar.plan
        origin = plan.by_array[dropped.path].origin
        return relocator(plan, self._store.root)(origin).named if origin and dropped.is_pinned else None


def _array_at(folder: Path) -> StoredArray | None:
    tree = Tree(folder)
    return list_array(tree, ".") if tree.array_document(".") else None
