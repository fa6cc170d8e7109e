"""From the address of a store, or of something in one, to the volume that holds it.

This is the one module that knows which kinds of volume there are. A store is either a folder on the disk,
or sealed: it fills a volume of its own, such as a zip, and is only ever read.
"""

from pathlib import Path

from zarrtrail.files import zips
from zarrtrail.files.paths import StrPath
from zarrtrail.files.volumes import Disk, Volume


def volume_of(address: StrPath) -> Volume:
    """The volume that an address is or lies in. Raises if that cannot be opened."""
    return zips.zip_around(address) or Disk()


def sealed_kind(address: Path) -> str | None:
    """What messages call the sealed store at an address, even a damaged one. None if there is none."""
    return "a zipped store" if zips.is_zipped_store(address) else None


def is_sealed(address: Path) -> bool:
    return sealed_kind(address) is not None


def is_named_as_sealed(address: Path) -> bool:
    """Whether an address says by itself that it is a sealed store's, which need not exist yet."""
    return address.name.lower().endswith(zips.STORE_ENDINGS)


def sealed_version(address: Path) -> str:
    """A text that changes when a sealed store is written or replaced. The store is not opened."""
    status = address.stat()
    return str((status.st_size, status.st_mtime_ns, status.st_ino))
