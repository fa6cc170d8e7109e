"""What `status` and `gc` found."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from zarrtrail.models.base import Model


class StoreStatus(Model):
    """One store's state. `sources` must stay in place, and `origins` first held the pixels."""

    path: str
    shallow: bool
    sources: tuple[str, ...] = ()
    origins: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    problem: str | None = None
    unprotected: tuple[str, ...] = ()
    linked: bool = False


class Status(Model):
    """What `status` found."""

    schema_version: Literal[1] = 1
    stores: tuple[StoreStatus, ...]


@dataclass(frozen=True)
class Garbage:
    """Unneeded pins, and the space that deleting them frees. `doubts` say why others had to stay."""

    pins: tuple[Path, ...]
    size: int
    deleted: bool
    doubts: tuple[str, ...] = ()
