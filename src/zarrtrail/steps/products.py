"""The stores that a job has made: each gets the step, and as much of its form as later jobs allow."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from zarrtrail.forms.normalize import Normalizer
from zarrtrail.forms.options import Examination, Goal, Normalized, Request
from zarrtrail.forms.private import make_private
from zarrtrail.identities.matching import Candidates, compare
from zarrtrail.models.errors import DataError
from zarrtrail.ngff.finder import is_linked
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.tree import Tree
from zarrtrail.provenance.earlier import Writes
from zarrtrail.provenance.observed import Observed, Target
from zarrtrail.steps.examining import (
    SMALL,
    identify_unlisted,
    is_ome_zarr,
    read_hierarchy,
    tallies_after,
)
from zarrtrail.steps.job import Output
from zarrtrail.steps.remote_inputs import possible_copies
from zarrtrail.steps.scopes import Scope, stores_in
from zarrtrail.steps.symlinks import is_free_of_links
from zarrtrail.steps.visit import Visit


class Product(NamedTuple):
    """A store that a job has made. Under `shadow:` it is not yet at its final path."""

    written: Path
    final: Path
    output: Output | None = None  # None for a store that only the job's params name
    writes: Writes | None = None  # if something lay at its path before
    listed: Tree | None = None  # its files after the step, if they have been listed and hold no link


def new_stores(visit: Visit) -> Iterator[Product]:
    """The stores in a job's outputs that were not there before."""
    watched = {watch.use.scope.root for watch in visit.watches}
    for output in (output for output in visit.job.outputs if output.may_hold_stores):
        written = output.written
        if written.is_symlink():
            continue
        stores = stores_in(written)
        if not stores and written.suffix == ".zarr" and written.is_dir():
            cause = "its output has no Zarr metadata at its root, so it is not tracked"
            visit.keeper.problems.add(visit.subject, f"{cause}. Have the step write the root group")
        for store in stores:
            final = output.final / store.relative_to(written)
            if not store.is_symlink() and final not in watched:
                yield Product(store, final, output, listed=_listed(store) if store == written else None)


def _listed(store: Path) -> Tree | None:
    tree = Tree(store) if store.is_dir() else None
    return tree if tree and is_free_of_links(tree) else None


def finish_product(visit: Visit, product: Product, normalizer: Normalizer) -> None:
    """Record the step in a store and normalize it. If that fails, the store stays full. Never raises."""
    keeper = visit.keeper
    is_apart_from_inputs = False
    has_succeeded = False
    with keeper.problems.guarded(product.final):
        is_apart_from_inputs = not normalizer.inputs.overlapping(product.written.resolve())
        request = _request(visit, product)
        examination = _record(visit, product, normalizer) if is_apart_from_inputs else None
        normalized = keeper.normalize(product.written, normalizer, replace(request, examination=examination))
        visit.outcomes[product.final] = normalized.outcome
        _note_what_is_left(visit, product.final, normalized, examination)
        has_succeeded = True
    if is_apart_from_inputs and not has_succeeded:
        visit.outcomes[product.final] = keeper.leave_full(product.written, product.final)


def _uri(product: Product) -> str | None:
    return product.output.uri_of(product.written) if product.output else None


def _request(visit: Visit, product: Product) -> Request:
    project, output = visit.project, product.output
    project.runs.forget_seen(product.final)
    project.runs.forget_evidence(product.final)
    if output and _uri(product):  # it is only a local copy, of which nothing is noted
        return Request("full", reason=output.stays_private, location=product.final)
    is_temporary = bool(output and output.is_temporary)
    stays_private = output.stays_private if output else None
    wish = project.engine.wish(product.final, visit.job.rule)
    is_default = wish.mode == "full" and not wish.is_asked
    # In the default mode no pixel depends on the note, so it may be lost in a power cut.
    durable = bool(stays_private) or not is_default
    project.ledger.set_made(
        product.final, visit.job, is_temporary=is_temporary, stays_private=stays_private, durable=durable
    )
    if project.engine.keeping(product.final).is_called_stable(product.final):
        visit.keeper.problems.add(product.final, "a job has written it, so it does not count as stable")
    request = visit.keeper.request(product.final)
    if request.mode == "full":
        return request
    # The pipeline's own inputs come to rest first, so that they can give the pool what this store needs.
    has_own_inputs = any(Path(item.snapshot.path) in visit.in_use for item in visit.inputs)
    must_wait = is_temporary or has_own_inputs or project.runs.has_jobs_downstream(product.final)
    goal: Goal = "in use" if must_wait or project.runs.has_users(product.final) else "at rest"
    return replace(request, goal=goal)


def _record(visit: Visit, product: Product, normalizer: Normalizer) -> Examination | None:
    """Write the step into a store. The store is examined once, for its history and for its form."""
    root = product.written.resolve()
    listed = product.listed
    if is_linked(root):  # the step has copied a linked store, with its read-only modes
        make_private(root, visit.keeper.workers)
        listed = None
    store = read_hierarchy(root, listed)
    examination = None
    observed = Observed()
    with suppress(DataError):  # normalizing says what is wrong with it
        examination = normalizer.examine(store, product.final.name)
        observed = _observe(visit, product, store, examination)
    if observed.findings or is_ome_zarr(store):
        target = Target(root, product.final, _uri(product), also_edited=visit.edited)
        visit.writer.write(target, [observed])
        visit.is_in_a_history = True
    return examination


def _observe(visit: Visit, product: Product, store: Hierarchy, examination: Examination) -> Observed:
    identifier = visit.keeper.identifier
    nodes = list(examination.nodes)
    findings = examination.comparison.findings
    unlisted = identify_unlisted(store, nodes, identifier)
    if unlisted or visit.implied:
        nodes += [label for label, _ in unlisted]
        identified = [*(finding.node for finding in findings), *(found for _, found in unlisted)]
        candidates = Candidates([item.snapshot for item in visit.inputs])
        findings = compare(identified, product.final.name, candidates).findings
    tallies = tallies_after(store, ".", nodes, identifier, product.writes)
    knows_inputs = not any(item.snapshot.problem for item in visit.inputs)
    observed = Observed(".", findings, tallies, attributed=knows_inputs, writes=product.writes)
    return observed.with_uncertain({*store.undecodable, *possible_copies(visit.inputs, findings)})


def _note_what_is_left(
    visit: Visit, store: Path, normalized: Normalized, examination: Examination | None
) -> None:
    ledger, held = visit.project.ledger, normalized.held
    findings = examination.comparison.findings if examination else []
    visit.project.known_codes.add(finding.node for finding in findings)
    if normalized.outcome.bytes_before >= SMALL or visit.project.runs.has_users(store):
        visit.project.cache.set_nodes(Scope(store), findings)
    if not held:
        return
    ledger.set_held(store, held)
    ledger.set_unsettled(store)
    if held.wanted:
        for source in visit.in_use.intersection(map(Path, normalized.outcome.inputs)):
            ledger.want(source, held.wanted, for_result=store)
