"""What `status` and `gc` found."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from zarrtrail.models.base import Model


class StoreStatus(Model):
    """`sources` must stay in place. `origins` are the stores that the pixels first belonged to."""

    path: str
    shallow: bool
    sources: tuple[str, ...] = ()
    origins: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    problem: str | None = None


class Status(Model):
    schema_version: Literal[1] = 1
    stores: tuple[StoreStatus, ...]


@dataclass(frozen=True)
class Garbage:
    """Unreferenced pins, and the space that deleting them frees."""

    pins: tuple[Path, ...]
    size: int
    deleted: bool
