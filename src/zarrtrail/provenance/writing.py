"""Writing one step into the histories of a store."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from zarrtrail.files import journal, names
from zarrtrail.files.addresses import is_sealed
from zarrtrail.files.documents import Json
from zarrtrail.files.durable import keeping_times
from zarrtrail.files.journal import commit_keeping_times
from zarrtrail.files.own_entry import read_own_entry, write_own_entry
from zarrtrail.files.paths import real
from zarrtrail.files.workers import Workers
from zarrtrail.identities.matching import Finding
from zarrtrail.models.errors import RefusedError
from zarrtrail.models.provenance import IdentityList, Step, WaitingStep
from zarrtrail.ngff.discovery import store_kind
from zarrtrail.ngff.edit import Edits
from zarrtrail.ngff.finder import enclosing_store, is_node, is_shallow
from zarrtrail.ngff.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.ngff.tree import Tree
from zarrtrail.provenance import history, secrets, zipped
from zarrtrail.provenance.embedding import codes_of, embed_codes, produced_nodes
from zarrtrail.provenance.entries import LISTED_IMAGES, Entries, with_stores
from zarrtrail.provenance.history import Histories
from zarrtrail.provenance.reading import node_steps, with_ancestors
from zarrtrail.provenance.references import lies_in
from zarrtrail.provenance.step_input import StepInput
from zarrtrail.provenance.tables import find_tables
from zarrtrail.provenance.tallies import Tally
from zarrtrail.provenance.waiting import (
    add_waiting_step,
    has_waiting_steps,
    may_be_edited,
    write_waiting_steps,
)

_ATTEMPTS = 5

Ancestry = list[tuple[StepInput, list[Json]]]


def root_and_scope(path: Path, root: Path | None = None) -> tuple[Path, str]:
    """The store that a path lies in, and the path inside it. A path through a link is refused."""
    target = real(path)
    if root:
        root = real(root)
    elif is_sealed(target):
        root = target
    else:
        root = enclosing_store(target) or target
    for given in (path.absolute(), *path.absolute().parents):
        if given.is_symlink() and real(given).is_relative_to(root):
            raise RefusedError(f"{given} is a link, and stores are never changed through one; name {target}")
    return root, target.relative_to(root).as_posix()


@dataclass(frozen=True)
class Target:
    """Where a step is written: a store, or a node in one."""

    path: Path
    root: Path | None = None  # needed where the store has no root document yet
    final_root: Path | None = None  # if the store is moved once the step has ended
    uri: str | None = None  # the root's remote address
    on_root: bool = False  # the root gets a short entry of a step on one part
    other_jobs: Callable[[], Sequence[str]] = tuple  # the scopes of the other jobs at work on the store


@dataclass(frozen=True)
class Observed:
    """The images and labels at a step's target, compared with its inputs."""

    findings: Sequence[Finding] = ()
    tallies: Mapping[str, Tally] = field(default_factory=dict)
    attributed: bool = False  # what differs from the inputs is this step's work
    keeps_outcome: bool = False  # the store's outcome is its own, and still true


