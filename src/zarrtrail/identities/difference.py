"""Pairing the nodes of two stores or microscope files, for `diff`."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from zarrtrail.models.difference import NodePair
from zarrtrail.models.identity import PixelIdentity
from zarrtrail.ngff.axes import Axes

# A microscope file spells axes and transformations in a way of its own, and has no roles.
ACROSS_FORMATS = ("instanceCode", "shape", "dtype")


class Item(NamedTuple):
    """An image, label or scene on one side."""

    identity: PixelIdentity
    axes: Axes
    image: str | None = None  # the image that a label belongs to

    @property
    def across_formats(self) -> tuple[Hashable, ...]:
        """The values of `ACROSS_FORMATS`. Neither the order of axes nor those of length 1 count."""
        letters = {dimension: letter for letter, dimension in self.axes.position.items()}
        sizes = enumerate(self.identity.shape)
        extent = frozenset((letters.get(d, f"custom {self.axes.names[d]}"), n) for d, n in sizes if n > 1)
        return self.identity.instance_code, extent, self.identity.dtype


def _pair(a: Item | None, b: Item | None, keys: Sequence[str] = ()) -> NodePair:
    return NodePair(
        status="only-b" if a is None else "only-a" if b is None else "different" if keys else "same",
        keys=tuple(keys),
        a=a.identity if a else None,
        b=b.identity if b else None,
    )


def _by_path(items: Sequence[Item], top: str) -> dict[str, Item]:
    return {f"{item.identity.node_path}/".removeprefix(f"{top}/"): item for item in items}


def pair_by_path(a: Sequence[Item], b: Sequence[Item]) -> list[NodePair]:
    """Pair the nodes of two stores. Two lone images, with what lies in them, pair wherever they lie."""
    paths = [[Path(item.identity.node_path) for item in side] for side in (a, b)]
    lone = all(path.is_relative_to(side[0]) for side in paths for path in side)
    ours, theirs = (_by_path(side, side[0].identity.node_path if lone else ".") for side in (a, b))
    pairs = ((ours.get(path), theirs.get(path)) for path in ours | theirs)
    return [_pair(x, y, x.identity.differences(y.identity) if x and y else ()) for x, y in pairs]


def pair_by_content(a: Sequence[Item], b: Sequence[Item]) -> list[NodePair]:
    """Pair images with a microscope file's scenes: equal ones first, then the rest in order."""
    ours, theirs = ([item for item in side if item.image is None] for side in (a, b))
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for index, item in enumerate(theirs):
        waiting[item.across_formats].append(index)
    equal = {}
    for index, item in enumerate(ours):
        if waiting[item.across_formats]:
            equal[index] = waiting[item.across_formats].popleft()
    taken = set(equal.values())
    rest = zip_longest(
        (item for index, item in enumerate(ours) if index not in equal),
        (item for index, item in enumerate(theirs) if index not in taken),
    )
    return [
        *(_pair(ours[i], theirs[j]) for i, j in equal.items()),
        *(_pair(x, y, _keys_across_formats(x, y) if x and y else ()) for x, y in rest),
        *(_pair(label, None) for label in a if label.image is not None),
        *(_pair(None, label) for label in b if label.image is not None),
    ]


def _keys_across_formats(a: Item, b: Item) -> list[str]:
    values = zip(ACROSS_FORMATS, a.across_formats, b.across_formats, strict=True)
    return [key for key, ours, theirs in values if ours != theirs]
