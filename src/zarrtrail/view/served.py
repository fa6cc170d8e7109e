"""One store as `serve` shows it: full, up to date, and with no way out of its folder."""

import os
import re
import threading
from collections.abc import Container, Sequence
from pathlib import Path

from zarrtrail.files.names import join
from zarrtrail.files.paths import real
from zarrtrail.files.urls import is_remote
from zarrtrail.files.volumes import FileInfo
from zarrtrail.models.errors import RefusedError
from zarrtrail.models.snapshot import Roots
from zarrtrail.ngff.nodes import require_node, root_and_node
from zarrtrail.view.dropped import FullFile
from zarrtrail.view.files import FullFiles


class Served:
    """A store, or a node in one. Paths are relative to it."""

    def __init__(self, path: Path, search: Sequence[Path], roots: Roots) -> None:
        root, self._top = root_and_node(path)
        self.path = path
        self._root = real(root)
        self._search = search
        self._roots = roots
        self._opening = threading.Lock()
        self._opened: tuple[FileInfo | None, FullFiles] | None = None
        require_node(self.files().store, self._top)

    def files(self) -> FullFiles:
        """The store's view. It is opened anew when the root has changed, as after a rerun or a restore."""
        with self._opening:
            state = None if is_remote(self._root) else FileInfo.of(os.stat(self._root))
            if not self._opened or self._opened[0] != state:
                self._opened = state, FullFiles(self._root, self._search, self._roots)
            return self._opened[1]

    def find(self, path: str) -> FullFile | list[str] | None:
        """A file, or the entries of a folder. Those that are folders end in a slash."""
        files = self.files()
        inner = self._top if path == "." else join(self._top, path)
        if files.leads_outside(inner):
            raise RefusedError(
                f"{self._root / inner} lies behind a symbolic link that leads out of the store, so it is not "
                "served; serve the store that the link leads to, or a copy made with restore -o"
            )
        if not files.is_folder(inner):
            return files.consolidated_copy(inner) or files.open(inner)
        return [name + "/" * files.is_folder(join(inner, name)) for name in files.entries(inner)]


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
