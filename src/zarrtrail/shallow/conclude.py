"""Writing a decision into its store: metadata, records and removals, in one transaction."""

from collections.abc import Callable

from zarrtrail.models.outcome import Outcome
from zarrtrail.shallow.apply import Drop
from zarrtrail.store import names
from zarrtrail.store.documents import Json, serialize
from zarrtrail.store.edit import Edits
from zarrtrail.store.journal import Transaction
from zarrtrail.store.tree import Tree
from zarrtrail.store.workers import Workers

Reporter = Callable[[Outcome], Json]


def data_size(tree: Tree) -> int:
    """The store's size without records, which may be an earlier step's."""
    return tree.size() - sum(
        info.size for name, info in tree.folder(".").files.items() if name in names.SIDECARS
    )


def _with_own_size(values: dict[str, Json], others: int) -> tuple[int, dict[str, bytes]]:
    """The store's size, and records whose `bytesAfter` is that size, which counts those records too."""
    heads = {
        name: serialize({k: v for k, v in value.items() if k != "bytesAfter"})[:-2]
        for name, value in values.items()
    }
    total, previous = 0, -1
    while total != previous:
        tail = b',"bytesAfter":%d}\n' % total
        previous, total = total, others + sum(len(head) + len(tail) for head in heads.values())
    return total, {name: head + tail for name, head in heads.items()}


def conclude(
    tree: Tree,
    edits: Edits,
    outcome: Outcome,
    workers: Workers,
    *,
    drop: Drop | None = None,
    reporter: Reporter | None = None,
    dry_run: bool = False,
) -> Outcome:
    """Records come first and arrays go last, so no reader ever sees an array without its chunks."""
    if edits.documents and not drop:
        edits.consolidate()
    documents = edits.files()
    values = {names.OUTCOME: outcome.to_dict()} | (
        {names.BIOMERO_REPORT: reporter(outcome)} if reporter else {}
    )
    if drop:
        replaced = sum(len(tree.read(path)) for path in documents if tree.has_file(path))
        written = sum(map(len, (drop.records | documents).values()))
        size, reports = _with_own_size(values, outcome.bytes_before - drop.bytes_freed - replaced + written)
        outcome, records = outcome.model_copy(update={"bytes_after": size}), drop.records | reports
    else:
        records = {name: serialize(value) for name, value in values.items()}
    if dry_run:
        return outcome
    files = records | documents
    change = Transaction(tree, workers)
    for name in names.SIDECARS:
        if tree.has_file(name) and name not in files:
            change.remove(name)
    for path, data in files.items():
        change.write(path, data)
    change.commit(drop.stage(change, workers) if drop else None)
    return outcome
