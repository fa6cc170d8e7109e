"""Writing one run of a step into the histories of a store, or onto a page of the logbook."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from zarrtrail.files import journal
from zarrtrail.files.addresses import is_sealed
from zarrtrail.files.documents import Json
from zarrtrail.files.durable import keeping_times
from zarrtrail.files.paths import real
from zarrtrail.files.workers import Workers
from zarrtrail.models.errors import DataError, RefusedError
from zarrtrail.models.provenance import Step
from zarrtrail.ngff.finder import enclosing_store, is_node
from zarrtrail.ngff.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.ngff.parts import is_table
from zarrtrail.ngff.tree import Tree
from zarrtrail.provenance import history, secrets, zipped
from zarrtrail.provenance.committing import Update, commit
from zarrtrail.provenance.declaration import newer_than_ours
from zarrtrail.provenance.derivation import derivation
from zarrtrail.provenance.earlier import Fate
from zarrtrail.provenance.embedding import codes_of, produced_nodes
from zarrtrail.provenance.entries import LISTED_IMAGES, Entries, with_stores
from zarrtrail.provenance.folding import FullLists
from zarrtrail.provenance.history import Histories
from zarrtrail.provenance.inheriting import Inheritance
from zarrtrail.provenance.observed import Observed, Target
from zarrtrail.provenance.reading import node_steps
from zarrtrail.provenance.reruns import Rerun
from zarrtrail.provenance.step_input import StepInput, references_to
from zarrtrail.provenance.tables import table_size, table_tally
from zarrtrail.provenance.upstream import Upstream
from zarrtrail.provenance.waiting import has_waiting_steps, write_waiting_steps

_ATTEMPTS = 5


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


class StepWriter:
    """One run of a step, to be written into each result that it made or changed."""

    def __init__(self, step: Step, upstream: Upstream, workers: Workers, *, embed_iscc: bool = False) -> None:
        self._upstream = upstream
        self._workers = workers
        self._embed_iscc = embed_iscc
        self._lists = FullLists()
        self._taken_over: list[tuple[StepInput, list[Json]]] = []
        given = step.to_dict()
        self._step = secrets.mask_step(given)
        secrets.warn_of_masking(given, self._step)
        job = history.slurm_job_id()
        if job:
            self._step.setdefault("zarrtrail:slurm_job_id", job)
        self.recorded = self._step[history.RECORDED] = history.now().isoformat()

    def write_page(self, *, is_in_a_store: bool, continued: str | None) -> str:
        """Put the step into the logbook, for its plain results. Returns the name of the page.

        `continued` is the earlier page of a result that the step has added to.
        """
        stores = self._upstream.stores
        behind = [(item, item.steps_behind(item.given_nodes)) for item in stores]
        self._taken_over += behind
        step = with_stores(self._step, references_to(stores, LISTED_IMAGES, self._lists), [], self._lists)
        inherited = history.merged(steps for _, steps in behind)
        page = self._upstream.page(step, inherited, is_in_a_store=is_in_a_store)
        if continued and continued not in page.after:
            page = page.model_copy(update={"after": (*page.after, continued)})
        return self._upstream.logbook.add_page(page)

    def complete_logbook(self) -> None:
        """Put into the logbook all that the written entries refer to."""
        for listed in self._lists.values():
            self._upstream.logbook.add_list(listed)
        for item, steps in self._taken_over:
            self._upstream.take_over(item, steps)

    def write(self, target: Target, scopes: Sequence[Observed]) -> list[str]:
        """Write the step into a store, or beside a zip. Returns the nodes that got it."""
        root = target.root
        if is_sealed(root):
            histories = self._update(open_hierarchy(root), target, scopes).histories
            if histories:
                zipped.write_histories(
                    root, target.final_root or root, zipped.read_histories(root) | histories
                )
            return list(histories)

        def attempt() -> list[str]:
            with keeping_times([root]), journal.changing(root):
                # Asked under the claim, for which a job that starts now waits.
                busy = target.other_jobs()
                if has_waiting_steps(root) and not busy:
                    write_waiting_steps(root, self._workers)
                store = open_hierarchy(root) if is_node(root) else Hierarchy(Tree(root), None)
                update = self._update(store, target, scopes)
                commit(store, update, busy, self._workers)
            return list(update.histories)

        for _ in range(_ATTEMPTS - 1):
            with suppress(journal.EditedError):
                return attempt()
        return attempt()

    def _update(self, store: Hierarchy, target: Target, scopes: Sequence[Observed]) -> Update:
        """All that the step changes in a store's documents."""
        step, inputs, steps_of_files = derivation(self._step, self._upstream, target, scopes, self._lists)
        tops = [scope.top for scope in scopes]
        other_stores = [item for item in inputs if item.root not in target.places]
        reruns = {
            scope.top: Rerun(step, scope.writes, other_stores, makes_store=scope.makes_store)
            for scope in scopes
            if scope.writes and scope.attributed
        }
        replaced = _replaced_runs(list(reruns.values()), tops)
        if replaced:
            step[history.REPLACES] = replaced

        histories: Histories = {}
        all_entries = []
        for scope in scopes:
            rerun = reruns.get(scope.top)
            read = _inputs_of_scope(scope.top, tops, inputs, target)
            entries = self._entries(store, step, read, target.address, scope, rerun)
            inheritance = Inheritance(store, entries, target.places, steps_of_files, scope.writes, rerun)
            histories |= inheritance.histories()
            self._taken_over += inheritance.taken_over
            all_entries.append(entries)
        if target.on_root and "." not in tops:
            histories["."] = [*node_steps(store, "."), _together(all_entries, inputs).for_root()]

        made = [finding for entries in all_entries for finding in entries.made]
        return Update(
            entries=all_entries,
            histories={
                node: steps for node, steps in histories.items() if not _has_it_already(store, node, steps)
            },
            codes=codes_of(produced_nodes(store.tree, made)) if self._embed_iscc else {},
            declaration=newer_than_ours(found for item in inputs for found in item.declarations),
            keeps_outcome=all(scope.keeps_outcome for scope in scopes),
        )

    def _entries(
        self,
        store: Hierarchy,
        step: Json,
        inputs: list[StepInput],
        address: str,
        scope: Observed,
        rerun: Rerun | None,
    ) -> Entries:
        findings = rerun.judge(scope.findings) if rerun else scope.findings
        # The findings may name an input that the store does not come from after all.
        known = {id(item.snapshot) for item in inputs}
        findings = [
            replace(found, counterpart=None)
            if found.counterpart and id(found.counterpart.store) not in known
            else found
            for found in findings
        ]
        tables = _written_tables(store, scope, inputs) if scope.attributed else []
        made_anew = (
            frozenset(filter(rerun.is_made_anew, [scope.top, *scope.tallies])) if rerun else frozenset()
        )
        return Entries(
            step,
            inputs,
            address,
            [scope.top],
            findings,
            scope.attributed,
            tables,
            scope.tallies,
            self._lists,
            made_anew,
            scope.uncertain,
        )


