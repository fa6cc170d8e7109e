"""The way out of a step: what it made or changed is recorded, and stores that no job needs come to rest."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from zarrtrail.files.paths import is_in_any
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.models.logbook import FailedAttempt
from zarrtrail.ngff.finder import is_shallow, nodes_without_a_root
from zarrtrail.provenance.pages import take_over
from zarrtrail.provenance.references import lies_in
from zarrtrail.steps.edited import is_its_work, record_edits
from zarrtrail.steps.entering import hold_in_use, identify_implied_inputs
from zarrtrail.steps.job import Output
from zarrtrail.steps.plain_files import (
    PlainOutput,
    changed_inputs,
    expect_no_outputs,
    note_result,
    plain_output,
)
from zarrtrail.steps.products import Product, finish_product, new_stores
from zarrtrail.steps.scopes import Scope, stores_in
from zarrtrail.steps.visit import Visit, Watch


def end_step(visit: Visit) -> None:
    """Say that the step no longer runs, whether it has succeeded or not."""
    for presence in visit.presences:
        with visit.keeper.problems.guarded(visit.subject):
            presence.until_the_step_ends.close()
    # Note who began each new store, so that the next attempt of a failed job may replace it.
    for root in (watch.use.scope.root for watch in visit.watches if watch.makes_store and watch.was_blank):
        with visit.keeper.problems.guarded(root):
            if root.exists() and not visit.project.ledger.written(root):
                visit.project.ledger.set_made(root, visit.job)


def note_failed_attempt(visit: Visit) -> None:
    """Note what a failed step has written. Its next attempt may keep that, and is then its maker."""
    with visit.keeper.problems.guarded(visit.subject):
        expect_no_outputs(visit.job, visit.project.logbook)
    for watch in visit.watches:
        with visit.keeper.problems.guarded(watch.use.scope.root):
            if watch.use.writes and not watch.presence.met_writers and watch.writes and watch.writes.written:
                attempt = FailedAttempt(leftovers=watch.writes.leftovers())
                visit.project.logbook.set_failed_attempt(visit.attempts_in(watch.use.scope), attempt)


def record_work(visit: Visit, done_for_rule: list[Path], leases: ExitStack) -> None:
    """Record the step for each store and each plain result that the job made or changed."""
    problems = visit.keeper.problems
    changed = list(_changed(visit, done_for_rule))
    _note_codes_of_unchanged_inputs(visit)
    products = list(new_stores(visit))
    without_links = {product.written for product in products if product.listed}
    for written in (output.written for output in visit.job.outputs):
        if written not in without_links:
            with problems.guarded(visit.subject):
                _keep_link_targets_full(visit, written, leases)

    edits: dict[Path, list[Watch]] = defaultdict(list)
    for watch in changed:
        root = watch.use.scope.root
        with problems.guarded(root):
            if not watch.reusable_listing:
                _keep_link_targets_full(visit, watch.use.scope.path, leases)
            if watch.makes_store and not watch.presence.met_writers:
                if stores_in(root):
                    output = _output_around(visit, root)
                    products.append(Product(root, root, output, watch.writes, watch.reusable_listing))
                for part in _below_a_missing_root(watch):
                    edits[root].append(part)
            elif is_its_work(visit, watch):
                edits[root].append(watch)
                if not watch.presence.met_writers and (not watch.writes or watch.writes.written):
                    visit.edited.add(root)
    if not visit.job.describe:
        return

    results = _name_plain_results(visit, wrote_a_store=bool(products or edits))
    for root, watches in edits.items():
        with problems.guarded(root):
            record_edits(visit, root, watches)
    if products:
        normalizer = visit.keeper.normalizer([item.snapshot for item in visit.inputs])
        with problems.guarded(visit.subject):
            identify_implied_inputs(visit)
        for product in products:
            finish_product(visit, product, normalizer)
    if visit.step:
        with problems.guarded(visit.subject):
            _write_logbook(visit, results)


def _changed(visit: Visit, done_for_rule: list[Path]) -> Iterator[Watch]:
    """The scopes that differ now. One that many jobs share is listed again only after its rule's last job."""
    for watch in visit.watches:
        root = watch.use.scope.root
        with visit.keeper.problems.guarded(root):
            if (watch.is_listed or is_in_any(root, done_for_rule)) and watch.has_changed():
                yield watch


