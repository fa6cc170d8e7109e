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
    """The histories of the nodes `a` and `b` have `shared` steps in common, and then go on like this."""

    a: str
    b: str
    shared: Count
    only_a: tuple[dict[str, Any], ...]
    only_b: tuple[dict[str, Any], ...]


class Difference(Model):
    """`same` is about pixels alone. `compared` names the equality keys that it rests on."""

    schema_version: Literal[1] = 1
    a: str
    b: str
    same: bool
    compared: tuple[str, ...]
    nodes: tuple[NodePair, ...]
    histories: tuple[Parting, ...]
