"""Writing the page, the summary and the batch report of the stores that a pipeline made."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from zarrtrail.biomero.projection import OWN_IMAGE
from zarrtrail.biomero.reports import batch_report
from zarrtrail.files import names
from zarrtrail.files.access import Permissions, Readers, readers_of
from zarrtrail.files.documents import write_model
from zarrtrail.files.durable import write_atomic
from zarrtrail.files.paths import real
from zarrtrail.files.workers import Workers
from zarrtrail.forms.outcomes import shown
from zarrtrail.forms.protecting import unprotected_message
from zarrtrail.forms.summary import summarize, with_sharing_counted
from zarrtrail.models.outcome import Problem, Summary
from zarrtrail.models.snapshot import Roots
from zarrtrail.provenance.lineage import Lineage
from zarrtrail.provenance.steps import RecordedStep
from zarrtrail.reports.facts import StoreFacts, gather
from zarrtrail.reports.gallery import Gallery, draw_gallery, without_pictures
from zarrtrail.reports.page import Links, PageFacts, render_page
from zarrtrail.reports.sources import missing_sources
from zarrtrail.reports.subject import Subject


def _read(
    subject: Subject, workers: Workers, search: Sequence[Path] = (), roots: Roots | None = None
) -> tuple[list[StoreFacts], Lineage]:
    facts, lineage = gather(subject.stores, list(map(RecordedStep, subject.steps)), workers, search, roots)
    for store, outcome in zip(facts, with_sharing_counted(store.outcome for store in facts), strict=True):
        # Pixels that are lost are not saved.
        store.outcome = (
            outcome.model_copy(update={"bytes_before": outcome.bytes_after}) if store.is_lost else outcome
        )
    return facts, lineage


def _page_facts(subject: Subject, facts: list[StoreFacts], lineage: Lineage, gallery: Gallery) -> PageFacts:
    folder = subject.folder
    missing = missing_sources(facts, folder)
    found = [
        *(job.as_problem() for job in subject.failures),
        *subject.problems,
        *(Problem(path=needing[0].outcome.path, message=message) for message, needing in missing.items()),
        *(Problem(path=store.outcome.path, message=text) for store in facts for text in store.problems),
        *(
            Problem(path=store.outcome.path, message=unprotected_message(folder))
            for store in facts
            if store.can_be_protected
        ),
    ]
    totals = summarize([store.outcome for store in facts], folder, found)
    messages = defaultdict(list)
    for problem in totals.problems:
        for path in [store.outcome.path for store in missing.get(problem.message, ())] or [problem.path]:
            messages[shown(path, folder)].append(problem.message)
    by_store = [messages[outcome.path] for outcome in totals.artifacts]
    loose = list(map(RecordedStep, subject.steps))
    return PageFacts(totals, folder, facts, by_store, lineage, loose, subject.failures, gallery)


def served_facts(
    subject: Subject, workers: Workers, links: Links, search: Sequence[Path], roots: Roots
) -> PageFacts:
    """What the page of `serve` tells. It asks the server for each picture that it needs."""
    facts, lineage = _read(subject, workers, search, roots)
    return _page_facts(subject, facts, lineage, Gallery())._replace(links=links)


def write_reports(
    subject: Subject,
    workers: Workers,
    *,
    page: Path,
    summary: Path | None = None,
    batch: Path | None = None,
    image: str | None = None,
    home: Path | None = None,
    refresh: str | None = None,
    reads_pixels: bool = True,
    is_portable: bool = False,
) -> Summary:
    """Write the reports. The paths in receipts are relative to the batch report.

    `home` holds the pipeline's own files if the subject's folder does not, and `refresh` is the command that
    writes the page again. Without `reads_pixels`, the page has no pictures. A page that `is_portable` names
    the stores only by their paths from the subject's folder.
    """
    facts, lineage = _read(subject, workers)
    gallery = draw_gallery(facts, workers) if reads_pixels else without_pictures(facts)
    told = _page_facts(subject, facts, lineage, gallery)
    if batch:
        above = real(batch.parent)
        listed = zip(subject.stores, facts, strict=True)
        examined = [store for store, known in listed if known.for_batch and above in store.parents]
        write_model(batch, batch_report(above, examined, image or OWN_IMAGE))
    if summary:
        write_model(summary, told.summary)
    places = dict.fromkeys(str(place) for place in (subject.folder, home) if place and place.is_dir())
    refresh = refresh or shlex.join(["zarrtrail", "report", *places, "-o", str(real(page))])
    text = render_page(told._replace(refresh=refresh, is_portable=is_portable))
    page.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(page, text.encode(errors="backslashreplace"))
    _close_to_other_readers(real(page), [store.root for store in facts])
    return told.summary


def _close_to_other_readers(page: Path, stores: Sequence[Path]) -> None:
    """Close the page, which shows pixels, to those who cannot read every store."""
    own = Permissions.of(page)
    readers = Readers(own.user, None, everyone=True)
    for store in stores:
        document = next((store / name for name in names.NODE_FILES if (store / name).exists()), store)
        with suppress(OSError):  # it is gone
            readers = readers.shared_with(readers_of(document, beside=page.parent))
    readers._replace(user=own.user).admit_to(page, own.mode)
