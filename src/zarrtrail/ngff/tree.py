"""A store's files, as the folders of Zarr's groups and arrays."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from zarrtrail.files import names
from zarrtrail.files.file_tree import FileTree
from zarrtrail.files.names import join
from zarrtrail.files.volumes import Folder

if TYPE_CHECKING:
    from zarrtrail.ngff.unlisted import Listings


class Tree(FileTree):
    """A tree of files that knows which of its folders are arrays."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._agreeing: set[str] = set()  # the nodes whose v2 and v3 metadata were found to agree

    @cached_property
    def _listings(self) -> "Listings":
        from zarrtrail.ngff.unlisted import Listings  # it loads numpy, which is slow

        return Listings(self, self._bytes)

    def _list(self, path: str) -> Folder:
        return super()._list(path) if self.volume.lists_folders else self._listings.of(path)

    def array_document(self, path: str) -> str | None:
        """The path of the array's metadata, if there is an array here."""
        files = self.folder(path).files
        if names.V3 not in files:
            return join(path, ".zarray") if ".zarray" in files else None
        has_both_formats = ".zarray" in files or ".zgroup" in files
        if has_both_formats and path not in self._agreeing:
            from zarrtrail.ngff.formats import require_agreement  # it loads numpy, which is slow

            documents = {name: self.read(join(path, name)) for name in names.NODE_FILES if name in files}
            require_agreement(documents, self.locate(path))
            self._agreeing.add(path)
        document = join(path, names.V3)
        return document if self.document(document).get("node_type") == "array" else None

    def nodes(self, path: str = ".") -> Iterator[str]:
        """Every folder that is not inside an array, nor behind a link."""
        yield path
        if not self.array_document(path):
            folder = self.folder(path)
            for name in sorted(folder.folders - folder.links):
                if not name.startswith(".zarrtrail"):
                    yield from self.nodes(join(path, name))

    def metadata_files(self, node: str) -> list[str]:
        return [join(node, name) for name in sorted(names.METADATA & self.folder(node).files.entries.keys())]