def _note_codes_of_unchanged_inputs(visit: Visit) -> None:
    for watch in visit.watches:
        with suppress(ZarrtrailError, OSError):  # `_changed` has noted that problem
            if watch.item and watch.is_listed and not watch.has_changed():
                visit.project.known_codes.add(watch.item.snapshot.nodes)


def _below_a_missing_root(watch: Watch) -> Iterator[Watch]:
    """The groups that a job has written into a store, if it has left the root to a later job."""
    root = watch.use.scope.root
    written = watch.writes.written if watch.writes else set()
    for node in (path.relative_to(root).as_posix() for path in nodes_without_a_root(root)):
        if any(lies_in(part, node) for part in written):
            yield replace(watch, use=replace(watch.use, scope=Scope(root, node)))


def _output_around(visit: Visit, store: Path) -> Output | None:
    return next((output for output in visit.job.outputs if store.is_relative_to(output.final)), None)


def _keep_link_targets_full(visit: Visit, written: Path, leases: ExitStack) -> None:
    """Keep full, from now on, each store that one of the job's symbolic links leads into."""
    for store in visit.project.ledger.add_links(written):
        if not visit.project.is_foreign(store):
            hold_in_use(visit, store, leases)
        elif is_shallow(store):
            visit.keeper.problems.add(written, f"it links into {store}, which is shallow; restore that store")


def _name_plain_results(visit: Visit, *, wrote_a_store: bool) -> list[PlainOutput]:
    results: list[PlainOutput] = []
    outputs: list[Output] = []
    with visit.keeper.problems.guarded(visit.subject):
        outputs += (output for earlier in visit.outputs_before for output in earlier.written_outputs())
        outputs += changed_inputs(visit.job, visit.results_read, visit.project.logbook)
    for output in outputs:
        with visit.keeper.problems.guarded(visit.subject):
            results += filter(None, [plain_output(output, visit.project, wrote_a_store=wrote_a_store)])
    if visit.step:
        named = (*visit.step.outputs, *(result.reference for result in results))
        visit.step = visit.step.model_copy(update={"outputs": named})
    return results


def _write_logbook(visit: Visit, results: list[PlainOutput]) -> None:
    logbook, writer = visit.project.logbook, visit.writer
    pages = {}
    for output in {result.output.continues: result.output for result in results}.values():
        if output.continues and output.logbook:
            take_over(logbook, output.logbook, (), [output.continues])
        pages[output.continues] = writer.write_page(
            is_in_a_store=visit.is_in_a_history, continued=output.continues
        )
    writer.complete_logbook()
    for result in results:
        note_result(logbook, result, pages[result.output.continues], writer.recorded)
    for watch in visit.watches:
        if watch.use.writes:
            logbook.set_failed_attempt(visit.attempts_in(watch.use.scope), None)


def write_waiting_steps(visit: Visit) -> None:
    for store in sorted(
        {*visit.in_use, *(watch.use.scope.root for watch in visit.watches if watch.use.writes)}
    ):
        visit.keeper.write_waiting_steps(store)


def let_stores_rest(visit: Visit, done_for_rule: list[Path]) -> None:
    """Let the stores rest that no job needs any more: first the job's inputs, then those that it made."""
    keeper, ledger = visit.keeper, visit.project.ledger
    if not ledger.may_have_unsettled():
        return
    briefed = set()
    for place in done_for_rule:
        with keeper.problems.guarded(place):
            briefed.update([place] if ledger.is_unsettled(place) else _unsettled_in(visit, place))
    # If no briefing listed a store, other jobs may use it too. Linking it now would make each copy it again.
    for store in sorted((briefed | visit.in_use) - visit.outcomes.keys()):
        keeper.settle(store, may_stop_at_shared=store in briefed)
    for store in visit.outcomes:
        keeper.settle(store)


def _unsettled_in(visit: Visit, place: Path) -> list[Path]:
    if visit.project.runs.has_users(place):
        return []
    return list(filter(visit.project.ledger.is_unsettled, visit.project.engine.stores_in(place)))
