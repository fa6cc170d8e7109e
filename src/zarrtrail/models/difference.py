"""What `diff` found."""

from typing import Any, Literal

from zarrtrail.models.base import Count, Model
from zarrtrail.models.identity import PixelIdentity

Kind = Literal["input", "parameter", "config", "code", "software", "environment", "command", "step"]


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


class Cause(Model):
    """Something in which the steps behind two results differ. A value is None where that side has none."""

    kind: Kind
    name: str
    a: str | None
    b: str | None
    steps: tuple[str, ...]


class ResultPair(Model):
    """A store or plain file that has this path in one or both of two folders."""

    path: str
    status: Literal["same", "different", "only-a", "only-b"]
    parts: tuple[str, ...] = ()  # the images, labels and tables in which two stores differ


class Difference(Model):
    """How two stores, or two folders of results, differ.

    For stores, `same` is about pixels alone, and rests on the equality keys in `compared`. For folders, it
    also covers tables and plain files, and `results` takes the place of `nodes` and `histories`.
    """

    schema_version: Literal[1] = 1
    a: str
    b: str
    same: bool
    compared: tuple[str, ...]
    nodes: tuple[NodePair, ...]
    histories: tuple[Parting, ...]
    causes: tuple[Cause, ...] = ()  # the earliest first
    results: tuple[ResultPair, ...] = ()
