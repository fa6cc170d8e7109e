"""The images and labels of one store, each with the steps in its own history that made or changed it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.multiscales import Node
from zarrtrail.provenance.reading import node_steps
from zarrtrail.provenance.steps import RecordedStep

# An image's state on the map of wells, by what happened to it, and from the one that matters most.
_STATES = {
    "changed-values": "changed",
    "changed": "changed",
    "changed-geometry": "geometry",
    "earlier": "earlier",
    "new": "new",
    "labelled": "labelled",
    "converted": "converted",
    "unchanged": "unchanged",
}


@dataclass(eq=False)
class ShownNode:
    """An image or a label."""

    node: Node
    steps: list[tuple[RecordedStep, str]]  # each with its effect on an image, if that is recorded
    labels: list["ShownNode"] = field(default_factory=list)
    state: str = ""  # for a label: new, changed or inherited, if that is known

    @property
    def changes(self) -> int:
        return sum(effect.startswith("changed") for _, effect in self.steps)


class Plate(NamedTuple):
    rows: list[str]
    columns: list[str]


def read_parts(store: Hierarchy, nodes: Sequence[Node], history: Sequence[RecordedStep]) -> list[ShownNode]:
    """Each image and label with its own steps, which are taken from the store's `history`."""
    runs = {step.execution: step for step in history}
    parts = {}
    for node in nodes:
        parts[node.path] = part = ShownNode(node, [])
        for own in map(RecordedStep, node_steps(store, node.path) if runs else ()):
            # An image that is a store's root also has the steps that only added a label.
            did = own.effects and (own.effects.images if node.role == "image" else own.effects.labels)
            effect = next((name for name in did or () if name not in ("unchanged", "removed")), "")
            if own.execution in runs and (effect or (node.role == "label" and not own.effects)):
                part.steps.append((runs[own.execution], effect))
        if node.image is not None:
            parts[node.image].labels.append(part)
    return list(parts.values())


def judge(parts: Sequence[ShownNode], makers: Collection[RecordedStep], statuses: Mapping[str, str]) -> None:
    """Set each part's state: what the store's own steps did to it, or else what `normalize` found."""
    scopes = {scope for step in makers if step.effects for scope in step.scopes or ["."]}
    images = [part for part in parts if part.node.role == "image"]
    for label in (part for part in parts if part.node.role == "label"):
        own = [effect for step, effect in label.steps if step in makers]
        if own:
            is_first = label.steps[0][0] in makers and not own[0].startswith("changed")
            label.state = "new" if is_first else "changed"
        else:
            label.state = statuses.get(label.node.path, "inherited" if label.steps else "")
    usual = min((image.changes for image in images), default=0)
    for image in images:
        way = image.node.path.split("/")
        found = {effect for step, effect in image.steps if step in makers}
        if scopes.isdisjoint([".", *("/".join(way[: end + 1]) for end in range(len(way)))]):
            found.add(statuses.get(image.node.path, ""))
        else:
            found.add("unchanged")
        found |= {"earlier"} if image.changes > usual else set()
        found |= {"labelled" for label in image.labels if label.state in ("new", "changed")}
        image.state = next((state for name, state in _STATES.items() if name in found), "unknown")


def by_interest(parts: Sequence[ShownNode]) -> list[ShownNode]:
    """What can have a thumbnail: changed images first, then one field of each well before the next."""
    turns: dict[str, int] = defaultdict(int)

    def rank(part: ShownNode) -> tuple[bool, int, int]:
        well = part.node.path.rpartition("/")[0]
        turns[well] += 1
        return part.state not in ("changed", "geometry"), -part.changes, turns[well]

    return sorted((part for part in parts if part.node.image is None), key=rank)


def _names(declared: Any, used: list[str]) -> list[str]:
    entries = declared if isinstance(declared, list) else []
    return list(dict.fromkeys([*(str(e.get("name")) for e in entries if isinstance(e, dict)), *used]))


def read_plate(store: Hierarchy, nodes: Sequence[Node]) -> Plate | None:
    """The rows and columns, if every image lies in a well."""
    declared = ngff_in(store.attributes(".")).get("plate")
    paths = [node.path.split("/") for node in nodes]
    if not isinstance(declared, dict) or any(len(path) < 3 for path in paths):
        return None
    rows, columns = ([path[part] for path in paths] for part in (0, 1))
    return Plate(_names(declared.get("rows"), rows), _names(declared.get("columns"), columns))
