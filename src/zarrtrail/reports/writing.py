"""`report`: the page, the summary and the batch report of stores that have been through a pipeline."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from zarrtrail.biomero.projection import OWN_IMAGE
from zarrtrail.biomero.reports import batch_report
from zarrtrail.models.errors import describe
from zarrtrail.models.outcome import Outcome, Problem, Summary
from zarrtrail.reports.facts import gather
from zarrtrail.reports.page import render_page
from zarrtrail.shallow.outcomes import standing_outcome, summarize
from zarrtrail.store.documents import Json, write_model
from zarrtrail.store.files import real, write_atomic
from zarrtrail.store.workers import Workers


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
    steps: Iterable[Json] = (),
    doomed: Iterable[Path] = (),
    refresh: str | None = None,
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
        write_model(batch, batch_report(home, examined, image or OWN_IMAGE))
    if summary:
        write_model(summary, totals)
    page.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(page, render_page(totals, facts, folder).encode(errors="backslashreplace"))
    return totals
