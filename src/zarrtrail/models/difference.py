"""What `diff` found."""

from typing import Any, Literal

from zarrtrail.models.base import Count, Model
from zarrtrail.models.identity import PixelIdentity


class NodePair(Model):
    """An image or label on each side. `keys` are the equality keys in which they differ."""

    status: Literal["same", "different", "only-a", "only-b"]
    keys: tuple[str, ...] = ()
    a: PixelIdentity | None
    b: PixelIdentity | None


class Parting(Model):
    """Where the histories of the nodes `a` and `b` part: after `shared` steps, each has its own."""

    a: str
    b: str
    shared: Count
    only_a: tuple[dict[str, Any], ...]
    only_b: tuple[dict[str, Any], ...]


class Difference(Model):
    """How two stores differ. `same` is about pixels alone, and rests on the equality keys in `compared`."""

    schema_version: Literal[1] = 1
    a: str
    b: str
    same: bool
    compared: tuple[str, ...]
    nodes: tuple[NodePair, ...]
    histories: tuple[Parting, ...]
