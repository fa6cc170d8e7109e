"""From the address of a store, or of something in one, to the volume that holds it.

This is the one module that knows which kinds of volume there are. A store is either a folder on the disk,
or sealed: it is zipped or remote, and is only ever read.
"""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from zarrtrail.files import zips
from zarrtrail.files.paths import StrPath
from zarrtrail.files.urls import TypedUrl, Url, is_remote
from zarrtrail.files.volumes import Disk, Volume
from zarrtrail.models.errors import NotAskedError

if TYPE_CHECKING:
    from zarrtrail.files.remote import Remote

_DISK = Disk()
_ZIP_ENDING = re.compile(r"\.(ozx|zip)(?=/|$)", re.IGNORECASE)
# The URLs that the user has given. No other is contacted, whatever a sidecar or a history says.
_given: dict[Path, tuple[str, "Remote"]] = {}


def given(typed: StrPath) -> Path:
    """An address that the user has given for reading. From now on a URL, and all below it, is contacted."""
    if isinstance(typed, Url) or not is_remote(typed):
        return typed if isinstance(typed, Url) else Path(typed)
    from zarrtrail.files.remote import Remote
    from zarrtrail.files.sites import Site

    found = TypedUrl(typed)
    whole_zip = _ZIP_ENDING.search(found.url.key)
    top = Url(found.url.site, found.url.key[: whole_zip.end()]) if whole_zip else found.url
    # A URL without credentials of its own has those of a given one that it lies in.
    if found.login or found.query or not is_given(top):
        _given[top] = os.fspath(typed), Remote(Site(found))
    return found.url


def as_typed(address: Path) -> list[str]:
    """What the user has typed to give a URL, so that another process can be given it too."""
    return [_given[place][0] for place in (address, *address.parents) if place in _given][:1]


def is_given(address: Path) -> bool:
    return bool(as_typed(address))


def _remote(url: Url) -> "Remote":
    for place in (url, *url.parents):
        if place in _given:
            return _given[place][1]
    raise NotAskedError(f"{url} is contacted only if you give it, as in --source {url.as_uri()}")


def volume_of(address: StrPath) -> Volume:
    """The volume that an address is or lies in. Raises if that cannot be opened."""
    if not is_remote(address):
        text = os.fspath(address)
        files = (text[: ending.end()] for ending in _ZIP_ENDING.finditer(text))
        zipped = next(filter(os.path.isfile, files), None)
        return zips.opened(_DISK, zipped) if zipped else _DISK
    url = Url(address)
    ending = _ZIP_ENDING.search(url.key)
    return zips.opened(_remote(url), f"{url.site}/{url.key[: ending.end()]}") if ending else _remote(url)


def sealed_root(address: Path) -> Path | None:
    """The sealed store that an address is or lies in. A remote one starts at the URL that was given."""
    volume = volume_of(address)
    if isinstance(volume, zips.Zip):
        return volume.root
    return address if volume.kind else None


def sealed_kind(address: Path) -> str | None:
    """What messages call the sealed store at an address, even a damaged one. None if there is none."""
    if is_remote(address):
        return "a remote store"
    return zips.Zip.kind if zips.is_zipped_store(_DISK, address) else None


def is_sealed(address: Path) -> bool:
    return sealed_kind(address) is not None


def is_named_as_sealed(address: Path) -> bool:
    """Whether an address says by itself that it is a sealed store's, which need not exist yet."""
    return address.name.lower().endswith(zips.STORE_ENDINGS)


def sealed_version(address: Path) -> str:
    """A text that changes when a zipped store is written or replaced. No job can write a remote one."""
    if is_remote(address):
        return ""
    status = address.stat()
    return str((status.st_size, status.st_mtime_ns, status.st_ino))


def etag_of(file: Path) -> str | None:
    """The ETag of a remote file, if its server gives one. For a member of a zip, it is the zip's."""
    volume = volume_of(file)
    return _remote(Url(file)).etag(str(volume.root if isinstance(volume, zips.Zip) else file))
