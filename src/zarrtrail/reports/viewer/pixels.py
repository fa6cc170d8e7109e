"""A served store's pixels, read through the same checks as the files that other viewers get."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from zarrtrail.files.names import join
from zarrtrail.files.volumes import FileInfo, ReadRange
from zarrtrail.ngff.array import StoredArray
from zarrtrail.reports.planes import Plane
from zarrtrail.view.dropped import FullFile
from zarrtrail.view.files import FullFiles
from zarrtrail.view.served import served_file


@dataclass(eq=False)
class _OpenedChunks(StoredArray):
    """The chunks of an array that one picture needs."""

    files: dict[str, FullFile] = field(default_factory=dict)

    @property
    def fingerprint(self) -> str:
        return ascii([self.folder, *(file.version for file in self.files.values())])

    def blocks(self, key: str) -> Iterator[bytes]:
        yield self.read_part(key, slice(0, self.files[key].size))

    def read_part(self, key: str, part: slice) -> bytes:
        return self.files[key].read(part)

    def ranges(self, key: str) -> AbstractContextManager[ReadRange]:
        return nullcontext(lambda length, offset: self.read_part(key, slice(offset, offset + length)))


class ServedPixels:
    """Opens only the chunks that a picture needs, so no array is listed, however large it is."""

    def __init__(self, files: FullFiles) -> None:
        self._files = files
        self.hierarchy = files.store

    def array(self, plane: Plane) -> StoredArray:
        layout = self.hierarchy.layout(plane.array)
        opened = {key: served_file(self._files, join(plane.array, key)) for key in plane.keys(layout)}
        files = {key: file for key, file in opened.items() if file}
        chunks = {key: FileInfo(file.size, 0, 0, 0) for key, file in files.items()}
        folder = self.hierarchy.tree.locate(plane.array)
        return _OpenedChunks(folder, layout, chunks, [], has_links=False, files=files)
