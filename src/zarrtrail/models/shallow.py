"""What a shallow store needs for an exact restore."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self
from uuid import UUID

from pydantic import AfterValidator, model_validator

from zarrtrail.models.base import Count, FilePath, InnerPath, Model, require
from zarrtrail.models.outcome import Contract, NodeStatus
from zarrtrail.models.snapshot import NodeSnapshot, Place, StoreSnapshot


def _json_object(text: str) -> str:
    require(isinstance(json.loads(text), dict), "expected a JSON object")
    return text


JsonText = Annotated[str, AfterValidator(_json_object)]


class Values(Model):
    """The Instance-Code of an array's values, walked with its axes in this order."""

    code: str
    walk: tuple[int, ...]


class DroppedArray(Model):
    """An array whose data its source holds: as the same bytes, or else as the same `values`."""

    path: InnerPath
    digest: str
    size: Count
    source: Place
    source_digest: str | None  # None where the source was taken on trust; `source` is then its node
    source_size: Count | None
    values: Values | None = None
    stable: bool = False  # the user has declared that the source is never changed or deleted

    @property
    def is_pinned(self) -> bool:
        return self.source.path == self.source_digest


class PlannedNode(NodeSnapshot):
    """An image or label of a result, with those of its arrays that may be dropped."""

    status: NodeStatus
    arrays: tuple[DroppedArray, ...] = ()

    @model_validator(mode="after")
    def _owns_its_arrays(self) -> Self:
        inside = self.path == "." or all(array.path.startswith(f"{self.path}/") for array in self.arrays)
        require(inside, "an array lies outside its node")
        return self


class Plan(Model):
    """The arrays of `store` that may go. `relative` maps each source to its path from the store."""

    schema_version: Literal[1] = 1
    store: FilePath
    workflow_id: UUID
    inputs: tuple[StoreSnapshot, ...]
    nodes: tuple[PlannedNode, ...]
    relative: dict[str, FilePath]

    @cached_property
    def by_path(self) -> dict[str, PlannedNode]:
        return {node.path: node for node in self.nodes}

    @cached_property
    def arrays(self) -> dict[str, DroppedArray]:
        return {array.path: array for node in self.nodes for array in node.arrays}

    @cached_property
    def by_array(self) -> dict[str, PlannedNode]:
        return {array.path: node for node in self.nodes for array in node.arrays}

    @property
    def dropped_images(self) -> set[str]:
        return {node.path for node in self.nodes if node.identity.role == "image" and node.arrays}

    def with_arrays(self, arrays: Mapping[str, DroppedArray], relative: Mapping[str, str]) -> "Plan":
        """The plan with other sources for some of its arrays."""
        updates = ({"arrays": tuple(arrays.get(a.path, a) for a in node.arrays)} for node in self.nodes)
        nodes = tuple(node.model_copy(update=new) for node, new in zip(self.nodes, updates, strict=True))
        kept = {"store": self.store, "workflow_id": self.workflow_id, "inputs": self.inputs}
        return Plan.model_validate(kept | {"nodes": nodes, "relative": {**self.relative, **relative}})


class Sharing(Model):
    """How a full store shares its files with the pool, beyond linking to the pins that equal its arrays."""

    offers: tuple[str, ...] = ()  # the digests of the arrays that it gives
    near: dict[str, str] = {}  # noqa: RUF012 (a changed array -> the digest of the one that it was made from)


class HeldPlan(Model):
    """What is to become of a store that is in use, when it comes to rest."""

    schema_version: Literal[3] = 3
    drops: Plan | None = None
    sharing: Sharing = Sharing()

    @property
    def wanted(self) -> set[str]:
        """The digests of the inputs' arrays that the store could link to or rest on, if the pool had them."""
        dropped = self.drops.arrays.values() if self.drops else ()
        on_pins = (array.source_digest for array in dropped if array.source_digest and not array.stable)
        return {*on_pins, *self.sharing.offers, *self.sharing.near.values()}


class ShallowSidecar(Model):
    """A plan that was carried out, with the metadata that left the store, as JSON text."""

    WRONGLY_HIDDEN: ClassVar[str] = "the hidden attributes are not those of the images"

    schema_version: Literal[1, 2, 3] = 3
    plan: Plan
    contract: Contract | None
    hidden: dict[InnerPath, JsonText]  # group -> the attributes taken off it
    documents: dict[InnerPath, str]  # path -> a metadata file of a dropped array or label
    unreadable: tuple[InnerPath, ...] = ()  # those of them that were no valid JSON when they left
    strays: tuple[InnerPath, ...]  # other files from the folders of dropped arrays
    consolidated: dict[InnerPath, JsonText]  # consolidated copy -> entries that the real files don't give

    @model_validator(mode="after")
    def _has_each_images_metadata(self) -> Self:
        images = {node.image or node.path for node in self.plan.nodes if node.arrays}
        require(self.hidden and images <= self.hidden.keys(), self.WRONGLY_HIDDEN)
        return self

    def to_dict(self) -> dict[str, Any]:
        """The wire form, without an empty `unreadable`."""
        return self.model_dump(mode="json", exclude=set() if self.unreadable else {"unreadable"})


class PoolNote(Model):
    """A store that depends on a pool. `relative` leads to it from each of its pools."""

    schema_version: Literal[1, 2] = 2
    store: FilePath
    relative: tuple[FilePath, ...] = ()
    pins: tuple[str, ...] = ()
    token: str = ""  # the same in the store's note and the pool's


class LinkedMarker(Model):
    """The sidecar of a linked store, whose chunks may be read-only and shared."""

    schema_version: Literal[1, 2] = 2
    arrays: dict[InnerPath, str] = {}  # noqa: RUF012 (the digest of each array when it was linked)


class ChunkDigests(Model):
    """For each large source array, by its digest, the BLAKE3 of each chunk."""

    schema_version: Literal[1] = 1
    arrays: dict[str, dict[str, str]]
