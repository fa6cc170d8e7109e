"""Writing one step into the histories of a store."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from zarrtrail.identities.matching import Finding
from zarrtrail.models.errors import RefusedError
from zarrtrail.models.provenance import IDENTITY_FILE, IdentityList, Step
from zarrtrail.provenance import history, secrets, zipped
from zarrtrail.provenance.embedding import embed_codes, produced_nodes
from zarrtrail.provenance.entries import LISTED_IMAGES, Entries, complete
from zarrtrail.provenance.inputs import StepInput
from zarrtrail.provenance.reading import node_steps, with_ancestors
from zarrtrail.provenance.references import lies_in
from zarrtrail.provenance.tables import find_tables
from zarrtrail.store import journal, names
from zarrtrail.store.documents import Json, serialize
from zarrtrail.store.edit import Edits
from zarrtrail.store.files import keeping_times, real
from zarrtrail.store.finder import enclosing_store, is_node, is_shallow, is_zipped
from zarrtrail.store.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.store.ngff import store_kind
from zarrtrail.store.tree import Tree
from zarrtrail.store.workers import Workers

Histories = dict[str, list[Json]]
Ancestry = list[tuple[StepInput, list[Json]]]


def root_and_scope(path: Path, root: Path | None = None) -> tuple[Path, str]:
    """The store that a path lies in, and the path inside it. A path through a link is refused."""
    target = real(path)
    root = real(root) if root else target if is_zipped(target) else enclosing_store(target) or target
    for given in (path.absolute(), *path.absolute().parents):
        if given.is_symlink() and real(given).is_relative_to(root):
            raise RefusedError(f"{given} is a link, and stores are never changed through one; name {target}")
    return root, target.relative_to(root).as_posix()


class StepWriter:
    """One run of a step, to be written into each store that it made or changed."""

    def __init__(
        self, step: Step, inputs: Sequence[StepInput], workers: Workers, *, embed_iscc: bool = False
    ) -> None:
        self._inputs, self._workers, self._embed_iscc = inputs, workers, embed_iscc
        self._step = secrets.mask_step(given := step.to_dict())
        secrets.warn_of_masking(given, self._step)
        if job := history.slurm_job_id():
            self._step.setdefault("zarrtrail:slurm_job_id", job)
        self._step[history.RECORDED] = history.now().isoformat()

    def standalone(self) -> Json:
        """The step of a job that wrote no store."""
        read = (item.references(item.snapshot.images, LISTED_IMAGES) for item in self._inputs)
        return complete(self._step, [reference for found in read for reference in found], [])

    def write(
        self,
        path: Path,
        findings: Sequence[Finding],
        *,
        location: Path | None = None,
        root: Path | None = None,
        uri: str | None = None,
        attributed: bool = True,
        on_root: bool = False,
    ) -> list[str]:
        """Write the step into a store, a node in one, or beside a zip. Returns the nodes that got it.

        `findings` compare the images and labels there with the inputs. Unless they are `attributed` to this
        step, it goes on `path` alone. `location` is the final path, and `uri` the root's remote address.
        Give `root` where the store may have no root document yet.
        """
        root, top = root_and_scope(path, root)
        final = (location.parents[top.count("/")] if top != "." else location) if location else root

        def plan(store: Hierarchy) -> tuple[Entries, Histories]:
            tables = self._new_tables(store, top, findings) if attributed else []
            address = uri or final.as_uri()
            entries = Entries(self._step, self._inputs, address, top, findings, attributed, tables)
            return entries, self._histories(store, entries, {root, final}, on_root)

        if is_zipped(root):
            if histories := plan(open_hierarchy(root))[1]:
                zipped.write_histories(root, final, zipped.read_histories(root) | histories)
            return list(histories)
        with keeping_times([root]), journal.changing(root):
            entries, histories = plan(
                store := open_hierarchy(root) if is_node(root) else Hierarchy(Tree(root), None)
            )
            self._commit(store, entries, histories)
        return list(histories)

    def _new_tables(self, store: Hierarchy, top: str, findings: Sequence[Finding]) -> list[str]:
        groups = with_ancestors([top, *(f.node.path for f in findings if f.node.image is None)])
        tables = find_tables(store.tree, (group for group in groups if lies_in(group, top)))
        holders = {names.split(names.split(path)[0])[0] for path in tables}
        earlier = [item.tables(holders) for item in self._inputs]
        return [
            path
            for path, table in tables.items()
            if not any(path in found and table.equals(found[path]) for found in earlier)
        ]

    def _planned(
        self, store: Hierarchy, entries: Entries, places: set[Path], on_root: bool
    ) -> Iterator[tuple[str, Json, Ancestry]]:
        """Each node that gets the step, with its entry and the inputs' histories that it inherits."""

        def of_counterpart(node: str) -> Ancestry:
            was = entries.by_path[node].counterpart if node in entries.by_path else None
            return [(item := entries.input_of(was), item.steps(was.node.path))] if was else []

        top, in_zip = entries.top, is_zipped(store.root)
        is_plate = top == "." and store_kind(store) == "plate"
        ancestry: Ancestry = []
        for item in self._inputs:
            if Path(item.snapshot.path) in places:
                ancestry.append((item, item.steps(top)))
            else:
                behind = item.steps_behind(entries.taken(item), below_root=not is_plate)
                ancestry += [(item, steps) for steps in behind]
        entry = entries.for_top(is_plate=is_plate and not in_zip, can_list_apart=top == "." and not in_zip)
        yield top, entry, ancestry + of_counterpart(top)
        if on_root and top != ".":
            yield ".", entries.for_root(), []
        for finding in produced_nodes(store.tree, entries.made):
            if (node := finding.node.path) != top and not (on_root and node == "."):
                yield node, entries.for_node(finding), of_counterpart(node)

    def _histories(self, store: Hierarchy, entries: Entries, places: set[Path], on_root: bool) -> Histories:
        """The new history of each node that does not have the step yet."""
        histories = {}
        for node, entry, ancestry in self._planned(store, entries, places, on_root):
            own = node_steps(store, node)
            if any(history.is_repeated(entry, earlier) for earlier in own):
                continue
            inherited = []
            copied: dict[str, Json] = {}
            for item, steps in ancestry:
                if Path(item.snapshot.path) not in places:
                    repeated = [history.inherited(step, item.address) for step in steps]
                    copied |= dict(zip(map(history.execution, steps), repeated, strict=True))
                    steps = repeated
                inherited.append(steps)
            if copied:
                own = [copied.get(history.execution(step), step) for step in own]
            histories[node] = [*(history.merged([*inherited, own]) if inherited else own), entry]
        return histories

    def _commit(self, store: Hierarchy, entries: Entries, histories: Histories) -> None:
        tree, edits = store.tree, Edits(store.tree)
        embed_codes(edits, produced_nodes(tree, entries.made) if self._embed_iscc else ())
        for node, steps in histories.items():
            edits.set_attributes(node, history.with_steps(edits.attributes(node), steps, store.root / node))
        if not edits.documents:
            return
        edits.consolidate(scope=entries.top)
        change = journal.Transaction(tree, self._workers)
        for path, data in edits.files().items():
            change.write(path, data)
        if entries.top == "." and "." in histories and entries.identities:
            holder = history.written_node(histories["."][-1])
            if "checksum" in holder:
                change.write(IDENTITY_FILE, serialize(IdentityList(identities=entries.identities).to_dict()))
            elif tree.has_file(IDENTITY_FILE):
                change.remove(IDENTITY_FILE)
        if not is_shallow(store.root):
            # They describe the store that this one was copied from, or this one before the step.
            for name in filter(tree.has_file, names.SIDECARS):
                change.remove(name)
        # To an engine, a newer document or folder is a changed input.
        written = [store.root / path for path in edits.documents]
        with keeping_times([*written, *(path.parent for path in written)]):
            change.commit()
