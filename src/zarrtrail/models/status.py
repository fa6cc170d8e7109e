"""What the commands that look after a folder of results give."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from zarrtrail.models.base import Count, Model
from zarrtrail.models.identity import Role
from zarrtrail.models.outcome import Mode, Problem, Summary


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


class Relinked(Model):
    """The sources that `relink` found for one store, and why arrays of it still have none."""

    path: str
    sources: tuple[str, ...]
    problems: tuple[str, ...]


class Relinking(Model):
    """What `relink` did. `ok` says that every store has its sources now."""

    schema_version: Literal[1] = 1
    ok: bool
    stores: tuple[Relinked, ...]


class Protection(Model):
    """What `protect` did. `ok` says that no store rests on files that something else may change."""

    schema_version: Literal[1] = 1
    ok: bool
    protected: tuple[str, ...]
    problems: tuple[Problem, ...]


class EqualNodes(Model):
    """An image or label, its copies in other stores, and the bytes that those take."""

    role: Role
    source: str
    copies: tuple[str, ...]
    size: Count


class Deduplication(Model):
    """What `dedupe` found. `groups` are those of `mode`, and `summary` says what was applied."""

    schema_version: Literal[1] = 1
    mode: Mode
    stores: Count
    groups: tuple[EqualNodes, ...]
    could_save: dict[Mode, Count]
    problems: tuple[Problem, ...]
    summary: Summary | None
