"""What `diff` found, as text."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zarrtrail.models.difference import Cause, Difference, NodePair, Parting
    from zarrtrail.models.identity import PixelIdentity

_HISTORIES = 5
_CAUSES = 30
_NAMED = 3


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


def _verdict(difference: "Difference") -> str:
    if difference.same:
        roles = Counter(pair.a.role for pair in difference.nodes if pair.a)
        return f"The pixels are the same in {roles['image']} image(s) and {roles['label']} label(s)."
    counts = Counter(pair.status for pair in difference.nodes)
    words = {"same": "the same", "different": "different", "only-a": "only in A", "only-b": "only in B"}
    return f"The pixels differ: {', '.join(f'{n} {words[status]}' for status, n in counts.items())}."


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else ""
    return ", ".join(names[:_NAMED]) + more


def _cause_line(cause: "Cause") -> str:
    if cause.kind == "step":
        return f"the step {cause.name} ran only in {'A' if cause.a else 'B'}"
    a, b = (re.sub(r"(sha256:\w{12}|ISCC:\w{16})\w+", r"\1", value or "none") for value in (cause.a, cause.b))
    subject = cause.name if cause.kind in ("parameter", "command") else f"{cause.kind} {cause.name}"
    return f"{subject}: {a} → {b}  (in {_some(cause.steps)})"


def _causes_lines(causes: Sequence["Cause"]) -> Iterator[str]:
    if causes:
        yield "Causes that differ, the earliest first:"
    yield from (f"  {_cause_line(cause)}" for cause in causes[:_CAUSES])
    if causes[_CAUSES:]:
        yield f"  and {len(causes) - _CAUSES:,} more; --json lists them."


def _results_lines(difference: "Difference") -> Iterator[str]:
    headings = {
        "different": "Results that differ:",
        "only-a": "Only in A:",
        "only-b": "Only in B:",
        "same": "Results that came out the same:",
    }
    if not difference.causes and not difference.same:
        yield "No recorded cause differs."
    for status, heading in headings.items():
        pairs = [pair for pair in difference.results if pair.status == status]
        yield from [heading] if pairs else []
        for pair in pairs:
            parts = ["the image" if part == "." else part for part in pair.parts]
            yield f"  {pair.path}" + (f"  ({_some(parts)})" if parts else "")
    count = len(difference.results)
    differing = sum(pair.status != "same" for pair in difference.results)
    yield (
        f"{differing:,} of {count:,} result(s) differ."
        if differing
        else f"All {count:,} result(s) are the same."
    )


def difference_lines(difference: "Difference") -> Iterator[str]:
    yield f"A  {difference.a}"
    yield f"B  {difference.b}"
    yield from _causes_lines(difference.causes)
    if difference.results:
        yield from _results_lines(difference)
        return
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
