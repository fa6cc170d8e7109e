"""A store, or some of its wells or images, as the files of a valid full store."""

import logging
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from zarrtrail.files import limits, names, progress
from zarrtrail.files.documents import Json, parse, serialize_readable
from zarrtrail.files.durable import write_new
from zarrtrail.files.names import join, split
from zarrtrail.files.own_entry import read_own_entry
from zarrtrail.files.workers import Workers
from zarrtrail.forms.metadata import changed_tallies, with_rewriting_step
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, InputError, RefusedError
from zarrtrail.ngff import consolidated, scenes
from zarrtrail.ngff.array import open_array
from zarrtrail.ngff.attributes import attributes_in, ngff_in, with_attributes
from zarrtrail.ngff.multiscales import read_node
from zarrtrail.provenance.reading import with_ancestors
from zarrtrail.provenance.references import lies_in, relative
from zarrtrail.provenance.tallies import Level, Tally
from zarrtrail.view.copies import new_copy
from zarrtrail.view.files import FullFiles

logger = logging.getLogger(__name__)

_BLOCK = 8 * limits.MIB
# The files in a store's root that say whose it is, and on what terms. They go with every part of it.
_TERMS = re.compile(r"(?i)ro-crate-metadata[^/]*|(licen[cs]e|copying|citation|authors)(\.\w+)?")


def _checked_node(files: FullFiles, given: str) -> str:
    node = posixpath.normpath(given)
    is_inside = bool(given) and not (posixpath.isabs(node) or node.startswith(".."))
    if not (is_inside and files.entries(node)):
        raise InputError(f"{files.store.root} has no well or image {given!r}; give a path in it, such as A/1")
    if any(map(files.store.is_array, with_ancestors([node]))):
        raise InputError(f"{given} is an array or lies in one; name the image that holds it")
    return node


