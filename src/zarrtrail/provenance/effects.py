"""What a step did to each image and label, in the short form that its history keeps."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from zarrtrail.files.documents import Json
from zarrtrail.files.names import split
from zarrtrail.identities.matching import Finding
from zarrtrail.models.snapshot import NodeSnapshot

_PATHS = 4
_LABEL_NAMES = 8
OTHER_LABELS = "(others)"  # stands for those past the first few


class Effects(NamedTuple):
    """The counts of a step's images and labels, by what it did to them.

    An effect is `unchanged`, `changed-values`, `changed-geometry`, `converted`, `new`, `rewritten` or
    `removed`.
    """

    images: dict[str, int]
    labels: dict[str, dict[str, int]]  # counted by the label's name
    paths: dict[str, list[str]]  # of the first few images, unless they are unchanged

    def to_dict(self) -> Json:
        return {key: value for key, value in self._asdict().items() if value}

    def naming_the_root(self, name: str) -> "Effects":
        """The effects with a name for the label that is a store of its own."""
        labels = {
            effect: {name if label == "." else label: count for label, count in named.items()}
            for effect, named in self.labels.items()
        }
        return self._replace(labels=labels)

    def plus(self, other: "Effects") -> "Effects":
        """The effects of one job in two of its scopes."""
        labels = {
            effect: dict(Counter(self.labels.get(effect)) + Counter(other.labels.get(effect)))
            for effect in self.labels | other.labels
        }
        paths = {
            effect: [*self.paths.get(effect, ()), *other.paths.get(effect, ())][:_PATHS]
            for effect in self.paths | other.paths
        }
        return Effects(dict(Counter(self.images) + Counter(other.images)), labels, paths)


def effect_of(finding: Finding, scenes: Collection[str]) -> str:
    """What a step did to one node. `scenes` are the ISCCs of the microscope files that it read."""
    ours = finding.node.identity
    if finding.status in ("unchanged", "inherited"):
        return "unchanged"
    if finding.status == "new":
        return "converted" if ours.iscc in scenes else "new"
    if not finding.counterpart:
        return "changed-geometry" if finding.keeps_values else "changed-values"
    theirs = finding.counterpart.node.identity
    if ours.matches(theirs):
        return "rewritten"
    same_values = (ours.instance_code, ours.dtype) == (theirs.instance_code, theirs.dtype)
    return "changed-geometry" if same_values else "changed-values"


def removed_nodes(findings: Sequence[Finding]) -> Iterator[NodeSnapshot]:
    """What a result lacks of the input whose layout it has. Taking a field out of a plate removes nothing."""
    pairs = [(f, f.counterpart) for f in findings if f.counterpart]
    layouts = {id(was.store): was.store for f, was in pairs if was.node.path == f.node.path}
    present = {f.node.path for f in findings} | {was.node.path for _, was in pairs}
    unchanged = {f.node.path for f in findings if f.status == "unchanged"}
    for store in layouts.values():
        for node in store.nodes:
            is_missed = node.image is None or node.image in unchanged
            if is_missed and node.path not in present:
                yield node


def count_effects(effects: Iterable[tuple[NodeSnapshot, str]]) -> Effects:
    images: Counter[str] = Counter()
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    paths: dict[str, list[str]] = defaultdict(list)
    for node, effect in effects:
        if node.identity.role == "label":
            name = split(node.path)[1]
            named = labels[effect]
            named[name if name in named or len(named) < _LABEL_NAMES else OTHER_LABELS] += 1
            continue
        images[effect] += 1
        if effect != "unchanged" and images[effect] <= _PATHS:
            paths[effect].append(node.path)
    return Effects(dict(images), {effect: dict(named) for effect, named in labels.items()}, dict(paths))


def _items(value: Any, kind: type) -> dict[str, Any]:
    return {k: v for k, v in value.items() if isinstance(v, kind)} if isinstance(value, dict) else {}


def read_effects(value: Any) -> Effects | None:
    """The effects in a stored step, without whatever is malformed. None if it has none."""
    if not isinstance(value, dict):
        return None
    return Effects(
        _items(value.get("images"), int),
        {effect: _items(named, int) for effect, named in _items(value.get("labels"), dict).items()},
        {effect: list(map(str, paths)) for effect, paths in _items(value.get("paths"), list).items()},
    )
