"""The report as one HTML file that needs no network."""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from zarrtrail.models.outcome import Summary
from zarrtrail.models.sizes import format_size
from zarrtrail.provenance import history
from zarrtrail.reports import details, drawing, savings
from zarrtrail.reports.facts import StoreFacts
from zarrtrail.reports.lineage import trace
from zarrtrail.reports.thumbnails import Thumbnail
from zarrtrail.shallow.outcomes import shown
from zarrtrail.store.documents import Json

_PICTURE_BYTES = 3_000_000
_DETAIL_BYTES = 4_500_000
_SCRIPTS = ("common.js", "details.js", "table.js", "graph.js")


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _fit_pictures(stores: Sequence[StoreFacts]) -> tuple[list[Thumbnail], list[Json]]:
    """The distinct thumbnails that fit, and each store's numbers for them. Stores take turns."""
    queue = sorted(
        (turn, index, key) for index, facts in enumerate(stores) for turn, key in enumerate(facts.thumbnails)
    )
    numbers: dict[str, int] = {}
    kept: list[Thumbnail] = []
    by_store: list[Json] = [{} for _ in stores]
    size = 0
    for _, index, key in queue:
        picture = stores[index].thumbnails[key]
        if (content := repr(picture)) not in numbers:
            if size + len(content) > _PICTURE_BYTES:
                continue
            size, numbers[content] = size + len(content), len(kept)
            kept.append(picture)
        by_store[index][key] = numbers[content]
    return kept, by_store


def render_page(summary: Summary, stores: Sequence[StoreFacts], folder: Path) -> str:
    """`stores[i]` describes `summary.artifacts[i]`, whose path is relative to `folder`."""
    messages = defaultdict(list)
    for problem in summary.problems:
        messages[problem.path].append(problem.message)
    problems = [messages[outcome.path] for outcome in summary.artifacts]
    troubled = {index for index, found in enumerate(problems) if found}
    vertices = trace(stores)
    in_order = sorted(range(len(stores)), key=lambda index: vertices[index].depth)
    ordered = [stores[index] for index in in_order]
    pictures, pictures_by_store = _fit_pictures(stores)
    script = "\n".join(map(_asset, _SCRIPTS))
    environment = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "size": format_size,
        "clip": details.clip,
        "number": "{:,}".format,
        "shown": lambda path: shown(path, folder),
    }
    return environment.get_template("page.html.j2").render(
        summary=summary,
        title=folder.name or str(folder),
        written=history.now(),
        stores=stores,
        results=Counter(outcome.result for outcome in summary.artifacts),
        index_of={outcome.path: index for index, outcome in enumerate(summary.artifacts)},
        troubled=troubled,
        row_order=sorted(in_order, key=lambda index: index not in troubled),
        first_shown=min(
            troubled, default=max(reversed(in_order), key=lambda i: bool(pictures_by_store[i]), default=None)
        ),
        steps=savings.recorded_steps(ordered),
        bars=savings.bars(ordered),
        lineage=drawing.draw_lineage(vertices, stores, troubled),
        geometry=drawing,
        pictures=pictures,
        pictures_shown=sum(map(len, pictures_by_store)),
        pictures_possible=sum(len(facts.thumbnails) + facts.capped for facts in stores),
        details=details.pack(stores, problems, pictures_by_store, folder, _DETAIL_BYTES),
        style=_asset("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