class Subset:
    """The files of the nodes `tops`, of all below them, and of the groups above them.

    Nothing else is read. `added` holds the files that are not read from the store as they are.
    `root` is the group that becomes the root of the copy.
    """

    def __init__(self, files: FullFiles, tops: set[str], root: str) -> None:
        self.files = files
        self.store = files.store
        self.root = root
        self.paths: dict[str, None] = {}  # of its files, in order
        self.added: dict[str, bytes] = {}
        self._tops = tops
        self._on_the_way = set(with_ancestors(tops))
        self._encoded: dict[str, Path] = {}
        self._borrowed: dict[
            str, tuple[Subset, str]
        ] = {}  # the files of another store, with their paths there

    @classmethod
    def choose(cls, files: FullFiles, only: Sequence[str] = (), root: str = ".") -> Self:
        """The files of the nodes `only`, whose paths start from `root`; or else of all below `root`."""
        given = [posixpath.join(root, node) if node else node for node in only] or [root]
        tops = {_checked_node(files, node) for node in given if node != "."}
        subset = cls(files, tops or {"."}, root)
        subset._gather()
        return subset

    def _tell_of_unlisted_groups(self) -> None:
        """Name the groups whose members a server without listings hides. A copy of nothing is refused."""
        tree = self.store.tree
        nodes = sorted(
            {names.split(path)[0] for path in self.paths if names.split(path)[1] in names.METADATA}
        )
        if not any(map(self.store.is_array, nodes)):
            raise RefusedError(
                f"the server lists no folders, and the metadata of {tree.root} names no image. Give the URL "
                "of each image in it"
            )
        groups = [node for node in nodes if not (self.store.is_array(node) or tree.folder(node).folders)]
        bare = [group for group in groups if set(tree.folder(group).files) <= set(names.METADATA)]
        hidden = f", and these groups are copied without any members: {', '.join(bare[:12])}" if bare else ""
        logger.warning(
            "the server lists no folders, so only the files that the metadata names are copied%s%s",
            *(hidden, f" and {len(bare) - 12:,} more" if bare[12:] else ""),
        )

    def _gather(self) -> None:
        """List the files, and take the other nodes off the lists of plates, wells and labels."""
        self._take_parameters_of_scenes()
        self.paths = dict.fromkeys(self._walk("."))
        if not self.store.tree.volume.lists_folders:
            self._tell_of_unlisted_groups()
        without_outcome = read_own_entry(self.store.tree)._replace(outcome=None)
        for name, data in without_outcome.files().items():
            self.add(name, data)
        for group in self._on_the_way:
            if not self._is_whole(group):
                self.edit(group, self._listing_what_is_left)
        if not self._is_whole("OME") and "series" in ngff_in(self.store.attributes("OME")):
            # Its XML describes every image in order, so only the list of images stays.
            self.paths |= dict.fromkeys(self.store.tree.metadata_files("OME"))
            self.edit("OME", self._listing_what_is_left)

    def _take_parameters_of_scenes(self) -> None:
        """Take the arrays too that hold the parameters of the transformations between the chosen images."""
        for group in sorted(self._on_the_way - self._tops):
            scene = ngff_in(self.store.attributes(group)).get("scene")
            arrays = {join(group, path) for path in scenes.parameter_paths(self._scene_left(group, scene))}
            self._tops |= set(filter(self.store.is_node, arrays))
        self._on_the_way = set(with_ancestors(self._tops))

    def _scene_left(self, group: str, scene: Any) -> Json | None:
        return scenes.among(scene, lambda path: self.includes(join(group, path)))

    def _is_whole(self, node: str) -> bool:
        return not self._tops.isdisjoint(with_ancestors([node]))

    def includes(self, node: str) -> bool:
        return node in self._on_the_way or self._is_whole(node)

    def _below(self, folder: str) -> list[str]:
        for path, found in self.store.tree.walk(folder, follow_links=True):
            lost = found.others & found.links
            if lost and not any(map(names.is_litter, path.split("/"))):
                raise RefusedError(
                    f"{self.store.root / path / min(lost)} is a dangling link, so data is missing"
                )
        return self.files.below(folder)

    def _walk(self, group: str) -> Iterator[str]:
        if group in self._tops:
            yield from self._below(group)
            return
        for path in (join(group, name) for name in self.files.entries(group)):
            if path in self._on_the_way:
                yield from self._walk(path)
            elif split(path)[1] in names.METADATA or _TERMS.fullmatch(path):
                yield path
        if "multiscales" in ngff_in(self.store.attributes(group)):  # a label comes with its image
            yield from (path for level in read_node(self.store, group).arrays for path in self._below(level))

    def _listing_what_is_left(self, group: str, attributes: Json) -> Json:
        def left(entries: Any, parent: str = group) -> Any:
            if not isinstance(entries, list):
                return entries
            paths = (str(entry.get("path") if isinstance(entry, dict) else entry) for entry in entries)
            kept = (self.includes(join(parent, posixpath.normpath(path))) for path in paths)
            return [entry for entry, keep in zip(entries, kept, strict=True) if keep]

        ngff = dict(ngff_in(attributes))
        for kind, key in (("plate", "wells"), ("well", "images")):
            if isinstance(ngff.get(kind), dict) and key in ngff[kind]:
                ngff[kind] = ngff[kind] | {key: left(ngff[kind][key])}
        ngff |= {key: left(ngff[key]) for key in ("labels", "tables") if key in ngff}
        ngff |= {"series": left(ngff["series"], ".")} if "series" in ngff else {}
        if isinstance(ngff.get("scene"), dict):
            scene = self._scene_left(group, ngff.pop("scene"))
            ngff |= {"scene": scene} if scene else {}
        return ngff if ngff_in(attributes) is attributes else attributes | {"ome": ngff}

    def encode_ahead(self, scratch: Path, workers: Workers) -> dict[str, Tally]:
        """Write into `scratch` the arrays that get other bytes. Returns their nodes' new tallies."""
        identifier = Identifier(workers)

        def write(path: str) -> None:
            (scratch / path).parent.mkdir(parents=True, exist_ok=True)
            write_new(scratch / path, self.blocks(path), durable=False)
            self._encoded[path] = scratch / path

        def encoded(array: str) -> Level:
            workers.wait_on(write, self.files.below(array))
            built = open_array(scratch / array)
            return Level(built.size, identifier.digest(built))

        return changed_tallies(self.store, encoded, identifier, self.includes)

    def names_in_copy(self) -> dict[str, str]:
        """Each file's path in the copy, with its path in the store."""
        terms = {path: path for path in self.paths if _TERMS.fullmatch(path)}
        below = (path for path in self.paths if lies_in(path, self.root))
        return terms | {relative(path, self.root): path for path in below}

    def add(self, path: str, data: bytes) -> None:
        self.added[path], self.paths[path] = data, None

    def borrow(self, folder: str, other: "Subset") -> None:
        """Put the copy of another store into a folder of this one's."""
        for name, theirs in other.names_in_copy().items():
            self._borrowed[join(folder, name)] = other, theirs
            self.paths[join(folder, name)] = None

    def blocks(self, path: str) -> Iterator[bytes]:
        """A file's bytes, in pieces that bound memory. A changed or missing source is refused."""
        folder, name = split(path)
        if path in self.added:
            yield self.added[path]
        elif path in self._borrowed:
            other, theirs = self._borrowed[path]
            yield from other.blocks(theirs)
        elif path in self._encoded:
            with self._encoded[path].open("rb") as encoded:
                yield from iter(lambda: encoded.read(_BLOCK), b"")
        elif name in names.METADATA and self.store.is_array(folder):
            yield self.store.read(path)  # the view would respell it for readers
        else:
            yield from self.files.blocks(path)

    def document(self, path: str) -> Json:
        return parse(b"".join(self.blocks(path)), self.store.root / path)

    def edit(self, node: str, change: Callable[[str, Json], Json]) -> None:
        """Replace a node's attributes by what `change` makes of them."""
        path = self.store.attributes_path(node)
        document = self.document(path) if path in self.paths else {}
        old = attributes_in(path, document)
        changed = change(node, old)
        if changed != old:
            self.add(path, serialize_readable(with_attributes(path, document, changed)))
            if join(node, ".zgroup") in self.paths:  # perhaps beside v3 metadata, and they must agree
                self.add(join(node, ".zattrs"), serialize_readable(changed))

    def consolidate(self) -> None:
        """Give back each consolidated copy that the store has, true to the files as they now are."""
        tree = self.store.tree
        documents = {}
        metadata = [path for path in self.paths if split(path)[1] in names.METADATA]
        groups = {node for node, _ in map(split, metadata) if not self.store.is_array(node)}
        copies = consolidated.find_copies(tree, groups)
        for path in metadata if copies else ():
            with suppress(DataError):  # no reader could list such a file either
                documents[path] = self.document(path)
        for copy, below in consolidated.group_by_copy(copies, documents).items():
            stored = tree.document(copy)
            entries = consolidated.true_entries(copy, consolidated.entries_in(copy, stored), below)
            own = {key: value for key, value in documents.get(copy, {}).items() if value is not None}
            self.add(copy, serialize_readable(consolidated.with_entries(copy, stored | own, entries)))

    def write_folder(self, folder: Path, workers: Workers) -> None:
        paths = self.names_in_copy()
        for parent in with_ancestors(split(name)[0] for name in paths):
            (folder / parent).mkdir()
        with progress.task(f"Copying {self.store.root.name}", len(paths), "files") as task:

            def write(name: str) -> None:
                write_new(folder / name, self.blocks(paths[name]))
                task.done += 1

            with self.files.reading_ahead(paths.values()):
                workers.wait_on(write, list(paths))

    @property
    def label_names(self) -> set[str]:
        folders = {names.split(path)[0] for path in self.paths}
        return {name for group, name in map(names.split, folders) if names.split(group)[1] == "labels"}


def copy_part(files: FullFiles, only: Sequence[str], destination: Path, workers: Workers) -> None:
    """Write some wells or images as a full store of their own."""
    with new_copy(files.store, destination) as (partial, scratch):
        subset = Subset.choose(files, only)
        tallies = subset.encode_ahead(scratch, workers)
        subset.edit(".", lambda _, attributes: with_rewriting_step(attributes, tallies, files.store.root))
        subset.consolidate()
        subset.write_folder(partial, workers)
