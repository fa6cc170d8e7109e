"""From a node's axes to the order in which IMAGEWALK visits them."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

_WALK = "zctyx"
_SYNONYMS = {"time": "t", "channel": "c"}


class Axes(NamedTuple):
    """A node's axes, and what each dimension stands for."""

    names: tuple[str, ...]
    walk: tuple[int, ...]  # dimensions, outermost first
    custom: tuple[str, ...]  # those that IMAGEWALK does not define, which go outermost
    position: dict[str, int]  # t, c, z, y or x -> dimension


def read_axes(declared: Any, dimensions: int) -> Axes:
    """Map axes to Z, C, T, Y and X: by name in any case, else by type and position."""
    return _read(json.dumps(declared), dimensions)


@lru_cache(maxsize=64)  # the fields of a plate have the same axes
def _read(text: str, dimensions: int) -> Axes:
    declared = json.loads(text)
    if declared is None and dimensions <= len(_WALK):  # before NGFF 0.3 the order was fixed
        declared = list("tczyx"[-dimensions:])
    if not isinstance(declared, list) or len(declared) != dimensions:
        raise ValueError(f"its axes do not describe the {dimensions} dimensions of its array")
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in declared]
    if not all(isinstance(axis.get("name"), str) for axis in axes):
        raise ValueError("one of its axes has no name")
    position: dict[str, int] = {}

    def free(*types: str | None) -> list[int]:
        return [i for i, axis in enumerate(axes) if i not in position.values() and axis.get("type") in types]

    def assign(letters: str, candidates: list[int]) -> None:
        position.update(
            zip([letter for letter in letters if letter not in position], candidates, strict=False)
        )

    for index, axis in enumerate(axes):
        name = axis["name"].lower()
        if name in tuple(_WALK):
            position.setdefault(name, index)
    for kind, letter in _SYNONYMS.items():
        assign(letter, free(kind) or [i for i in free(None) if axes[i]["name"].lower() == kind])
    assign("xyz", free("space")[::-1])
    assign("xy", free(None)[::-1])
    outer = [index for index in range(dimensions) if index not in position.values()]
    walk = (*outer, *(position[letter] for letter in _WALK if letter in position))
    axis_names = tuple(axis["name"] for axis in axes)
    return Axes(axis_names, walk, tuple(axis_names[index] for index in outer), position)
