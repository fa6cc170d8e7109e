"""Whether the chunk files of a store are still those that its history, or else its outcome, has counted."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zarrtrail.forms.outcomes import chunk_files, own_outcome
from zarrtrail.forms.recorded import missing_nodes
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError
from zarrtrail.models.sizes import format_size
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.multiscales import Node
from zarrtrail.ngff.tree import Tree
from zarrtrail.provenance.reading import node_steps
from zarrtrail.provenance.statements import Statements
from zarrtrail.provenance.steps import RecordedStep
from zarrtrail.provenance.tallies import Tally, size_of, tally_of


class Inspection(NamedTuple):
    problems: list[str]
    checked: bool  # there was something to compare with


def has_inputs_history(store: Hierarchy) -> bool:
    """Whether a store's history came with a copy, as after a step that nobody recorded."""
    outcome = own_outcome(store.root) if store.root.is_dir() else None
    steps = [step for step in map(RecordedStep, node_steps(store, ".")) if not step.is_check]
    return bool(outcome and steps and steps[-1].outputs[:1] and steps[-1].outputs[0] in outcome.inputs)


def inspect_chunks(
    store: Hierarchy, nodes: Sequence[Node], identifier: Identifier | None = None
) -> Inspection:
    """Compare the sizes of the chunk files, from listings alone. With an `identifier`, also read them all."""
    statements = Statements(store, [node.path for node in nodes])
    tallies = {} if has_inputs_history(store) else {node.path: statements.tally(node.path) for node in nodes}
    if not any(tallies.values()):
        return _inspect_count(store)
    problems = list(missing_nodes(store, statements, set(tallies)))
    checked = False
    for node in nodes:
        tally = tallies[node.path]
        statement = statements.last(node.path)
        # A later step on this node that recorded no identity may have changed it.
        if tally and statement and not statements.silent_since(statement, node.path):
            problems += _differences(store, node, tally, statement.step.title, identifier)
            checked = True
    return Inspection(problems, checked)


def _differences(
    store: Hierarchy, node: Node, recorded: Tally, step: str, identifier: Identifier | None
) -> Iterator[str]:
    where = store.root / node.path
    try:
        size = size_of(store, node)
        if size < recorded.size:
            yield (
                f"{where} has {format_size(recorded.size - size)} less in its chunk files than the step "
                f"{step} left there. A lost chunk reads as background"
            )
        elif size > recorded.size or (identifier and tally_of(store, node, identifier) != recorded):
            yield f"{where} has other chunk files than the step {step} left there"
    except DataError as error:
        yield str(error)


def _counted_files(tree: Tree) -> int | None:
    outcome = own_outcome(tree.root) if tree.root.is_dir() else None
    return outcome.chunk_files if outcome else None


def _inspect_count(store: Hierarchy) -> Inspection:
    counted = _counted_files(store.tree)
    lost = _lost_of(counted, store.tree)
    return Inspection([lost] if lost else [], checked=bool(counted))


def lost_files(tree: Tree) -> str | None:
    """The problem of a store that has fewer chunk files than its outcome has counted."""
    return _lost_of(_counted_files(tree), tree)


def _lost_of(counted: int | None, tree: Tree) -> str | None:
    gone = counted - chunk_files(tree) if counted else 0
    if gone > 0:
        return f"{tree.root} has lost {gone:,} of its {counted:,} chunk files, which read as background"
    return None
