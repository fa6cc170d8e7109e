"""The histories in a store, as folder or zip."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from zarrtrail.files.addresses import is_sealed
from zarrtrail.files.documents import Json
from zarrtrail.files.names import split
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.provenance import history, zipped
from zarrtrail.provenance.references import lies_in
from zarrtrail.provenance.steps import RecordedStep, entries


def node_steps(store: Hierarchy, node: str) -> list[Json]:
    """The steps of one node as they are stored, the oldest first."""
    beside = zipped.read_histories(store.root) if store.tree.volume.kind and is_sealed(store.root) else {}
    return beside.get(node) or history.steps_in(store.attributes(node), store.tree.locate(node))


def with_ancestors(nodes: Iterable[str]) -> list[str]:
    """The root, and then each node after the groups that it lies in."""
    found = {".": None}
    for node in nodes:
        way = []
        while node not in found:
            way.append(node)
            node = split(node)[0]
        found |= dict.fromkeys(reversed(way))
    return list(found)


def store_steps(store: Hierarchy, nodes: Iterable[str], top: str = ".") -> list[RecordedStep]:
    """The steps on `top`, on these nodes and on the groups between: each run once, in time order."""
    histories = [node_steps(store, node) for node in with_ancestors(nodes) if lies_in(node, top)]
    # Of a step that lists no effects, only its entries on the nodes say what it made.
    made: dict[str, list[Json]] = defaultdict(list)
    for step in (step for steps in histories[1:] for step in steps if history.EFFECTS not in step):
        made[history.execution(step)] += filter(None, [history.written_node(step)])

    def with_nodes(step: Json) -> Json:
        more = made.get(history.execution(step)) if made and history.written_node(step) else None
        return (
            step | {"outputs": [*step["outputs"], *more]} if more and more[0] != step["outputs"][0] else step
        )

    return [RecordedStep(with_nodes(step)) for step in history.merged(with_scopes_joined(histories))]


def _joined(first: Json, other: Json) -> Json:
    """One entry for two scopes of a job."""
    joined = first | {history.SCOPE: [*history.scopes_of(first), *history.scopes_of(other)]}
    for key in ("inputs", "outputs"):
        known = entries(first.get(key))
        joined[key] = [*known, *(entry for entry in entries(other.get(key)) if entry not in known)]
    ours, theirs = RecordedStep(first).effects, RecordedStep(other).effects
    return joined | ({history.EFFECTS: ours.plus(theirs).to_dict()} if ours and theirs else {})


def with_scopes_joined(histories: Sequence[Sequence[Json]]) -> list[list[Json]]:
    """The histories, in which a job on several scopes tells of them all. Only a root has such an entry."""
    whole: dict[str, Json] = {}
    keys = {}
    for step in (
        step for steps in histories for step in steps if history.is_own(step) and history.scopes_of(step)
    ):
        key = keys[id(step)] = history.execution(step)
        first = whole.setdefault(key, step)
        if set(history.scopes_of(first)).isdisjoint(history.scopes_of(step)):
            whole[key] = _joined(first, step)
    return [[whole[keys[id(step)]] if id(step) in keys else step for step in steps] for steps in histories]
