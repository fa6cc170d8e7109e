"""`ShallowStore`: what a store needs, and where that is now."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, Self

from zarrtrail.files import names, progress
from zarrtrail.files.documents import read_model
from zarrtrail.files.paths import StrPath, real
from zarrtrail.files.workers import Workers
from zarrtrail.forms.metadata import restored_documents
from zarrtrail.forms.misplaced import misplaced_images, misplaced_labels
from zarrtrail.forms.sources import Locator, Source, SourceError, is_unasked, relocator
from zarrtrail.forms.unprotected import shares_files
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, RefusedError, ZarrtrailError
from zarrtrail.models.identity import Role
from zarrtrail.models.shallow import ChunkDigests, DroppedArray
from zarrtrail.models.snapshot import NodeSnapshot, Roots
from zarrtrail.ngff import consolidated
from zarrtrail.ngff.array import StoredArray, array_digest, list_array
from zarrtrail.ngff.discovery import discover
from zarrtrail.ngff.finder import is_pool, is_shallow
from zarrtrail.ngff.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.ngff.layout import Layout
from zarrtrail.ngff.multiscales import Node
from zarrtrail.pool.pins import is_owned

# Describes a store that another program made shallow, and says what its user should know.
Adopt = Callable[[Hierarchy, Identifier, Roots], tuple[Hierarchy, str]]


class Need(NamedTuple):
    """A store or pool that must stay, for the sake of a shallow store's images or labels."""

    role: Role
    source: str  # a path, or ROOT:PATH in a storage root
    origin: str | None = None  # the store that first held the pixels
    pinned: bool = False
    missing: bool = False  # or changed, as far as metadata and sizes tell
    unprotected: bool = False  # something else may change or delete its files
    root: str | None = None  # a storage root that is not here, so that nothing could be checked


