"""What one job has read of some arrays, for a later job of the same run."""

from typing import Literal

from zarrtrail.models.base import Count, Model


class Hashed(Model):
    """An array's digest and size. A large one also has the hash of each chunk."""

    digest: str
    size: Count
    chunks: dict[str, str]


class Decoded(Model):
    """The Instance-Code of the values of the array with this digest, walked in this order."""

    digest: str
    walk: tuple[int, ...]
    code: str


class Evidence(Model):
    """`arrays` is keyed by the fingerprint of each array's files, so it says nothing of changed ones."""

    schema_version: Literal[1] = 1
    arrays: dict[str, Hashed]
    values: tuple[Decoded, ...]
