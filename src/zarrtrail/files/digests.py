"""Digests of files: of their bytes, and of what a listing says about them."""

import hashlib
from collections.abc import Iterable

import iscc_lib

from zarrtrail.files.volumes import FileInfo


def blake3(blocks: Iterable[bytes]) -> str:
    hasher = iscc_lib.InstanceHasher()
    for block in blocks:
        hasher.update(block)
    return str(hasher.finalize()["datahash"])[-64:]


def fingerprint(files: Iterable[tuple[str, FileInfo]], salt: str = "") -> str:
    """A digest of files' names, sizes and times. It saves work, and is never evidence for a drop."""
    listing = repr([(name, info.size, info.mtime, info.inode, info.ctime) for name, info in sorted(files)])
    return hashlib.blake2b(ascii(salt + listing).encode(), digest_size=16).hexdigest()
