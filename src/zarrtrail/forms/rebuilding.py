"""The first half of a restore: building the dropped arrays aside, in a hidden folder of the store.

A folder gets its final name there once it is checked and flushed, so a killed restore keeps its progress.
"""

import hashlib
import logging
import os
import secrets
import shutil
from collections import defaultdict
from pathlib import Path

from zarrtrail.files import names, progress
from zarrtrail.files.access import Permissions, file_permissions, folder_permissions, make_like_store
from zarrtrail.files.copying import sync_trees
from zarrtrail.files.durable import write_new
from zarrtrail.forms.building import ArrayBuilder
from zarrtrail.forms.cloning import has_reflinks
from zarrtrail.forms.portions import Turns, alone, in_portions, require_room
from zarrtrail.forms.sources import SourceError
from zarrtrail.forms.store import ShallowStore
from zarrtrail.models.errors import DataError, RefusedError
from zarrtrail.models.shallow import DroppedArray
from zarrtrail.ngff.array import open_array
from zarrtrail.ngff.discovery import discover
from zarrtrail.ngff.tree import Tree

logger = logging.getLogger(__name__)


class Rebuilding:
    """The dropped folders of one store, each an array or a label. They are built in `tree`."""

    def __init__(self, shallow: ShallowStore, tree: Tree, *, link: bool) -> None:
        self._shallow = shallow
        self._store = shallow.hierarchy
        self._tree = tree
        self._link = link
        self._builder = ArrayBuilder(shallow, tree, link=link)
        self._arrays: dict[str, list[DroppedArray]] = defaultdict(list)
        self._documents: dict[str, list[str]] = defaultdict(list)
        for path, array in self._store.dropped.items():
            self._arrays[self._folder_around(path)].append(array)
        for path in self._store.absent:
            self._documents[self._folder_around(path)].append(path)
        self._built: set[str] = set()

    @property
    def copied(self) -> int:
        return sum(self._builder.copied)

    def _folder_around(self, path: str) -> str:
        while path not in self._store.folders:
            path = names.split(path)[0]
        return path

    def place_of(self, path: str) -> str:
        """Where a dropped folder, or something in one, is built. The name says what the folder must hold."""
        folder = self._folder_around(path)
        content = ascii((folder, self._link, [array.digest for array in self._arrays[folder]]))
        name = hashlib.sha256(content.encode()).hexdigest()[:24]
        return f"{names.RESTORING}/{name}{path[len(folder) :]}"

    def is_lacking(self, array: str) -> bool:
        """Whether this is a pyramid level that a source taken on trust does not have."""
        staged = self._tree.locate(self.place_of(array))
        return not any(os.path.exists(f"{staged}/{name}") for name in names.NODE_FILES)

    def build(self, turns: Turns = alone, *, durable: bool = True) -> None:
        """Build each folder that is not there yet, unless another job has the turn for it."""
        # The sidecar goes with the restore, so it must first be shown to make every image full.
        obstacles = [*self._store.obstacles(), *self._shallow.misplaced()]
        if obstacles:
            raise RefusedError(obstacles[0])
        discover(self._store)
        folders = sorted(self._store.folders)
        missing = [folder for folder in folders if not self._is_built(folder)]
        size = sum(map(self._size, missing))
        require_room(self._tree.root, self._size_to_copy(missing))
        (self._tree.root / names.RESTORING).mkdir(exist_ok=True)
        with progress.task(f"Restoring {self._store.root.name}", size):
            for number, portion in enumerate(in_portions(folders, self._size)):
                with turns(f"restore {number}") as is_our_turn:
                    if is_our_turn:
                        self._build_portion([f for f in portion if not self._is_built(f)], durable=durable)

    def _size_to_copy(self, folders: list[str]) -> int:
        """The new space that these folders take, as far as is known before their sources are opened."""
        if has_reflinks(self._tree):
            return 0
        arrays = (array for folder in folders for array in self._arrays[folder])
        return sum(array.size for array in arrays if array.values or not (self._link and array.is_pinned))

    def _size(self, folder: str) -> int:
        return sum(array.size for array in self._arrays[folder])

    def _is_built(self, folder: str) -> bool:
        if folder not in self._built and os.path.isdir(self._tree.locate(self.place_of(folder))):
            if all(map(self._is_whole, self._arrays[folder])):
                self._built.add(folder)
            else:
                shutil.rmtree(self._tree.locate(self.place_of(folder)))
        return folder in self._built

    def _is_whole(self, dropped: DroppedArray) -> bool:
        """Whether an array that another process has built still has all its chunks."""
        try:
            array = open_array(self._tree.locate(self.place_of(dropped.path)))
            values = dropped.values
            if values:
                return self._shallow.identifier.values(array, values.walk) == values.code
            return array.size == dropped.size
        except DataError:
            return False

    def _build_portion(self, folders: list[str], *, durable: bool) -> None:
        workers = self._shallow.identifier.workers
        partials = {folder: self._start(folder) for folder in folders}
        arrays = [(folder, array) for folder in folders for array in self._arrays[folder]]

        def build(item: tuple[str, DroppedArray]) -> None:
            folder, array = item
            self._build_array(array, f"{partials[folder]}{array.path[len(folder) :]}")

        workers.spread(build, arrays, [array.size for _, array in arrays])
        for partial in partials.values():
            if not self._looks_like_the_store(partial):
                make_like_store(partial, self._tree.root)
        if durable:
            sync_trees(list(partials.values()), workers)
        for folder, partial in partials.items():
            os.rename(partial, self._tree.locate(self.place_of(folder)))
            self._built.add(folder)

    def _start(self, folder: str) -> Path:
        """Make the folder in which a dropped one is built, with its documents."""
        final = Path(self._tree.locate(self.place_of(folder)))
        partial = final.with_name(f"{final.name}.partial-{secrets.token_hex(4)}")
        partial.mkdir()
        for path in self._documents[folder]:
            document = Path(f"{partial}{path[len(folder) :]}")
            document.parent.mkdir(parents=True, exist_ok=True)
            write_new(document, [self._store.absent[path]], durable=False)
        return partial

    def _looks_like_the_store(self, partial: Path) -> bool:
        """Whether this user's umask and group give new files the permissions that the store has."""
        made = Permissions.of(partial)
        root = self._tree.root
        new_file = made._replace(mode=made.mode & 0o666)
        return made == folder_permissions(root) and new_file == file_permissions(root)

    def _build_array(self, dropped: DroppedArray, target: str) -> None:
        assert self._store.sidecar
        try:
            self._builder.build(dropped, target)
        except SourceError:
            level_0 = self._store.sidecar.plan.by_array[dropped.path].arrays[0]
            if dropped.source_digest or dropped.path == level_0.path:
                raise
            cause = "its source was taken on trust, and lacks this pyramid level"
            logger.warning("%s is left out: %s", self._store.root / dropped.path, cause)
            shutil.rmtree(target)
            if dropped.path in self._store.folders:
                os.mkdir(target)


def forget_unfinished(root: Path) -> None:
    """Remove the half-built folders of killed restores. No other job may be building."""
    for partial in (root / names.RESTORING).glob("*.partial-*"):
        shutil.rmtree(partial, ignore_errors=True)
