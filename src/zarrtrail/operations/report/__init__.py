"""`report`: the page, the summary and the batch report of stores that have been through a pipeline."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from zarrtrail.domain.biomero.projection import OWN_IMAGE
from zarrtrail.domain.biomero.reports import batch_report
from zarrtrail.operations.arguments import as_paths, stores_at
from zarrtrail.operations.report.facts import gather
from zarrtrail.operations.report.page import render_page
from zarrtrail.operations.summary import standing_outcome, summarize
from zarrtrail.records.errors import InputError, RefusedError, describe
from zarrtrail.records.outcome import Outcome, Problem, Summary
from zarrtrail.store.documents import write_record
from zarrtrail.store.files import StrPath, real, write_atomic
from zarrtrail.store.finder import is_store
from zarrtrail.store.workers import Workers


def _as_listed(path: Path) -> Path:
    """Absolute, but a staged link keeps its own name and place."""
    return real(path.parent) / path.name if path.is_symlink() else real(path)


def _outcome(store: Path) -> Outcome:
    try:
        return standing_outcome(store).model_copy(update={"path": str(store)})
    except Exception as error:  # it is gone or unreadable, and the other stores still need their report
        return Outcome(
            path=str(store),
            result="skipped",
            decision="skip-passthrough",
            reason=describe(error),
            bytes_before=0,
            bytes_after=0,
            failed=True,
            attention=True,
        )


def write_reports(
    stores: Sequence[Path],
    folder: Path,
    workers: Workers,
    *,
    page: Path,
    summary: Path | None = None,
    batch: Path | None = None,
    image: str | None = None,
    problems: Iterable[Problem] = (),
) -> Summary:
    """Paths in the reports are relative to `folder`, and those in receipts to the batch report."""
    outcomes = [_outcome(store) for store in stores]
    facts = gather(outcomes, workers)
    found = [Problem(path=store.outcome.path, message=text) for store in facts for text in store.problems]
    totals = summarize(outcomes, folder, [*problems, *found])
    if batch:
        home = real(batch.parent)
        examined = [
            s for s, known in zip(stores, facts, strict=True) if known.for_batch and home in s.parents
        ]
        write_record(batch, batch_report(home, examined, image or OWN_IMAGE))
    if summary:
        write_record(summary, totals)
    page.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(page, render_page(totals, facts, folder).encode(errors="backslashreplace"))
    return totals


def report(
    paths: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    summary: StrPath | None = None,
    batch: StrPath | None = None,
    image: str | None = None,
    threads: int | None = None,
) -> Summary:
    """Write one offline HTML page about stores, or folders of them. Optionally also the two JSON reports."""
    given = as_paths(paths)
    if not given:
        raise InputError("name at least one store or folder")
    stores = list(dict.fromkeys(_as_listed(store) for path in given for store in stores_at(path)))
    targets = [Path(target) if target else None for target in (output, summary, batch)]
    roots = set(map(real, stores))
    for target in filter(None, targets):
        if not roots.isdisjoint((real(target), *real(target).parents)):
            raise RefusedError(f"{target} lies in a store; write reports beside the stores")
    folders = (_as_listed(path).parent if is_store(path) else real(path) for path in given)
    folder = Path(os.path.commonpath(list(folders)))
    return write_reports(
        stores, folder, Workers(threads), page=Path(output), summary=targets[1], batch=targets[2], image=image
    )
