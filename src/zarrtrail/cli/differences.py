"""What `diff` found, as text."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zarrtrail.models.difference import Difference, NodePair, Parting
    from zarrtrail.models.identity import PixelIdentity

_HISTORIES = 5


def extent(identity: "PixelIdentity") -> str:
    return " ".join(f"{axis}={size}" for axis, size in zip(identity.axes, identity.shape, strict=True))


def _value(identity: "PixelIdentity", key: str) -> str:
    value = extent(identity) if key == "shape" else identity.to_dict()[key]
    return value if isinstance(value, str) else json.dumps(value)


def _paths(a: str, b: str) -> str:
    return a if a == b else f"{a} in A, {b} in B"


def _pair_lines(pair: "NodePair") -> Iterator[str]:
    if pair.a and pair.b:
        yield f"differs    {pair.a.role} {_paths(pair.a.node_path, pair.b.node_path)}"
        for key in pair.keys:
            values = f"{_value(pair.a, key)} in A, {_value(pair.b, key)} in B"
            yield f"           {key}: {'the pixel values differ' if key == 'instanceCode' else values}"
    elif only := pair.a or pair.b:
        yield f"only in {'A' if pair.a else 'B'}  {only.role} {only.node_path}"


def _parting_lines(parting: "Parting") -> Iterator[str]:
    from zarrtrail.cli.timeline import title  # it loads the models, which --help does without

    nodes = "" if parting.a == parting.b == "." else f" of {_paths(parting.a, parting.b)}"
    where = f"after step {parting.shared}" if parting.shared else "at the start"
    yield f"The histories{nodes} part {where}:"
    for side, steps in (("A", parting.only_a), ("B", parting.only_b)):
        for number, step in enumerate(steps, parting.shared + 1):
            yield f"  {side}  {number}. {title(step)}"
    if parting.only_a and parting.only_b:
        ours = parting.only_a[0]
        theirs = parting.only_b[0]
        if title(ours) == title(theirs):
            keys = ", ".join(key for key in ours | theirs if ours.get(key) != theirs.get(key))
            yield f"  Step {parting.shared + 1} differs in: {keys}"


def _verdict(difference: "Difference") -> str:
    if difference.same:
        roles = Counter(pair.a.role for pair in difference.nodes if pair.a)
        return f"The pixels are the same in {roles['image']} image(s) and {roles['label']} label(s)."
    counts = Counter(pair.status for pair in difference.nodes)
    words = {"same": "the same", "different": "different", "only-a": "only in A", "only-b": "only in B"}
    return f"The pixels differ: {', '.join(f'{n} {words[status]}' for status, n in counts.items())}."


def difference_lines(difference: "Difference") -> Iterator[str]:
    yield f"A  {difference.a}"
    yield f"B  {difference.b}"
    for pair in difference.nodes:
        if pair.status != "same":
            yield from _pair_lines(pair)
    for parting in difference.histories[:_HISTORIES]:
        yield from _parting_lines(parting)
    more = len(difference.histories) - _HISTORIES
    if more > 0:
        yield f"The histories of {more:,} more node(s) part; --json lists them."
    if "coordinateTransformations" not in difference.compared:
        yield "Pixel size and position are not compared with a microscope file."
    yield _verdict(difference)
