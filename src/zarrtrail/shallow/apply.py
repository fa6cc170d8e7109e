"""Carrying out a plan: the only code that removes a store's pixels."""

import json
from collections.abc import Callable
from pathlib import Path

from zarrtrail.biomero.projection import Projection
from zarrtrail.models.errors import DataError
from zarrtrail.models.shallow import Plan, ShallowSidecar
from zarrtrail.shallow.proof import Doubt, Proven
from zarrtrail.store import names
from zarrtrail.store.array import StoredArray, open_array
from zarrtrail.store.attributes import OWN_MARKER, hide_image
from zarrtrail.store.documents import as_text, serialize
from zarrtrail.store.edit import Edits
from zarrtrail.store.journal import Transaction
from zarrtrail.store.names import join
from zarrtrail.store.tree import Tree
from zarrtrail.store.workers import Workers


class Drop:
    """What a plan takes out of a store, and the files that say so."""

    def __init__(
        self, tree: Tree, edits: Edits, plan: Plan, proven: list[Proven], projection: Projection | None
    ):
        self._tree, self._proven = tree, proven
        self._folders: dict[str, list[str]] = {}  # each folder that goes -> the arrays in it
        hidden = {}
        for node in plan.nodes:
            arrays = [array.path for array in node.arrays]
            if node.identity.role == "image":
                shown, taken = hide_image(
                    edits.attributes(node.path), projection.marker if projection else OWN_MARKER
                )
                edits.set_attributes(node.path, shown)
                hidden[node.path] = json.dumps(taken)
                self._folders |= {path: [path] for path in arrays}
            elif arrays:
                self._folders[node.path] = arrays
        leaving = {
            path for top in self._folders for node in tree.nodes(top) for path in tree.metadata_files(node)
        }
        self._strays = [join(p.omitted.path, stray) for p in proven for stray in p.ours.strays]
        record = ShallowSidecar(
            plan=plan,
            contract=projection.contract if projection else None,
            hidden=hidden,
            documents={path: as_text(tree.read(path)) for path in sorted(leaving)},
            strays=tuple(self._strays),
            consolidated=edits.consolidate(leaving=leaving),
        )
        self.records = {names.SHALLOW: serialize(record.to_dict())}
        if projection and projection.shallow:
            self.records[names.BIOMERO_SHALLOW] = serialize(projection.shallow.to_dict())
        self.bytes_freed = sum(p.omitted.size for p in proven) + sum(len(tree.read(path)) for path in leaving)

    def stage(self, change: Transaction, workers: Workers) -> Callable[[], None]:
        """Add the removals to a transaction. Returns the check to run once they are in place."""
        for stray in self._strays:
            change.move(stray, join(names.STRAYS, stray))
        parked: dict[str, str] = {}
        for folder, arrays in self._folders.items():
            aside = change.remove(folder)
            parked |= {path: self._tree.locate(aside + path[len(folder) :]) for path in arrays}

        def check(proven: Proven) -> None:
            _require_unchanged(proven.ours, parked[proven.omitted.path], complete=True)
            if proven.theirs:
                _require_unchanged(proven.theirs, proven.theirs.folder, complete=False)

        def check_all() -> None:
            # Two stores that each took the other as their source meet here: at least one finds it gone.
            workers.map(check, self._proven, sum(proven.omitted.size for proven in self._proven))

        return check_all


def _require_unchanged(proven: StoredArray, folder: str, *, complete: bool) -> None:
    try:
        found = open_array(Path(folder))
        unchanged = found.same_files(proven) and not (complete and found.strays)
    except DataError:
        unchanged = False
    if not unchanged:
        raise Doubt(f"{proven.folder} changed while it was being checked; run the command again")
