"""The report as one HTML file that needs no network."""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from zarrtrail.forms.outcomes import shown
from zarrtrail.models.advice import mode_for_stable_data
from zarrtrail.models.outcome import Summary
from zarrtrail.models.sizes import format_size
from zarrtrail.provenance import history
from zarrtrail.provenance.lineage import Lineage
from zarrtrail.provenance.steps import RecordedStep
from zarrtrail.reports import details, drawing, effects, overview, sources
from zarrtrail.reports.facts import StoreFacts
from zarrtrail.reports.gallery import Gallery
from zarrtrail.reports.sharing import sharing
from zarrtrail.steps.job_notes import FailedJob

_MOST_DETAILED_STEPS = 200
_SCRIPTS = ("common.js", "address.js", "images.js", "details.js", "table.js", "graph.js")


class Links(NamedTuple):
    """What the page of `serve` knows of its server."""

    names: Sequence[str]  # of the report's stores in its URLs
    served: Mapping[str, str]  # the path of each store or group that is served, by its name
    base: str
    tunnel: str
    opens_viewer: bool  # only parts of stores are served, and those have no report


class PageFacts(NamedTuple):
    """All that the page tells. `stores`, `problems` and the summary's artifacts are in the same order."""

    summary: Summary
    folder: Path
    stores: Sequence[StoreFacts]
    problems: Sequence[list[str]]
    lineage: Lineage
    loose: Sequence[RecordedStep]
    failures: Sequence[FailedJob]
    gallery: Gallery
    refresh: str = ""
    is_portable: bool = False
    links: Links | None = None  # if the page is served, and not saved


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@pass_context
def _shown(context: Context, path: str) -> str:
    return shown(path, context["folder"])


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # a command compiles each template for one use
    )
    environment.filters |= {
        "size": format_size,
        "clip": details.clip,
        "number": "{:,}".format,
        "counted": _counted,
        "shown": _shown,
    }
    return environment


def _by_rule(failures: Sequence[FailedJob]) -> dict[str, list[FailedJob]]:
    found = defaultdict(list)
    for job in failures:
        found[job.rule].append(job)
    return dict(found)


def render_page(run: PageFacts) -> str:
    """The page's HTML."""
    summary = run.summary
    stores = run.stores
    gallery = run.gallery
    troubled = {number for number, found in enumerate(run.problems) if found}
    order = sorted(
        range(len(stores)), key=lambda number: run.lineage.datasets[str(stores[number].root)].depth
    )
    work = overview.work_done(stores, order, run.loose)
    listed = [step.jobs for step in work[:_MOST_DETAILED_STEPS]]
    script = "\n".join(map(_asset, _SCRIPTS))
    return (
        templates()
        .get_template("page.html.j2")
        .render(
            **run._asdict(),
            title=run.folder.name or str(run.folder),
            checked=history.now(),
            number_of={outcome.path: number for number, outcome in enumerate(summary.artifacts)},
            troubled=troubled,
            row_order=sorted(order, key=lambda number: number not in troubled),
            first_shown=min(
                troubled, default=max(reversed(order), key=lambda n: stores[n] in gallery.of, default=None)
            ),
            forms=Counter(facts.form for facts in stores),
            unprotected=sources.by_source(stores, lambda need: need.unprotected and not need.missing),
            mode_for_stable_data=mode_for_stable_data(summary),
            work=work,
            failed=_by_rule(run.failures),
            sharing=sharing(stores, run.folder),
            listed=len(listed),
            bars=overview.bars([stores[number] for number in order]),
            graph=drawing.draw_lineage(run.lineage, stores, troubled, run.failures),
            wording=effects,
            geometry=drawing,
            details=details.pack(
                stores, run.problems, listed, gallery, run.folder, is_portable=run.is_portable
            ),
            style=_asset("page.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )
