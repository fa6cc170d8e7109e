"""What a shallow store needs for an exact restore."""

from functools import cached_property
from typing import Literal
from uuid import UUID

from zarrtrail.records.base import Count, InnerPath, Record
from zarrtrail.records.outcome import NodeStatus
from zarrtrail.records.snapshot import NodeSnapshot, Place, StoreSnapshot


class Values(Record):
    """The Instance-Code of an array's values, walked with its axes in this order."""

    code: str
    walk: tuple[int, ...]


class OmittedArray(Record):
    """An array whose data its source holds: as the same bytes, or else as the same `values`."""

    path: InnerPath
    digest: str
    size: Count
    source: Place
    source_digest: str | None  # None where the source was taken on trust; `source` is then its node
    source_size: Count | None
    values: Values | None = None


class PlannedNode(NodeSnapshot):
    status: NodeStatus
    arrays: tuple[OmittedArray, ...] = ()


class Plan(Record):
    """The arrays of `store` that may go. `relative` maps each source to its path from the store."""

    schema_version: Literal[1] = 1
    store: str
    workflow_id: UUID
    inputs: tuple[StoreSnapshot, ...]
    nodes: tuple[PlannedNode, ...]
    relative: dict[str, str]

    @cached_property
    def by_path(self) -> dict[str, PlannedNode]:
        return {node.path: node for node in self.nodes}

    @cached_property
    def arrays(self) -> dict[str, OmittedArray]:
        return {array.path: array for node in self.nodes for array in node.arrays}


class ShallowRecord(Record):
    """A plan that was carried out, with the metadata that left the store, as JSON text."""

    schema_version: Literal[1] = 1
    plan: Plan
    contract: Literal[1, 2] | None
    hidden: dict[InnerPath, str]  # image -> the attributes taken off it
    documents: dict[InnerPath, str]  # path -> a metadata file of an omitted array or label
    strays: tuple[InnerPath, ...]  # other files from the folders of omitted arrays
    consolidated: dict[InnerPath, str]  # consolidated copy -> entries that the real files don't give
