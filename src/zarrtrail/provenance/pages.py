"""The pages of a logbook, followed back into one history."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from zarrtrail.files.documents import Json
from zarrtrail.models.logbook import Page
from zarrtrail.provenance import history
from zarrtrail.provenance.logbook import Logbook, page_in
from zarrtrail.provenance.steps import entries


def pointers(steps: Iterable[Json]) -> list[str]:
    """The pages that hold what these steps of a store do not repeat."""
    return [str(step[history.EARLIER]) for step in steps if history.EARLIER in step]


def steps_of(page: Page) -> list[Json]:
    return [*page.inherited, *filter(None, [page.step])]


def pages_behind(first: Iterable[str], logbooks: Sequence[Logbook]) -> Iterator[Page]:
    """These pages, and all that lie behind them, each once."""
    pending = list(first)
    seen = set()
    while pending:
        name = pending.pop()
        page = None if name in seen else page_in(logbooks, name)
        seen.add(name)
        if page:
            yield page
            pending += [*page.after, *pointers(page.inherited)]


def joined(histories: Iterable[Sequence[Json]]) -> list[Json]:
    """One history, in which a job that wrote both a store and a plain result stands once."""
    steps = history.merged(histories)

    def wrote_a_store(step: Json) -> bool:
        return not history.written_node(step).keys().isdisjoint(("path", history.NODE))

    in_stores = {history.run_of(step) for step in steps if history.RECORDED in step and wrote_a_store(step)}
    return [step for step in steps if wrote_a_store(step) or history.run_of(step) not in in_stores]


def history_of(page: str, logbooks: Sequence[Logbook]) -> list[Json]:
    """The steps of a plain result, back to the raw data."""
    pages = list(pages_behind([page], logbooks))
    own = pages[0].step if pages else None
    earlier = joined([*map(steps_of, pages[1:]), pages[0].inherited if pages else ()])
    return [*earlier, *filter(None, [own])]


def completed(steps: Sequence[Json], logbooks: Sequence[Logbook]) -> list[Json]:
    """A store's steps with those that it has left in the logbook."""
    pages = list(pages_behind(pointers(steps), logbooks))
    return joined([steps, *map(steps_of, pages)]) if pages else list(steps)


def checksums_named(step: Mapping[str, object]) -> Iterator[str]:
    for key in ("inputs", "outputs", "environment", "snakemake:snakefile", history.ALSO_GIVEN):
        yield from (str(entry["checksum"]) for entry in entries(step.get(key)) if "checksum" in entry)


def take_over(own: Logbook, other: Logbook, steps: Iterable[Json], pages: Iterable[str] = ()) -> None:
    """Copy from another logbook all that these steps and pages refer to, so that `own` needs no other."""
    pending = list(pages)

    def follow(followed: Iterable[Json]) -> None:
        for step in followed:
            pending.extend(pointers([step]))
            for checksum in checksums_named(step):
                own.take_over(other, checksum)

    follow(steps)
    while pending:
        name = pending.pop()
        page = None if own.page(name) else other.page(name)
        if page:
            own.add_page(page)
            pending += [*page.after, *page.after_edits]
            follow(steps_of(page))
