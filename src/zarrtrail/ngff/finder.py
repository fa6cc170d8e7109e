"""Finding stores among files and folders."""

import errno
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from zarrtrail.files import names
from zarrtrail.files.addresses import is_named_as_sealed, is_sealed, volume_of
from zarrtrail.files.urls import is_remote
from zarrtrail.models.errors import InputError
from zarrtrail.models.provenance import BEFORE_ROOT

# What another job has just removed, what is not ours to list (`lost+found`), and a link to itself.
_PASSED_OVER = (errno.ENOENT, errno.ESTALE, errno.ENOTDIR, errno.EACCES, errno.EPERM, errno.ELOOP)
_OF_ENGINES = (".snakemake", ".nextflow", ".git")
_FIELD_DEPTH = 3  # row, column and field


def is_node(path: Path) -> bool:
    """Whether a folder on the disk is a Zarr group or array."""
    return any(os.path.isfile(f"{path}/{name}") for name in names.NODE_FILES)


def holds_zarr(path: Path) -> bool:
    """Whether a path is a Zarr folder or a sealed store."""
    return is_node(path) or is_sealed(path)


def is_shallow(root: Path) -> bool:
    """Whether a folder on the disk is a shallow store, of ours or of BIOMERO's."""
    return (root / names.SHALLOW).exists() or (root / names.BIOMERO_SHALLOW).exists()


def is_linked(root: Path) -> bool:
    """Whether zarrtrail has made some of a store's chunks read-only, or shares them with a pool."""
    return (root / names.LINKED).exists()


def is_pool(path: Path) -> bool:
    return os.path.exists(path / names.POOL)


def is_store(path: Path) -> bool:
    """Whether a path is a store or is named like one, so that a damaged store is not overlooked."""
    return holds_zarr(path) or (path.suffix.lower() == ".zarr" and path.is_dir())


def enclosing_store(path: Path, is_node: Callable[[Path], bool] = is_node) -> Path | None:
    """The root of the hierarchy that a path lies in or is. The path itself need not exist.

    A caller with many paths gives an `is_node` that remembers its answers, as they share their folders.
    """
    found = None
    for folder in () if is_remote(path) else (path, *path.parents):
        if is_node(folder):
            found = folder
        elif (found and found.suffix.lower() == ".zarr") or (
            found and not is_node(folder.parent) and ".zarr/" not in str(folder).lower()
        ):
            break
    return found


def _below(folder: Path, passed_over: tuple[str, ...]) -> Iterator[Path]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = Path(entry.path)
        if entry.name.startswith(passed_over) or ".zarrtrail-" in entry.name or names.is_litter(entry.name):
            continue
        try:
            if not entry.is_dir():
                if is_sealed(path):
                    yield path
            elif is_store(path):
                yield from stores_in_one(path)
            elif not entry.is_symlink() and not is_pool(path):
                yield from _below(path, passed_over)
        except OSError as error:
            if error.errno not in _PASSED_OVER:
                raise


def nodes_without_a_root(folder: Path) -> list[Path]:
    """The outermost groups and arrays in a folder that is named like a store, and has no metadata."""
    is_bare = folder.is_dir() and not (folder.is_symlink() or is_node(folder) or is_shallow(folder))
    return list(_below(folder, (".",))) if is_bare else []


def stores_in_one(store: Path) -> list[Path]:
    """A store; or if it is only named like one, the stores that it holds, such as the tiles of a scan."""
    inside = nodes_without_a_root(store)
    return inside if any(path.suffix.lower() == ".zarr" or is_sealed(path) for path in inside) else [store]


def _remote_stores(address: Path) -> Iterator[Path]:
    """The store at a URL, or those below it if its server lists folders."""
    volume = volume_of(address)
    listing = volume.listing(str(address)) if volume.lists_folders else None
    if (
        not listing
        or address.suffix.lower() == ".zarr"
        or not listing.files.keys().isdisjoint(names.NODE_FILES)
    ):
        yield address
    elif names.POOL not in listing.files:
        for name in sorted(name for name in (*listing.files, *listing.folders) if not name.startswith(".")):
            if name in listing.folders and not names.is_litter(name):
                yield from _remote_stores(address / name)
            elif is_named_as_sealed(address / name):
                yield address / name


def find_stores(path: Path, *, hidden: bool = True) -> list[Path]:
    """The store at `path`, or those below it that this user can see.

    Links to stores are listed, and no other link is followed. Without `hidden`, no hidden folder is searched.
    """
    if is_remote(path):
        return list(_remote_stores(path))
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if is_store(path):
        return stores_in_one(path)
    passed_over = _OF_ENGINES if hidden else (".",)
    return list(_below(path, passed_over)) if path.is_dir() else []


def is_shallow_on_any_volume(address: Path) -> bool:
    """As `is_shallow`, for a sealed store too. Raises if that cannot be opened."""
    volume = volume_of(address)
    return any(volume.has_file(str(address / name)) for name in (names.SHALLOW, names.BIOMERO_SHALLOW))


def awaits_its_root(path: Path) -> bool:
    """Whether steps have written images into a store that has no root yet, as some write a plate."""
    if path.suffix.lower() != ".zarr" or not path.is_dir() or is_node(path):
        return False
    for folder, children, files in os.walk(path):
        documents = (Path(folder, name) for name in (names.V3, ".zattrs") if name in files)
        if any(BEFORE_ROOT.encode() in document.read_bytes() for document in documents):
            return True
        is_too_deep = len(Path(folder).relative_to(path).parts) >= _FIELD_DEPTH
        children[:] = [] if is_too_deep else sorted(name for name in children if not name.startswith("."))
    return False