def _inputs_of_scope(
    top: str, tops: Sequence[str], inputs: Sequence[StepInput], target: Target
) -> list[StepInput]:
    """The scope as it was, and the other inputs. A job's other scopes in the store are no inputs."""
    scopes_before = [item for item in inputs if item.root in target.places and item.top in tops]
    itself = [item for item in scopes_before if item.top == top]
    return [*itself[-1:], *(item for item in inputs if item not in scopes_before)]


def _replaced_runs(reruns: Sequence[Rerun], tops: Sequence[str]) -> list[str]:
    found = dict.fromkeys(time for rerun in reruns for time in rerun.replaced_runs(tops))
    return [time for time in found if not any(rerun.remains_of(time) for rerun in reruns)]


def _together(all_entries: Sequence[Entries], inputs: Sequence[StepInput]) -> Entries:
    """The entries of all scopes of a job as one, for the store's root."""
    return replace(
        all_entries[0],
        inputs=inputs,
        tops=[entries.top for entries in all_entries],
        findings=[finding for entries in all_entries for finding in entries.findings],
        attributed=all(entries.attributed for entries in all_entries),
        tables=[table for entries in all_entries for table in entries.tables],
        tallies={path: tally for entries in all_entries for path, tally in entries.tallies.items()},
        made_anew=frozenset().union(*(entries.made_anew for entries in all_entries)),
        uncertain=frozenset().union(*(entries.uncertain for entries in all_entries)),
    )


def _written_tables(store: Hierarchy, scope: Observed, inputs: Sequence[StepInput]) -> list[str]:
    """The tables that a step wrote. One that it merely copied from an input keeps its own history."""

    def is_copy_from(item: StepInput, path: str) -> bool:
        if not item.store or item.root == store.root or path not in item.tables:
            return False
        with suppress(DataError, OSError):
            is_as_large = table_size(item.store.tree, path) == scope.tallies[path].size
            return is_as_large and table_tally(item.store.tree, path) == scope.tallies[path]
        return False

    fates = scope.writes.fates if scope.writes else {}
    images_and_labels = {finding.node.path for finding in scope.findings}
    tables = (path for path in scope.tallies if is_table(path) and path not in images_and_labels)
    touched = (path for path in tables if fates.get(path) is not Fate.UNTOUCHED)
    return [
        path
        for path in touched
        if not (scope.makes_store and any(is_copy_from(item, path) for item in inputs))
    ]


def _has_it_already(store: Hierarchy, node: str, steps: list[Json]) -> bool:
    return any(history.is_repeated(steps[-1], earlier) for earlier in node_steps(store, node))
