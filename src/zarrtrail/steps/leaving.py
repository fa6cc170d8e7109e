"""The way out of a step: what it made or changed is recorded, and stores that no job needs come to rest."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from zarrtrail.files import names
from zarrtrail.files.paths import is_in_any
from zarrtrail.ngff.finder import is_shallow
from zarrtrail.provenance.references import file_reference
from zarrtrail.steps.edited import after_change
from zarrtrail.steps.entering import hold_in_use
from zarrtrail.steps.job import Output
from zarrtrail.steps.products import Product, finish_product, new_stores
from zarrtrail.steps.scopes import stores_in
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


def record_work(visit: Visit, done_for_rule: list[Path], leases: ExitStack) -> None:
    """Record the step in each store that the job made or changed."""
    problems = visit.keeper.problems
    changed = list(_changed(visit, done_for_rule))
    products = list(new_stores(visit))
    if products or changed:
        visit.describe_step()
    for output in visit.job.outputs:
        with problems.guarded(visit.subject):
            _keep_link_targets_full(visit, output.written, leases)
            _name_output(visit, output)
    for watch in changed:
        root = watch.use.scope.root
        with problems.guarded(root):
            _keep_link_targets_full(visit, watch.use.scope.path, leases)
            if not watch.makes_store or watch.presence.met_writers:
                after_change(visit, watch)
            elif stores_in(root):
                products.append(Product(root, root, _output_around(visit, root)))
    if products and visit.job.describe:
        normalizer = visit.keeper.normalizer([item.snapshot for item in visit.inputs])
        for product in products:
            finish_product(visit, product, normalizer)


def _changed(visit: Visit, done_for_rule: list[Path]) -> Iterator[Watch]:
    """The scopes that differ now. One that many jobs share is listed again only after its rule's last job."""
    for watch in visit.watches:
        root = watch.use.scope.root
        with visit.keeper.problems.guarded(root):
            if (watch.is_listed or is_in_any(root, done_for_rule)) and watch.has_changed():
                yield watch


def _output_around(visit: Visit, store: Path) -> Output | None:
    return next((output for output in visit.job.outputs if store.is_relative_to(output.final)), None)


def _keep_link_targets_full(visit: Visit, written: Path, leases: ExitStack) -> None:
    """Keep full, from now on, each store that one of the job's symbolic links leads into."""
    for store in visit.project.ledger.add_links(written):
        if not visit.project.is_foreign(store):
            hold_in_use(visit, store, leases)
        elif is_shallow(store):
            visit.keeper.problems.add(written, f"it links into {store}, which is shallow; restore that store")


def _name_output(visit: Visit, output: Output) -> None:
    """Name an output in the step, unless it is a store, metadata or empty."""
    path = output.written
    if not visit.step or path.name in names.METADATA or stores_in(path):
        return
    if path.is_dir() or (path.is_file() and path.stat().st_size):
        reference = file_reference(path).model_copy(
            update={"uri": output.uri_of(path) or output.final.as_uri()}
        )
        visit.step = visit.step.model_copy(update={"outputs": (*visit.step.outputs, reference)})


def write_waiting_steps(visit: Visit) -> None:
    for store in sorted(
        {*visit.in_use, *(watch.use.scope.root for watch in visit.watches if watch.use.writes)}
    ):
        visit.keeper.write_waiting_steps(store)


def let_stores_rest(visit: Visit, done_for_rule: list[Path]) -> None:
    """Let the stores rest that no job needs any more: first the job's inputs, then those that it made."""
    keeper, ledger = visit.keeper, visit.project.ledger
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
