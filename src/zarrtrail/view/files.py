"""The files of a store as a restore would leave them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from zarrtrail.biomero.adoption import open_any
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import RefusedError
from zarrtrail.shallow.store import ShallowStore
from zarrtrail.store import names
from zarrtrail.store.arguments import Roots
from zarrtrail.store.attributes import attributes_in, is_shallow_image
from zarrtrail.store.documents import serialize
from zarrtrail.store.names import join, split
from zarrtrail.store.workers import Workers
from zarrtrail.view.dropped import Checked, DroppedChunks, read_part
from zarrtrail.view.transcoding import RecentShards

_CHUNK_NAME = re.compile(r"(c\.)?[0-9]+(\.[0-9]+)*")


def _is_hidden(path: str) -> bool:
    """Consolidated metadata is hidden because it describes the shallow store."""
    top, name = path.partition("/")[0], split(path)[1]
    outside = not {"", ".", ".."}.isdisjoint(path.split("/"))
    return outside or name == ".zmetadata" or top in names.SIDECARS or top.startswith(".zarrtrail")


class WholeFiles:
    """Paths are relative to the root, which is `.`. Any thread may call it."""

    def __init__(self, root: Path, search: Sequence[Path], roots: Roots) -> None:
        # The reader brings the threads, and a pool of ours would not survive its fork.
        self._identifier, self._search, self._roots = Identifier(Workers(1)), search, roots
        self.store, self.notes = open_any(root, roots, self._identifier)
        self._locator, self._shards = self._new_locator(), RecentShards()
        self._omitted: dict[str, DroppedChunks] = {}
        self._strays = set(self.store.sidecar.strays if self.store.sidecar else ())

    def _new_locator(self) -> ShallowStore:
        return ShallowStore(self.store, self._identifier, self._search, self._roots)

    def _chunks_of(self, array: str) -> DroppedChunks:
        def check(again: bool) -> Checked:
            if again:
                self._locator = self._new_locator()  # the old one remembers what it has listed
            omitted = self.store.dropped[array]
            source = self._locator.array(array)
            return Checked(source, same_bytes=self._identifier.digest(source) == omitted.digest)

        if array not in self._omitted:
            where, layout = self.store.tree.locate(array), self.store.layout(array)
            self._omitted.setdefault(array, DroppedChunks(where, layout, check, self._shards))
        return self._omitted[array]

    def _array_around(self, folder: str) -> str | None:
        """From the root down, so that no folder of chunks is listed."""
        parts = [] if folder == "." else folder.split("/")
        candidates = ("/".join(parts[:depth]) or "." for depth in range(len(parts) + 1))
        return next(filter(self.store.is_array, candidates), None)

    def _as_omitted(self, path: str) -> tuple[DroppedChunks, str] | None:
        array = self._array_around(split(path)[0])
        if array is None or array not in self.store.dropped or path in self._strays:
            return None
        return self._chunks_of(array), path[len(array) + 1 :]

    def _on_disk(self, path: str) -> str:
        kept = self.store.tree.locate(join(names.STRAYS, path))
        return kept if path in self._strays and os.path.lexists(kept) else self.store.tree.locate(path)

    def has(self, path: str) -> bool:
        if _is_hidden(path):
            return False
        if split(path)[1] in names.METADATA:
            return self.store.has(path)
        omitted = self._as_omitted(path)
        return omitted[0].has(omitted[1]) if omitted else os.path.isfile(self._on_disk(path))

    def read(self, path: str, part: slice) -> bytes | None:
        """None where the full store has no such file."""
        if _is_hidden(path):
            return None
        if split(path)[1] in names.METADATA:
            return self._document(path)[part] if self.store.has(path) else None
        if omitted := self._as_omitted(path):
            return omitted[0].read(omitted[1], part)
        try:
            return read_part(self._on_disk(path), part)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            self._refuse_if_lost(path)
            return None

    def _document(self, path: str) -> bytes:
        node, name = split(path)
        document = self.store.document(path)
        if is_shallow_image(attributes_in(path, document)):
            raise RefusedError(
                f"{self.store.root / node} is a shallow image that no record in {self.store.root} describes. "
                f"Open the store again if it has just become shallow; else its {names.SHALLOW} is lost"
            )
        if name == "zarr.json" and document.get("consolidated_metadata"):
            return serialize({**document, "consolidated_metadata": None})
        return serialize(document) if node in self.store.hidden else self.store.read(path)

    def _refuse_if_lost(self, path: str) -> None:
        """A reader takes a missing chunk for fill, which is only true while its array is there."""
        if not _CHUNK_NAME.fullmatch(split(path)[1]) or os.path.isdir(self._on_disk(path)):
            return
        tree, array = self.store.tree, self._array_around(split(path)[0])
        document = tree.array_document(array) if array else None
        if not (document and os.path.exists(tree.locate(document))):
            raise RefusedError(
                f"{tree.locate(path)} has lost its array since the store was opened; open it again"
            )
        while path != array:
            if os.path.islink(link := tree.locate(path)) and not os.path.exists(link):
                raise RefusedError(f"{link} is a dangling link, so it would read as empty")
            path = split(path)[0]

    @cached_property
    def _recorded(self) -> dict[str, set[str]]:
        """The entries of each folder that only the record knows."""
        entries = defaultdict(set)
        for path in (*self.store.absent, *self._strays):
            while path != ".":
                path, name = split(path)
                entries[path].add(name)
        return dict(entries)

    def _omitted_below(self, folder: str) -> list[str]:
        """The omitted chunks below a folder of an array, relative to that folder."""
        array = self._array_around(folder)
        if array is None or array not in self.store.dropped:
            return []
        paths = (join(array, key) for key in self._chunks_of(array).keys())  # noqa: SIM118
        return [path[len(folder) + 1 :] for path in paths if path.startswith(f"{folder}/")]

    def _stored_entries(self, folder: str) -> list[str]:
        listing = self.store.tree.folder(folder)
        found = {*listing.files, *listing.folders, *self._recorded.get(folder, ())}
        return sorted(name for name in found if not _is_hidden(join(folder, name)))

    def entries(self, folder: str) -> list[str]:
        """The names of the files and folders in a folder."""
        if folder != "." and _is_hidden(folder):
            return []
        chunks = (path.partition("/")[0] for path in self._omitted_below(folder))
        return sorted({*self._stored_entries(folder), *chunks})

    def below(self, folder: str) -> list[str]:
        """The paths of all files below a folder."""
        if folder != "." and _is_hidden(folder):
            return []
        inside = [] if folder in self.store.dropped else self._omitted_below(folder)
        return [*(join(folder, path) for path in inside), *self._walk(folder)]

    def _walk(self, folder: str) -> Iterator[str]:
        tree = self.store.tree
        if folder in self.store.dropped:
            yield from (join(folder, path) for path in self._omitted_below(folder))
        for path in (join(folder, name) for name in self._stored_entries(folder)):
            if not (path in self._recorded or tree.has_folder(path)):
                yield path
            elif not (tree.is_linked(path) and tree.leads_back(path)):
                yield from self._walk(path)
