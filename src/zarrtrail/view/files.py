"""The files of a store as a restore would leave them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property, partial
from pathlib import Path

from zarrtrail.biomero.adoption import adopt
from zarrtrail.files import names
from zarrtrail.files.documents import serialize
from zarrtrail.files.names import join, split
from zarrtrail.files.paths import real
from zarrtrail.files.volumes import BLOCK, FileInfo
from zarrtrail.files.workers import Workers
from zarrtrail.forms.metadata import restored_documents
from zarrtrail.forms.sources import SourceError
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, RefusedError
from zarrtrail.models.snapshot import Roots
from zarrtrail.ngff.attributes import attributes_in, is_shallow_image
from zarrtrail.ngff.layout import in_standard_spelling
from zarrtrail.view.dropped import Checked, DroppedChunks, FileLocks, FullFile
from zarrtrail.view.losses import Losses
from zarrtrail.view.transcoding import RecentShards


def _is_hidden(path: str) -> bool:
    """Whether a path is left out, as a sidecar is. Consolidated metadata describes the shallow store."""
    top = path.partition("/")[0]
    name = split(path)[1]
    outside = not {"", ".", ".."}.isdisjoint(path.split("/"))
    is_ours = top in names.SIDECARS or top.startswith(".zarrtrail")
    return outside or is_ours or name in names.CONSOLIDATED or any(map(names.is_litter, path.split("/")))


class FullFiles:
    """A full view of a store. Paths are relative to the root, which is `.`. Any thread may call it."""

    def __init__(self, root: Path, search: Sequence[Path], roots: Roots) -> None:
        # The reader brings the threads, and a pool of ours would not survive its fork.
        self._identifier = Identifier(Workers(1))
        self._search = search
        self._roots = roots
        self._shallow = ShallowStore.open(root, self._identifier, search, roots, adopt)
        self.store = self._shallow.hierarchy
        self.warnings = self._shallow.warnings
        self._shards = RecentShards()
        self._turns = FileLocks()
        self._dropped: dict[str, DroppedChunks] = {}
        self._losses = Losses(self.store)
        self._strays = set(self.store.sidecar.strays if self.store.sidecar else ())

    def _check(self, array: str, failures: int) -> Checked:
        """Find an array's source. After a failure it is looked for anew, as it may have come back."""
        if failures:
            self._forget_listings()
        try:
            return self._find_source(array, failures)
        except SourceError:
            self._forget_listings()
            raise

    def _forget_listings(self) -> None:
        self._shallow = ShallowStore(self.store, self._identifier, tuple(self._search), self._roots)

    def _find_source(self, array: str, failures: int) -> Checked:
        """The source is read now, unless its chunks can be checked one by one."""
        shallow = self._shallow
        dropped = self.store.dropped[array]
        if failures < 2 and dropped.source_digest and self.store.tree.has_file(names.CHUNKS):
            source = shallow.locator.find(dropped, shallow.locator.looks_intact).array
            digests = shallow.chunk_digests(dropped.source_digest, source.layout)
            if digests and digests.keys() == source.chunks.keys():
                return Checked(source, dropped.source_digest == dropped.digest, dict(digests))
        source = shallow.array(array)
        return Checked(source, self._identifier.digest(source) == dropped.digest)

    def _chunks_of(self, array: str) -> DroppedChunks:
        if array not in self._dropped:
            where = self.store.tree.locate(array)
            layout = self.store.layout(array)
            check = partial(self._check, array)
            self._dropped.setdefault(array, DroppedChunks(where, layout, check, self._shards, self._turns))
        return self._dropped[array]

    def _array_around(self, folder: str) -> str | None:
        """The array that a folder is or lies in. The search starts at the root, so it lists no chunks."""
        parts = [] if folder == "." else folder.split("/")
        candidates = ("/".join(parts[:depth]) or "." for depth in range(len(parts) + 1))
        return next(filter(self.store.is_array, candidates), None)

    def _dropped_around(self, path: str) -> str | None:
        array = self._array_around(split(path)[0])
        return array if array in self.store.dropped and path not in self._strays else None

    def leads_outside(self, path: str) -> bool:
        """Whether the way to a file or folder leaves the store by a symbolic link."""
        tree = self.store.tree
        only_dropped = self._dropped_around(path) and not (tree.has_file(path) or tree.has_folder(path))
        if only_dropped or path in self.store.absent:
            return False
        return not real(self._on_disk(path)).is_relative_to(tree.root)

    def _on_disk(self, path: str) -> str:
        """Where a file that is not dropped lies."""
        kept = join(names.STRAYS, path)
        return self.store.tree.locate(
            kept if path in self._strays and self.store.tree.has_file(kept) else path
        )

    def open(self, path: str) -> FullFile | None:
        """A file, or None where the full store has none."""
        if _is_hidden(path):
            return None
        if split(path)[1] in names.METADATA:
            data = self._document(path) if self.store.has(path) else None
            return None if data is None else FullFile(len(data), data, data.__getitem__)
        array = self._dropped_around(path)
        if array:
            return self._chunks_of(array).open(
                path[len(array) + 1 :], (self.store.dropped[array].digest, path)
            )
        volume = self.store.tree.volume
        where = self._on_disk(path)
        try:
            info = volume.stat(where)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            self._refuse_if_array_is_gone(path)
            return None

        def read(part: slice) -> bytes:
            data = volume.part(where, info.size, part)
            if not volume.stat(where).same_content(info):
                raise RefusedError(f"{where} changed while it was being read")
            return data

        return FullFile(info.size, info[:3], read)

    def require_background(self, path: str) -> None:
        """Raise if a file that `open` has not found may be a chunk that the store has lost."""
        array = None if _is_hidden(path) else self._array_around(split(path)[0])
        if array:
            self._losses.refuse_if_lost(array, os.path.relpath(path, array))

    @cached_property
    def _restored_documents(self) -> dict[str, bytes]:
        return restored_documents(self.store, self.store.tree) if self.store.sidecar else {}

    def consolidated_copy(self, path: str) -> FullFile | None:
        """A document with consolidated metadata, as the full store has it. `open` gives none of that."""
        tree = self.store.tree
        node, name = split(path)
        if name not in (names.V3, *names.CONSOLIDATED) or (node != "." and _is_hidden(node)):
            return None
        if not tree.has_file(path):
            return None
        if name == names.V3:
            self._document(path)  # which refuses an image that has lost its sidecar
            with suppress(DataError):
                if not tree.document(path).get("consolidated_metadata"):
                    return None
        data = self._restored_documents.get(path) or tree.read(path)
        return FullFile(len(data), data, data.__getitem__)

    def reading_ahead(self, paths: Iterable[str]) -> AbstractContextManager[object]:
        """Say which files are about to be read, and in which order."""
        tree = self.store.tree
        stored = (path for path in paths if split(path)[1] not in names.METADATA and tree.has_file(path))
        return tree.volume.reading_ahead((tree.locate(path), self._listed(path).size) for path in stored)

    def _listed(self, path: str) -> FileInfo:
        folder, name = split(path)
        return self.store.tree.folder(folder).files[name]

    def blocks(self, path: str) -> Iterator[bytes]:
        """A listed file's bytes, in pieces that bound memory. A changed or missing source is refused."""
        tree = self.store.tree
        is_plain = split(path)[1] not in names.METADATA and not self._dropped_around(path)
        if tree.volume.kind and is_plain and tree.has_file(path):  # such a volume notices a change itself
            yield from tree.blocks(path)
            return
        file = self.open(path)
        if not file:
            raise RefusedError(f"{self.store.root / path} vanished while it was being copied")
        yield from (file.read(slice(start, start + BLOCK)) for start in range(0, file.size, BLOCK))

    def read(self, path: str, part: slice) -> bytes | None:
        file = self.open(path)
        return file.read(part) if file else None

    def has(self, path: str) -> bool:
        if _is_hidden(path):
            return False
        array = None if split(path)[1] in names.METADATA else self._dropped_around(path)
        if array:
            return self._chunks_of(array).has(path[len(array) + 1 :])
        return self.store.has(path) or path in self._strays

    def is_folder(self, path: str) -> bool:
        if path == "." or _is_hidden(path):
            return path == "."
        if path in self._recorded:
            return True
        array = self._dropped_around(path)
        if not array:
            return self.store.tree.has_folder(path)
        layout = self.store.layout(array)
        key = path[len(array) + 1 :]
        return any(layout.reads(key + "/0" * (more + 1)) for more in range(len(layout.shape)))

    def _document(self, path: str) -> bytes:
        node, name = split(path)
        try:
            stored = document = self.store.document(path)
        except DataError:  # the reader is the one to complain
            return self.store.read(path)
        if is_shallow_image(attributes_in(path, document)):
            raise RefusedError(
                f"{self.store.root / node} is a shallow image that no sidecar of its store describes. "
                f"Open the store again if it has just become shallow; else its {names.SHALLOW} is lost"
            )
        if name == names.V3 and document.get("consolidated_metadata"):
            document = {**document, "consolidated_metadata": None}
        if name != ".zattrs":
            with suppress(LookupError, TypeError, AttributeError, ValueError):
                document = in_standard_spelling(document)
        return (
            serialize(document) if node in self.store.hidden or document != stored else self.store.read(path)
        )

    def _refuse_if_array_is_gone(self, path: str) -> None:
        """Refuse a missing chunk whose array is gone, because a reader would take it for fill."""
        tree = self.store.tree
        if not names.CHUNK.fullmatch(split(path)[1]) or self.is_folder(path):
            return
        array = self._array_around(split(path)[0])
        try:
            tree.volume.stat(tree.locate((array and tree.array_document(array)) or path))
        except OSError:
            raise RefusedError(
                f"{tree.locate(path)} has lost its array since the store was opened; open it again"
            ) from None
        while path not in (array, "."):
            link = tree.locate(path)
            path, name = split(path)
            if name in tree.folder(path).others or (os.path.islink(link) and not os.path.exists(link)):
                raise RefusedError(f"{link} is a dangling link or no regular file, so it would read as empty")

    @cached_property
    def _recorded(self) -> dict[str, set[str]]:
        """The entries of each folder that only the sidecar knows."""
        entries = defaultdict(set)
        for path in (*self.store.absent, *self._strays):
            while path != ".":
                path, name = split(path)
                entries[path].add(name)
        return dict(entries)

    def _dropped_below(self, folder: str) -> list[str]:
        """The dropped chunks below a folder of an array, relative to that folder."""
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
        chunks = (path.partition("/")[0] for path in self._dropped_below(folder))
        return sorted({*self._stored_entries(folder), *chunks})

    def below(self, folder: str) -> list[str]:
        """The paths of all files below a folder."""
        if folder != "." and _is_hidden(folder):
            return []
        inside = [] if folder in self.store.dropped else self._dropped_below(folder)
        return [*(join(folder, path) for path in inside), *self._walk(folder)]

    def _walk(self, folder: str) -> Iterator[str]:
        tree = self.store.tree
        if folder in self.store.dropped:
            yield from (join(folder, path) for path in self._dropped_below(folder))
        for path in (join(folder, name) for name in self._stored_entries(folder)):
            if not (path in self._recorded or tree.has_folder(path)):
                yield path
            elif not (tree.is_behind_link(path) and tree.leads_back(path)):
                yield from self._walk(path)
