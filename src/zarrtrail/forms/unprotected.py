"""Signs that a store rests on files which the pool does not own. `protecting` ends that."""

from pathlib import Path

from zarrtrail.files import names
from zarrtrail.forms.private import shared_files
from zarrtrail.ngff.array import StoredArray
from zarrtrail.ngff.finder import is_pool
from zarrtrail.older.format2 import may_link_to_raw_data
from zarrtrail.pool.hardlinks import has_other_names
from zarrtrail.pool.pins import Pool, has_owned_metadata
from zarrtrail.pool.space import chunk_files_in


def shares_files(pin: StoredArray) -> bool:
    """Whether the files of a pin have other names. Unless the pool owns it, those may lie in raw data."""
    return pin.is_on_disk and any(has_other_names(f"{pin.folder}/{key}") for key in pin.chunks)


def has_foreign_links(root: Path) -> bool:
    """Whether a linked store has hard links that may lead into raw data."""
    return may_link_to_raw_data(root) and bool(shared_files(root))


def is_pinned(store: Path, pool: Path | None) -> bool:
    """Whether a pin that the pool does not own has a store's files. Pools above the store count too."""
    folders = {pool, *(folder / names.DEFAULT_POOL for folder in store.parents)}
    pools = [Pool(folder) for folder in folders if folder and is_pool(folder)]
    pins = [pin for found in pools for pin in found.pins() if not has_owned_metadata(pin)]
    if not pins:
        return False
    inodes = {status.st_ino for status in shared_files(store).values()}
    return bool(inodes) and any(file.inode in inodes for pin in pins for file in chunk_files_in(pin))