class StepWriter:
    """One run of a step, to be written into each store that it made or changed."""

    def __init__(
        self, step: Step, inputs: Sequence[StepInput], workers: Workers, *, embed_iscc: bool = False
    ) -> None:
        self._inputs = inputs
        self._workers = workers
        self._embed_iscc = embed_iscc
        given = step.to_dict()
        self._step = secrets.mask_step(given)
        secrets.warn_of_masking(given, self._step)
        job = history.slurm_job_id()
        if job:
            self._step.setdefault("zarrtrail:slurm_job_id", job)
        self._step[history.RECORDED] = history.now().isoformat()

    def standalone(self) -> Json:
        """The step of a job that wrote no store."""
        read = (item.references(item.snapshot.images, LISTED_IMAGES) for item in self._inputs)
        return with_stores(self._step, [reference for found in read for reference in found], [])

    def write(self, target: Target, observed: Observed) -> list[str]:
        """Write the step into a store, a node in one, or beside a zip. Returns the nodes that got it."""
        root, top = root_and_scope(target.path, target.root)
        final = target.final_root or root

        def plan(store: Hierarchy) -> tuple[Entries, Histories]:
            findings, attributed = observed.findings, observed.attributed
            tables = self._new_tables(store, top, findings) if attributed else []
            address = target.uri or final.as_uri()
            entries = Entries(
                self._step, self._inputs, address, top, findings, attributed, tables, observed.tallies
            )
            return entries, self._histories(store, entries, {root, final}, target)

        if is_sealed(root):
            histories = plan(open_hierarchy(root))[1]
            if histories:
                zipped.write_histories(root, final, zipped.read_histories(root) | histories)
            return list(histories)

        def attempt() -> list[str]:
            with keeping_times([root]), journal.changing(root):
                # Asked under the claim, for which a job that starts now waits.
                busy = target.other_jobs()
                if has_waiting_steps(root) and not busy:
                    write_waiting_steps(root, self._workers)
                store = open_hierarchy(root) if is_node(root) else Hierarchy(Tree(root), None)
                entries, histories = plan(store)
                self._commit(store, entries, histories, busy, keeps_outcome=observed.keeps_outcome)
            return list(histories)

        for _ in range(_ATTEMPTS - 1):
            with suppress(journal.EditedError):
                return attempt()
        return attempt()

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
        self, store: Hierarchy, entries: Entries, places: set[Path], target: Target
    ) -> Iterator[tuple[str, Json, Ancestry]]:
        """Each node that gets the step, with its entry and the inputs' histories that it inherits."""

        def of_counterpart(node: str) -> Ancestry:
            was = entries.by_path[node].counterpart if node in entries.by_path else None
            if not was:
                return []
            item = entries.input_of(was)
            return [(item, item.steps(was.node.path))]

        top = entries.top
        on_root = target.on_root
        sealed = is_sealed(store.root)
        is_plate = top == "." and store_kind(store) == "plate"
        ancestry: Ancestry = []
        for item in self._inputs:
            if Path(item.snapshot.path) in places:
                ancestry.append((item, item.steps(top)))
            else:
                behind = item.steps_behind(entries.taken(item), below_root=not is_plate)
                ancestry += [(item, steps) for steps in behind]
        can_list_apart = top == "." and not sealed
        entry = entries.for_top(is_plate=is_plate and can_list_apart, can_list_apart=can_list_apart)
        yield top, entry, ancestry + of_counterpart(top)
        if on_root and top != ".":
            yield ".", entries.for_root(), []
        for finding in produced_nodes(store.tree, entries.made):
            node = finding.node.path
            if node != top and not (on_root and node == "."):
                yield node, entries.for_node(finding), of_counterpart(node)

    def _histories(self, store: Hierarchy, entries: Entries, places: set[Path], target: Target) -> Histories:
        """The new history of each node that does not have the step yet."""
        histories = _with_waiting_steps(store, entries, places)
        for node, entry, ancestry in self._planned(store, entries, places, target):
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

    def _commit(
        self,
        store: Hierarchy,
        entries: Entries,
        histories: Histories,
        busy: Sequence[str],
        *,
        keeps_outcome: bool,
    ) -> None:
        """Write the new histories. Those in the `busy` scopes of other jobs wait until they have ended."""
        tree = store.tree
        codes = codes_of(produced_nodes(tree, entries.made)) if self._embed_iscc else {}
        if not (histories or codes):
            return
        change = journal.Transaction(tree, self._workers)
        listed = _list_apart(entries, histories)
        waiting = {node for node in (*histories, *codes) if may_be_edited(node, busy)}
        if busy:
            additions = {
                node: _additions(store, node, histories[node]) for node in waiting & histories.keys()
            }
            later_codes = {node: codes[node] for node in waiting & codes.keys()}
            add_waiting_step(
                change, WaitingStep(top=entries.top, steps=additions, codes=later_codes, listed=listed)
            )

        edits = Edits(tree)
        embed_codes(edits, {node: code for node, code in codes.items() if node not in waiting})
        for node in (node for node in histories if node not in waiting):
            attributes = history.with_steps(edits.attributes(node), histories[node], store.root / node)
            edits.set_attributes(node, attributes)
        edits.consolidate(scopes=[entries.top])

        entry = read_own_entry(tree)
        if entries.top == "." and "." in histories and "." not in waiting:
            entry = entry._replace(listed=listed.to_dict() if listed else None)
        if not is_shallow(store.root):
            # They describe the store that this one was copied from, or this one before the step.
            for name in filter(tree.has_file, names.SIDECARS):
                change.remove(name)
            entry = entry if keeps_outcome else entry._replace(outcome=None)
        write_own_entry(change, tree, entry)
        documents = edits.files()
        free = {path: documents[path] for path in documents if not may_be_edited(names.split(path)[0], busy)}
        commit_keeping_times(change, tree, free)


def _with_waiting_steps(store: Hierarchy, entries: Entries, places: set[Path]) -> Histories:
    """The histories of the nodes that were copied from an input while steps of theirs were waiting."""
    histories = {}
    for finding in entries.findings:
        if not (finding.is_equal and finding.counterpart):
            continue
        item = entries.input_of(finding.counterpart)
        node, theirs = finding.node.path, finding.counterpart.node.path
        is_a_copy = Path(item.snapshot.path) not in places and not store.tree.is_behind_link(node)
        if is_a_copy and theirs in item.waiting:
            inherited = [history.inherited(step, item.address) for step in item.steps(theirs)]
            histories[node] = history.merged([inherited, node_steps(store, node)])
    return histories


def _list_apart(entries: Entries, histories: Histories) -> IdentityList | None:
    """The list for the store's own file, if the root's new entry holds only its digest."""
    holder = history.written_node(histories["."][-1]) if entries.top == "." and "." in histories else {}
    if "checksum" not in holder or history.IDENTITIES in holder:
        return None
    return IdentityList(identities=entries.identities, chunks=entries.chunks)


def _additions(store: Hierarchy, node: str, steps: list[Json]) -> list[Json]:
    """The steps of a new history that a node's document lacks."""
    written = set(map(history.execution, node_steps(store, node)))
    return [step for step in steps[:-1] if history.execution(step) not in written] + steps[-1:]
