"""The histories in a store, as folder or zip."""

from collections import defaultdict
from collections.abc import Iterable

from zarrtrail.files.addresses import is_sealed
from zarrtrail.files.documents import Json
from zarrtrail.files.names import split
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.provenance import history, zipped
from zarrtrail.provenance.references import lies_in
from zarrtrail.provenance.steps import RecordedStep


def node_steps(store: Hierarchy, node: str) -> list[Json]:
    """The steps of one node as they are stored, the oldest first."""
    beside = zipped.read_histories(store.root) if is_sealed(store.root) else {}
    return beside.get(node) or history.steps_in(store.attributes(node), store.root / node)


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

    return [RecordedStep(with_nodes(step)) for step in history.merged(histories)]
