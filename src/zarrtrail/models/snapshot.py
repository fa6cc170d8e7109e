"""What a step's inputs held before it ran."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal
from uuid import UUID

from zarrtrail.models.base import Count, FilePath, InnerPath, Model
from zarrtrail.models.identity import PixelIdentity

Profile = Literal["ngff-0.4-zarr-v2", "ngff-0.5-zarr-v3"]
StoreKind = Literal["image", "plate", "other"]


class Place(Model):
    """A node in a store. `store` is absolute, or relative to the BIOMERO storage root `root`."""

    store: FilePath
    path: InnerPath
    root: str | None = None

    @property
    def named(self) -> str:
        """The store, as messages name it."""
        return f"{self.root}:{self.store}" if self.root else self.store


class NodeSnapshot(Model):
    """An identity, with what lets a plain copy be recognised without decoding it."""

    identity: PixelIdentity
    image: InnerPath | None = None  # the image that a label belongs to
    walk: tuple[int, ...] | None = None
    digest: str | None = None
    size: Count | None = None
    fingerprint: str | None = None
    origin: Place | None = None  # set where the pixels belong to another store

    @property
    def path(self) -> str:
        return self.identity.node_path

    @property
    def content_key(self) -> str:
        """A short name for the bytes of its level 0. It serves for counting, and is never proof."""
        return (self.digest or "")[:16]


class StoreSnapshot(Model):
    """One input. `problem` says why it has no nodes."""

    path: FilePath
    name: str
    kind: StoreKind = "other"
    profile: Profile | None = None
    nodes: tuple[NodeSnapshot, ...] = ()
    sources: tuple[FilePath, ...] = ()  # the stores that a shallow input depends on
    problem: str | None = None

    @property
    def images(self) -> list[NodeSnapshot]:
        return [node for node in self.nodes if node.identity.role == "image"]


class Snapshot(Model):
    """The file that `snapshot` writes. `relative` maps each store to its path from that file's folder."""

    schema_version: Literal[1] = 1
    format: Literal["zarrtrail-snapshot"] = "zarrtrail-snapshot"
    workflow_id: UUID
    stores: tuple[StoreSnapshot, ...]
    relative: dict[str, FilePath]


Roots = Mapping[str, Path]  # BIOMERO's storage roots, by name