class ShallowStore:
    """A store together with the sources of its dropped arrays. A full store is one that needs nothing.

    Moved sources are looked for by content under `search`.
    """

    def __init__(
        self,
        hierarchy: Hierarchy,
        identifier: Identifier,
        search: Sequence[Path] = (),
        roots: Roots | None = None,
    ) -> None:
        self.hierarchy = hierarchy
        self.root = hierarchy.root
        self.identifier = identifier
        self._roots = roots or {}
        self.warnings = list[str]()
        self.locator = Locator(hierarchy, identifier, search, self._roots)
        self.sources = cache(self._find_sources)

    @classmethod
    def open(
        cls, path: StrPath, identifier: Identifier, search: Sequence[Path], roots: Roots, adopt: Adopt
    ) -> Self:
        """Open any store. `adopt` describes one that is shallow, and has no sidecar of ours."""
        hierarchy = open_hierarchy(path)
        if hierarchy.sidecar or not is_shallow(hierarchy.root):
            return cls(hierarchy, identifier, search, roots)
        adopted, warning = adopt(hierarchy, identifier, roots)
        store = cls(adopted, identifier, search, roots)
        store.warnings.append(f"{path} {warning}")
        return store

    @classmethod
    def for_listing(cls, root: Path) -> Self:
        """A store of which no pixel is going to be read."""
        return cls(open_hierarchy(root), Identifier(Workers(1)))

    def array(self, path: str) -> StoredArray:
        """The store's own array, or the source of a dropped one after it has been read and checked."""
        dropped = self.hierarchy.dropped.get(path)
        return self.locator.find(dropped).array if dropped else list_array(self.hierarchy.tree, path)

    def identify(self, nodes: list[Node]) -> list[NodeSnapshot]:
        paths = [node.arrays[0] for node in nodes]
        dropped = self.hierarchy.dropped
        sizes = [dropped[path].size if path in dropped else 0 for path in paths]
        return self.identifier.identify(
            self.root.name, nodes, self.identifier.workers.spread(self.array, paths, sizes)
        )

    def chunk_digests(self, digest: str, layout: Layout) -> dict[str, str] | None:
        """The BLAKE3 of each chunk of the large source array with this digest and layout, if it was noted.

        The list is checked against the digest, so that one chunk can be checked without reading the others.
        """
        listed = self._chunk_digests.get(digest, {})
        return listed if listed and array_digest(layout, listed) == digest else None

    @cached_property
    def _chunk_digests(self) -> dict[str, dict[str, str]]:
        with suppress(ZarrtrailError, OSError):  # it only saves time
            return read_model(ChunkDigests, self.root / names.CHUNKS).arrays
        return {}

    def _find_sources(self, deep: bool, /) -> dict[str, Source | SourceError]:
        """For each dropped array its source, or why it has none. `deep` reads every source."""

        def find(dropped: DroppedArray) -> Source | SourceError:
            try:
                return self.locator.find(dropped, self.locator.holds if deep else self.locator.looks_intact)
            except SourceError as error:
                return error

        arrays = list(self.hierarchy.dropped.values())
        with progress.task(f"Checking the sources of {self.root.name}", sum(array.size for array in arrays)):
            found = self.identifier.workers.spread(find, arrays, [array.size * deep for array in arrays])
        return dict(zip(self.hierarchy.dropped, found, strict=True))

    def needs(self) -> list[Need]:
        """The store's needs, one for each source and origin, and those of the images first."""
        sidecar = self.hierarchy.sidecar
        if not sidecar:
            return []
        current = relocator(sidecar.plan, self.root)
        pooled = cache(is_pool)
        resolved = cache(real)
        needs = set()
        for path, found in self.sources(False).items():
            node = sidecar.plan.by_array[path]
            dropped = self.hierarchy.dropped[path]
            need = Need(
                node.identity.role,
                current(dropped.source).named,
                current(node.origin).named if node.origin else None,
            )
            if isinstance(found, Source):
                unprotected = not self.is_protected(found)
                for store in map(resolved, found.way):
                    needs.add(need._replace(source=str(store), pinned=pooled(store), unprotected=unprotected))
            elif dropped.source.root and dropped.source.root not in self._roots:
                needs.add(need._replace(root=dropped.source.root))
            elif is_unasked(dropped.source):
                needs.add(need)
            elif not self.is_dispensable(path, deep=False):
                needs.add(need._replace(pinned=dropped.is_pinned, missing=True))
        return sorted(needs, key=lambda need: (need.role, need.source, need.origin or "", need.missing))

    def unasked_sources(self) -> set[str]:
        """The remote sources that are not checked, because the user has not given their addresses."""
        lacking = (path for path, found in self.sources(False).items() if isinstance(found, SourceError))
        return {
            place.store
            for place in (self.hierarchy.dropped[path].source for path in lacking)
            if is_unasked(place)
        }

    def is_protected(self, found: Source) -> bool:
        """Whether a source is a pin whose files the pool owns, or is one that the user has vouched for."""
        dropped = self.hierarchy.dropped[found.expected.path]
        if len(found.way) > 1:  # it leads through another shallow store
            return False
        if is_pool(found.way[0]):
            return is_owned(found.array) or not shares_files(found.array)
        return bool(dropped.source.root) or dropped.stable

    def is_dispensable(self, path: str, *, deep: bool) -> bool:
        """Whether this is a lower level that a source taken on trust may lack. A restore leaves it out."""
        assert self.hierarchy.sidecar
        first = self.hierarchy.sidecar.plan.by_array[path].arrays[0].path
        on_trust = path != first and not self.hierarchy.dropped[path].source_digest
        return on_trust and not isinstance(self.sources(deep).get(first), SourceError)

    def problems(self, *, deep: bool = False, sources: bool = True) -> list[str]:
        """What stands in the way of a restore; without `sources`, only what lies in the store itself."""
        try:
            problems = list(self._own_problems(discover(self.hierarchy)))
        except (DataError, RefusedError) as error:
            return [str(error)]
        if not sources or any(self.misplaced()):
            return problems
        for path, found in self.sources(deep).items():
            is_unchecked = not deep and is_unasked(self.hierarchy.dropped[path].source)
            if isinstance(found, SourceError) and not (is_unchecked or self.is_dispensable(path, deep=deep)):
                problems.append(str(found))
        return problems

    def _own_problems(self, nodes: list[Node]) -> Iterator[str]:
        store, root = self.hierarchy, self.root
        if not store.sidecar:
            return
        for path in sorted(store.sidecar.plan.by_path.keys() - {node.path for node in nodes}):
            yield f"{root / path} was in the store when it was made shallow, and is missing or unlisted now"
        yield from (*store.obstacles(), *self.misplaced())
        for stray in store.sidecar.strays:
            kept = names.join(names.STRAYS, stray)
            if not store.tree.has_file(kept):
                yield f"{root / kept} is missing"
        for path in store.dropped:
            store.layout(path)
        restored_documents(store, store.tree)
        if store.tree.has_file(names.SHALLOW):  # another program leaves such a copy, and a restore mends it
            yield from self.listed_though_dropped()

    def misplaced(self) -> Iterator[str]:
        """A problem for each image whose folder has changed places since the store became shallow."""
        yield from misplaced_images(self.hierarchy)
        yield from misplaced_labels(self.hierarchy, self.identifier)

    def listed_though_dropped(self) -> Iterator[str]:
        store = self.hierarchy
        for copy in consolidated.find_copies(store.tree):
            for key in consolidated.entries_in(copy, store.tree.document(copy)):
                listed = names.join(names.split(copy)[0], key.removesuffix("/.zarray"))
                if listed in store.dropped:
                    yield f"{self.root / copy} lists the dropped array {listed}, which would read as empty"
