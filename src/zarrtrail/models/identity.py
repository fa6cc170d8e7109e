"""The identity of one image or label."""

from collections.abc import Hashable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from zarrtrail.models.base import InnerPath, Model, Text, require

Role = Literal["image", "label"]
Iscc = Annotated[str, Field(pattern=r"^ISCC:")]

EQUALITY_KEYS = ("instanceCode", "role", "shape", "dtype", "axes", "coordinateTransformations")


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(_hashable(item) for item in value)
    scalar: Hashable = value
    return scalar


class PixelIdentity(Model):
    """The ISCC codes of a node's level 0, and the geometry that gives them meaning."""

    schema_version: Literal[1] = 1
    method: Literal["iscc-bio/imagewalk"] = "iscc-bio/imagewalk"
    iscc: Iscc
    data_code: Iscc
    instance_code: Iscc
    tool_version: Text
    imagewalk_revision: Text
    node_path: InnerPath
    role: Role
    shape: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
    dtype: Text
    axes: tuple[str, ...]
    coordinate_transformations: tuple[dict[str, Any], ...] = ()

    @model_validator(mode="after")
    def _one_axis_for_each_dimension(self) -> Self:
        require(len(self.axes) == len(self.shape), "axes and shape differ in length")
        return self

    def key(self) -> tuple[Hashable, ...]:
        """The values of the six equality keys."""
        transformations = _hashable(self.coordinate_transformations)
        return self.instance_code, self.role, self.shape, self.dtype, self.axes, transformations

    def differences(self, other: "PixelIdentity") -> list[str]:
        """The equality keys in which the two differ."""
        pairs = zip(EQUALITY_KEYS, self.key(), other.key(), strict=True)
        return [name for name, ours, theirs in pairs if ours != theirs]

    def matches(self, other: "PixelIdentity") -> bool:
        """Whether the two hold the same pixels, by the six equality keys."""
        return self.key() == other.key()
