"""What a shallow store needs for an exact restore."""

import json
from functools import cached_property
from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import AfterValidator, model_validator

from zarrtrail.models.base import Count, FilePath, InnerPath, Model, require
from zarrtrail.models.outcome import NodeStatus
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


class PlannedNode(NodeSnapshot):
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


class ShallowSidecar(Model):
    """A plan that was carried out, with the metadata that left the store, as JSON text."""

    schema_version: Literal[1] = 1
    plan: Plan
    contract: Literal[1, 2] | None
    hidden: dict[InnerPath, JsonText]  # image -> the attributes taken off it
    documents: dict[InnerPath, str]  # path -> a metadata file of an omitted array or label
    strays: tuple[InnerPath, ...]  # other files from the folders of omitted arrays
    consolidated: dict[InnerPath, JsonText]  # consolidated copy -> entries that the real files don't give

    @model_validator(mode="after")
    def _has_each_images_metadata(self) -> Self:
        images = {node.path for node in self.plan.nodes if node.identity.role == "image" and node.arrays}
        require(images and images == self.hidden.keys(), "the hidden attributes are not those of the images")
        return self
