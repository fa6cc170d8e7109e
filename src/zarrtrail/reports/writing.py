"""Writing the page, the summary and the batch report of the stores that a pipeline made."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from zarrtrail.biomero.projection import OWN_IMAGE
from zarrtrail.biomero.reports import batch_report
from zarrtrail.forms.outcomes import shown, summarize
from zarrtrail.models.outcome import Problem, Summary
from zarrtrail.provenance.steps import RecordedStep
from zarrtrail.reports.facts import gather
from zarrtrail.reports.gallery import draw_gallery
from zarrtrail.reports.page import Run, render_page
from zarrtrail.reports.sources import missing_sources
from zarrtrail.store.documents import Json, write_model
from zarrtrail.store.files import real, write_atomic
from zarrtrail.store.workers import Workers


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
    """Paths in the reports are relative to `folder`, and those in receipts to the batch report.

    `steps` are those that wrote no store, `doomed` is what the engine deletes afterwards, and `refresh` is
    the command that writes the page again.
    """
    loose = [RecordedStep(step) for step in steps]
    facts, lineage = gather(stores, loose, workers)
    gallery, missing = draw_gallery(facts, workers), missing_sources(facts, folder)
    found = [
        *problems,
        *(Problem(path=needing[0].outcome.path, message=message) for message, needing in missing.items()),
        *(Problem(path=store.outcome.path, message=text) for store in facts for text in store.problems),
    ]
    totals = summarize([store.outcome for store in facts], folder, found, doomed=doomed)
    if batch:
        home = real(batch.parent)
        examined = [
            s for s, known in zip(stores, facts, strict=True) if known.for_batch and home in s.parents
        ]
        write_model(batch, batch_report(home, examined, image or OWN_IMAGE))
    if summary:
        write_model(summary, totals)
    messages = defaultdict(list)
    for problem in totals.problems:
        for path in [store.outcome.path for store in missing.get(problem.message, ())] or [problem.path]:
            messages[shown(path, folder)].append(problem.message)
    by_store = [messages[outcome.path] for outcome in totals.artifacts]
    refresh = refresh or shlex.join(["zarrtrail", "report", str(folder), "-o", str(real(page))])
    text = render_page(Run(totals, folder, facts, by_store, lineage, loose, gallery, refresh))
    page.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(page, text.encode(errors="backslashreplace"))
    return totals
