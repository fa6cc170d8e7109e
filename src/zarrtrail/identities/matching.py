"""The decision: from identities alone, which images and labels a step left unchanged."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from zarrtrail.models.outcome import NodeStatus
from zarrtrail.models.snapshot import NodeSnapshot, StoreSnapshot

_PLAIN_WORDS = {
    "instanceCode": "pixel values",
    "role": "role",
    "shape": "size",
    "dtype": "data type",
    "axes": "axes",
    "coordinateTransformations": "pixel size or position",
}


class Candidate(NamedTuple):
    """A node of an input."""

    store: StoreSnapshot
    node: NodeSnapshot


@dataclass(frozen=True)
class Finding:
    """One node of a result. `counterpart` is the input that it equals, or that it was changed from."""

    node: NodeSnapshot
    status: NodeStatus
    counterpart: Candidate | None = None
    rivals: tuple[Candidate, ...] = ()  # equally good matches with other sources
    keeps_values: bool = False  # it has changed, with no counterpart, and its chunks are untouched

    @property
    def is_equal(self) -> bool:
        return self.status in ("unchanged", "inherited")


@dataclass(frozen=True)
class Comparison:
    """How each node of a result compares with the inputs."""

    findings: list[Finding]
    objection: str | None  # why the store must stay full
    attention: bool = False

    @cached_property
    def inputs(self) -> list[StoreSnapshot]:
        found = (finding.counterpart.store for finding in self.findings if finding.counterpart)
        return list({id(store): store for store in found}.values())


def _label_name(label: NodeSnapshot) -> str:
    return label.path if label.image in (None, ".") else label.path[len(label.image or "") + 1 :]


class Candidates:
    """The nodes of a step's inputs, indexed so that a large snapshot costs each result little."""

    def __init__(self, stores: Sequence[StoreSnapshot]) -> None:
        self.stores = stores
        self._images: dict[Hashable, list[Candidate]] = defaultdict(list)
        self._labels: dict[Hashable, Candidate] = {}
        for store in stores:
            for node in store.nodes:
                found = Candidate(store, node)
                if node.identity.role == "label":
                    self._labels[id(store), node.image, _label_name(node)] = found
                    continue
                for key in (node.identity.key(), None):
                    for name, path in (
                        (store.name, node.path),
                        (None, node.path),
                        (store.name, None),
                        (None, None),
                    ):
                        self._images[key, name, path].append(found)

    def _best(self, key: Hashable, name: str, path: str) -> list[Candidate]:
        tiers = [(name, path), (None, path), (name, None), (None, None)][: 4 if key else 2]
        return next((self._images[key, *tier] for tier in tiers if (key, *tier) in self._images), [])

    def equal_to(self, image: NodeSnapshot, store_name: str) -> list[Candidate]:
        """Equal input images; if some have the same store name or node path, only those."""
        return self._best(image.identity.key(), store_name, image.path)

    def in_place_of(self, image: NodeSnapshot, store_name: str) -> list[Candidate]:
        """The input image at the same path, if it is clear which one that is."""
        found = self._best(None, store_name, image.path)
        return found if len(found) == 1 else []

    def namesakes(self, label: NodeSnapshot, images: list[Candidate]) -> list[Candidate]:
        """The labels of that name in the given images; for one beside the images, those at its path."""
        owners = [(c.store, c.node.path) for c in images] if label.image else [(s, None) for s in self.stores]
        found = (self._labels.get((id(store), image, _label_name(label))) for store, image in owners)
        return [candidate for candidate in found if candidate]


def _judge_image(
    image: NodeSnapshot, name: str, candidates: Candidates, origin: Callable[[Candidate], Hashable]
) -> tuple[Finding, list[Candidate]]:
    equal = candidates.equal_to(image, name)
    if equal:
        rivals = tuple(other for other in equal[1:] if origin(other) != origin(equal[0]))
        return Finding(image, "unchanged", equal[0], rivals), equal
    earlier = candidates.in_place_of(image, name)
    return Finding(image, "changed", earlier[0]) if earlier else Finding(image, "new"), earlier


def _judge_label(label: NodeSnapshot, images: list[Candidate], candidates: Candidates) -> Finding:
    namesakes = candidates.namesakes(label, images)
    for found in namesakes:
        if found.node.identity.matches(label.identity):
            return Finding(label, "inherited", found)
    return Finding(label, "changed", namesakes[0]) if namesakes else Finding(label, "new")


def node_in_words(node: NodeSnapshot) -> str:
    return "the image" if node.path == "." else f"image {node.path}"


def _changes(unmatched: list[Finding], total: int) -> str:
    first = unmatched[0]
    if first.counterpart:
        keys = first.node.identity.differences(first.counterpart.node.identity)
        what = " and ".join(_PLAIN_WORDS[key] for key in keys)
        reason = (
            f"{node_in_words(first.node)} differs from the input {first.counterpart.store.name} in {what}"
        )
    else:
        reason = f"{node_in_words(first.node)} equals no input image"
    return reason + (f"; {len(unmatched)} of {total} images are changed or new" if total > 1 else "")


def compare(
    nodes: Sequence[NodeSnapshot],
    store_name: str,
    candidates: Candidates,
    origin: Callable[[Candidate], Hashable] = lambda candidate: None,
) -> Comparison:
    """Judge each node. `origin` says where an input's pixels really are."""
    findings = []
    related: dict[str | None, list[Candidate]] = {}
    for node in nodes:
        if node.identity.role == "image":
            finding, related[node.path] = _judge_image(node, store_name, candidates, origin)
            findings.append(finding)
        else:
            findings.append(_judge_label(node, related.get(node.image, []), candidates))
    images = [finding for finding in findings if finding.node.identity.role == "image"]
    if not images:
        return Comparison(findings, "it holds labels but no image")
    unmatched = [finding for finding in images if finding.status != "unchanged"]
    if unmatched:
        unread = next((store for store in candidates.stores if store.problem), None)
        if unread and not unmatched[0].counterpart:
            return Comparison(findings, f"its input has no identity: {unread.problem}", attention=True)
        return Comparison(findings, _changes(unmatched, len(images)))
    for finding in images:
        if finding.rivals and finding.counterpart:
            both = " and ".join(
                f"{c.store.path} ({c.node.path})" for c in (finding.counterpart, finding.rivals[0])
            )
            advice = "give the step only one of them, or name the result like its input"
            return Comparison(
                findings, f"{node_in_words(finding.node)} is ambiguous: it equals {both}; {advice}", True
            )
    return Comparison(findings, None)


def compare_in_place(nodes: Sequence[NodeSnapshot], before: StoreSnapshot) -> list[Finding]:
    """Judge each node of a store against the node that lay at its path."""
    earlier = {node.path: Candidate(before, node) for node in before.nodes}
    findings = []
    for node in nodes:
        was = earlier.get(node.path)
        if was and was.node.identity.matches(node.identity):
            findings.append(Finding(node, "unchanged" if node.identity.role == "image" else "inherited", was))
        else:
            findings.append(Finding(node, "changed" if was else "new", was))
    return findings
