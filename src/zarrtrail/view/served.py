"""One store as `serve` shows it: full, up to date, and with no way out of its folder."""

import os
import re
import threading
from collections.abc import Container, Sequence
from pathlib import Path

from zarrtrail.files.names import NODE_FILES, join, split
from zarrtrail.files.paths import real, real_up_to_last_name
from zarrtrail.files.urls import is_remote
from zarrtrail.files.volumes import FileInfo
from zarrtrail.models.errors import RefusedError
from zarrtrail.models.snapshot import Roots
from zarrtrail.ngff.nodes import require_node, whole_store_and_node
from zarrtrail.view.dropped import FullFile
from zarrtrail.view.files import FullFiles


class Served:
    """A store, or the node `top` in one. It is opened at its first use."""

    def __init__(self, path: Path, search: Sequence[Path], roots: Roots) -> None:
        root, self.top = whole_store_and_node(path)
        self.path = path
        self.root = real(root)
        self._search = search
        self._roots = roots
        self._opening = threading.Lock()
        self._opened: tuple[FileInfo | None, FullFiles] | None = None

    def files(self) -> FullFiles:
        """The store's view. It is opened anew when the root has changed, as after a rerun or a restore."""
        with self._opening:
            state = None if is_remote(self.root) else FileInfo.of(os.stat(self.root))
            if not self._opened or self._opened[0] != state:
                files = FullFiles(self.root, self._search, self._roots)
                require_node(files.store, self.top)
                self._opened = state, files
            return self._opened[1]

    def forget(self) -> None:
        """Have the store opened anew at its next use. A view remembers what it has found missing."""
        with self._opening:
            self._opened = None

    def find(self, path: str) -> FullFile | list[str] | None:
        """A file, or the entries of a folder, by its path from `top`. Folders end in a slash."""
        inner = self.top if path == "." else join(self.top, path)
        found = self._find(inner)
        if found is None and split(inner)[1] in NODE_FILES and os.path.isfile(self.root / inner):
            self.forget()  # its folder has come back
            return self._find(inner)
        return found

    def _find(self, inner: str) -> FullFile | list[str] | None:
        files = self.files()
        _refuse_way_out(files, inner)
        if not files.is_folder(inner):
            return files.consolidated_copy(inner) or served_file(files, inner)
        return [name + "/" * files.is_folder(join(inner, name)) for name in files.entries(inner)]


def _refuse_way_out(files: FullFiles, path: str) -> None:
    if files.leads_outside(path):
        raise RefusedError(
            f"{files.store.root / path} lies behind a symbolic link that leads out of the store, so it is "
            "not served; serve the store that the link leads to, or a copy made with restore -o"
        )


def served_file(files: FullFiles, path: str) -> FullFile | None:
    """A file of a store. None only where a reader is right to take it for background."""
    _refuse_way_out(files, path)
    found = files.open(path)
    if not found:
        files.require_background(path)
    return found


class Catalogue:
    """The stores of one server, by their names in its URLs."""

    def __init__(self, search: Sequence[Path], roots: Roots) -> None:
        self.search = search
        self.roots = roots
        self.stores: dict[str, Served] = {}
        self._names: dict[Path, str] = {}
        self._adding = threading.Lock()

    def add(self, path: Path) -> str:
        """Serve a store, unless it is served already. Returns its name."""
        place = real_up_to_last_name(path)
        with self._adding:
            if place not in self._names:
                name = url_name(path, self.stores)
                # Replaced and not changed, as other threads may be going through it.
                self.stores = self.stores | {name: Served(path, self.search, self.roots)}
                self._names[place] = name
            return self._names[place]


def url_name(path: Path, taken: Container[str]) -> str:
    """A store's name in its URL. It needs no escaping, and ends in .zarr, by which readers know it."""
    stem = re.sub(
        r"(\.zarr)?(\.zip|\.ozx)?$", "", os.path.basename(os.path.abspath(path)), flags=re.IGNORECASE
    )
    name = f"{re.sub('[^A-Za-z0-9._-]', '_', stem).lstrip('.') or 'store'}.zarr"
    number = 1
    unique = name
    while unique in taken:
        number += 1
        unique = f"{number}-{name}"
    return unique
