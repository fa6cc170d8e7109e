"""A store's groups and arrays, with those that it has dropped, which its sidecar describes."""

import json
from pathlib import Path

from zarrtrail.files import limits, names
from zarrtrail.files.addresses import volume_of
from zarrtrail.files.documents import Json, as_bytes, check_size, parse, validate
from zarrtrail.files.journal import refuse_if_interrupted
from zarrtrail.files.names import join, split
from zarrtrail.files.paths import StrPath, real
from zarrtrail.models.errors import DataError, InputError, RefusedError
from zarrtrail.models.shallow import DroppedArray, ShallowSidecar
from zarrtrail.ngff.attributes import attributes_in, marked_pixels, ngff_in, reveal_image, with_attributes
from zarrtrail.ngff.finder import awaits_its_root
from zarrtrail.ngff.layout import Layout, read_layout
from zarrtrail.ngff.tree import Tree
from zarrtrail.older import format1, format2


def read_sidecar(root: Path) -> ShallowSidecar | None:
    """The sidecar of a store that zarrtrail has made shallow, in today's form. None for any other store."""
    volume = volume_of(root)
    path = root / names.SHALLOW
    if not volume.has_file(str(path)):
        return None
    check_size(volume.stat(str(path)).size, path, limits.SIDECAR_BYTES)
    sidecar = validate(ShallowSidecar, parse(volume.read(str(path)), path), path)
    return format2.upgraded_sidecar(format1.upgraded_sidecar(sidecar, path), root)


class Hierarchy:
    """A store's nodes as they were before any array was dropped.

    A node that has `multiscales` again wins over the sidecar, as a step may have rewritten it in a copy.
    """

    def __init__(self, tree: Tree, sidecar: ShallowSidecar | None) -> None:
        self.tree = tree
        self.root = tree.root
        self.sidecar = sidecar
        self.dropped: dict[str, DroppedArray] = {}
        self.absent: dict[str, bytes] = {}  # metadata files that only the sidecar has
        self.hidden: dict[str, Json] = {}  # group -> what was taken off its attributes
        self.folders: set[str] = set()  # the dropped arrays of images, and the dropped labels
        self.undecodable: dict[str, str] = {}  # the images and labels that discovery has passed over, and why
        self._attributes: dict[str, Json] = {}
        if sidecar:
            self._overlay(sidecar)
            self._attributes.clear()  # those were as the documents have them

    def _overlay(self, sidecar: ShallowSidecar) -> None:
        for node in sidecar.plan.nodes:
            if not (node.arrays and self.tree.metadata_files(node.image or node.path)):
                continue
            declared = ngff_in(self.attributes(node.path)).get("multiscales")
            arrays = node.arrays
            if node.path in sidecar.hidden:
                taken = self.hidden[node.path] = json.loads(sidecar.hidden[node.path])
                if declared is not None:
                    same_levels = declared == taken.get("multiscales")
                    arrays = tuple(a for a in arrays if same_levels and not self.tree.array_document(a.path))
                self.folders |= {array.path for array in arrays}
            elif declared is None:
                self.folders.add(node.path)
            else:
                continue
            self.dropped |= {array.path: array for array in arrays}
        for group in filter(self.tree.metadata_files, sidecar.hidden.keys() - self.hidden.keys()):
            self.hidden[group] = json.loads(sidecar.hidden[group])
        for path, text in sidecar.documents.items():
            folder = split(path)[0]
            while folder not in self.folders and folder != ".":
                folder = split(folder)[0]
            if folder in self.folders:
                self.absent[path] = as_bytes(text)

    def obstacles(self) -> list[str]:
        """Dropped folders in whose place something else has been put, such as an empty array."""

        def is_taken(path: str) -> bool:
            holds_files = any(folder.files or folder.links for _, folder in self.tree.walk(path))
            return holds_files or self.tree.has_file(path) or self.tree.is_behind_link(path)

        advice = "stands where the store has dropped an array or label; move it away"
        return [f"{self.root / path} {advice}" for path in sorted(self.folders) if is_taken(path)]

    def require_in_place(self, array: str) -> None:
        """Refuse a dropped array if its image's folder has changed places, as in a swap of wells."""
        assert self.sidecar
        node = self.sidecar.plan.by_array[array]
        image = self.sidecar.plan.by_path.get(node.image or node.path, node)
        document = self.attributes_path(image.path)
        if not self.tree.has_file(document):
            return
        marked = marked_pixels(attributes_in(document, self.tree.document(document)))
        if marked is not None and marked != image.identity.iscc:
            raise RefusedError(
                f"{self.root / image.path} lay elsewhere when the store was made shallow, so it would get "
                "another image's pixels. Move the folders back, restore the store, and move them then"
            )

    def has(self, path: str) -> bool:
        return path in self.absent or self.tree.has_file(path)

    def read(self, path: str) -> bytes:
        return self.absent[path] if path in self.absent else self.tree.read(path)

    def document(self, path: str) -> Json:
        """A metadata file's value in the full store."""
        if path in self.absent:
            return parse(self.absent[path], self.tree.locate(path))
        document = self.tree.document(path)
        node, name = split(path)
        if node in self.hidden and name in (".zattrs", names.V3):
            attributes = reveal_image(attributes_in(path, document), self.hidden[node])
            return with_attributes(path, document, attributes)
        return document

    def attributes_path(self, node: str) -> str:
        path = join(node, names.V3)
        return path if self.has(path) else join(node, ".zattrs")

    def attributes(self, node: str) -> Json:
        """A node's attributes in the full store. Callers share them, so they must not change them."""
        if node not in self._attributes:
            path = self.attributes_path(node)
            self._attributes[node] = attributes_in(path, self.document(path)) if self.has(path) else {}
        return self._attributes[node]

    def zarr_format(self, node: str) -> int:
        return 3 if self.has(join(node, names.V3)) else 2

    def is_node(self, node: str) -> bool:
        return any(self.has(join(node, name)) for name in names.NODE_FILES)

    def is_array(self, path: str) -> bool:
        return path in self.dropped or bool(self.tree.array_document(path))

    def layout(self, array: str) -> Layout:
        path = join(array, names.V3 if self.zarr_format(array) == 3 else ".zarray")
        if not self.has(path):
            raise DataError(f"{self.root / names.SHALLOW} lacks the metadata of {array}")
        return read_layout(self.read(path), self.tree.locate(path))


def open_hierarchy(path: StrPath, sidecar: ShallowSidecar | None = None) -> Hierarchy:
    """Open a store or a node in one, on any volume. `sidecar` stands in for the store's own."""
    root = real(path)
    tree = Tree(root)
    if not tree.volume.kind:
        if not root.exists():
            raise InputError(f"{path} does not exist")
        refuse_if_interrupted(root)
    elif tree.has_file(names.JOURNAL):
        raise RefusedError(f"{path} was zipped or copied while zarrtrail was changing it; do that again")
    has_root = any(tree.volume.has_file(str(root / name)) for name in names.NODE_FILES)
    if not (has_root or awaits_its_root(root)):
        raise InputError(f"{path} is not a Zarr store: it has no {names.V3}, .zgroup or .zattrs")
    return Hierarchy(tree, sidecar or read_sidecar(root))
