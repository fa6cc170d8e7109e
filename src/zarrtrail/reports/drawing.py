"""The lineage as cards and curves. Where there are too many stores, one card stands for several."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from zarrtrail.provenance.lineage import Lineage
from zarrtrail.reports.facts import StoreFacts
from zarrtrail.reports.vertices import Vertex, trace
from zarrtrail.steps.job_notes import FailedJob

CARD_WIDTH, CARD_HEIGHT, STEP_WIDTH = 176, 62, 92
_COLUMN, _ROW, _MARGIN = CARD_WIDTH + STEP_WIDTH + 44, CARD_HEIGHT + 34, 4
_MOST_ROWS = 8
_PLURALS = {"file": "files", "failed": "results"}
_LINES = {
    "full": ("full", "holds its own pixels"),
    "linked": ("linked", "opens in any tool"),
    "shallow": ("holds only what is new", ""),
    "skipped": ("skipped", ""),
    "input": ("input", "read by the pipeline"),
    "absent": ("input", "no longer at its path"),
    "file": ("file", ""),
    "lost": ("its pixels are lost", ""),
    "failed": ("its job failed", "not made"),
}


@dataclass(eq=False)
class Card:
    members: list[Vertex] = field(default_factory=list)
    x: int = 0
    y: int = 0
    title: str = ""
    lines: tuple[str, str] = ("", "")
    style: str = ""
    steps: list[str] = field(default_factory=list)
    changed: set[str] = field(default_factory=set)  # the steps that changed pixels


@dataclass(frozen=True)
class Drawing:
    cards: list[Card]
    curves: list[tuple[str, str]]  # kind, SVG path
    width: int
    height: int
    grouped: bool


def _names(vertices: Sequence[Vertex]) -> dict[Vertex, str]:
    """The name of each vertex, with its folder where that is needed to tell two apart."""
    uses = Counter(map(posixpath.basename, {vertex.location for vertex in vertices}))
    names = {}
    for vertex in vertices:
        parts = vertex.location.split("/")
        names[vertex] = "/".join(parts[-2:]) if uses[parts[-1]] > 1 else parts[-1]
    return names


def _column(vertices: list[Vertex]) -> list[Card]:
    """The cards of one column, in the finest grouping that fits."""
    groupings: list[Callable[[Vertex], Hashable]] = [
        lambda vertex: vertex,
        lambda vertex: (vertex.kind, *vertex.steps),
        lambda vertex: vertex.kind,
    ]
    for key in groupings:
        cards: dict[Hashable, Card] = defaultdict(Card)
        for vertex in vertices:
            cards[key(vertex)].members.append(vertex)
        if len(cards) <= _MOST_ROWS:
            break
    return list(cards.values())


def _label(card: Card, names: dict[Vertex, str], troubled: set[int]) -> None:
    first = card.members[0]
    count = len(card.members)
    steps = list(dict.fromkeys(title for vertex in card.members for title in vertex.steps))
    card.steps = steps if len(steps) <= 2 else [f"{len(steps)} steps"]
    card.changed = {title for vertex in card.members for title, changed in vertex.steps.items() if changed}
    card.changed |= set(card.steps) if card.changed and len(steps) > 2 else set()
    plural = "stores" if first.store is not None else _PLURALS.get(first.kind, "inputs")
    card.title = names[first] if count == 1 else f"{count:,} {plural}"
    card.style = first.kind
    card.lines = _LINES[first.kind]
    if steps and first.kind in ("input", "absent"):
        card.lines = ("intermediate", card.lines[1])
    sources = list({source: None for vertex in card.members for source in vertex.sources})
    if sources and first.kind != "lost":
        where = names[sources[0]] if len(sources) == 1 else f"{len(sources):,} stores"
        pinned = "a copy of " if all(source.only_pinned for source in sources) else ""
        card.lines = ("unchanged pixels are in", pinned + where)
    affected = sum(vertex.store in troubled for vertex in card.members)
    if affected:
        card.style += " troubled"
        card.title = f"⚠ {card.title}" if count == 1 else f"⚠ {affected:,} of {card.title}"


def _curve(kind: str, source: Card, target: Card) -> str:
    if kind == "made":
        x = source.x + CARD_WIDTH
        y = source.y + CARD_HEIGHT // 2
        level = target.y + CARD_HEIGHT // 2
        bend = target.x - STEP_WIDTH - 22
        return f"M{x},{y} C{x + 16},{y} {bend - 16},{level} {bend},{level} H{target.x - 2}"
    x = source.x + CARD_WIDTH // 2
    y = source.y + CARD_HEIGHT
    # Through the gaps between rows and columns: a line behind a card would seem to end there.
    to_x = target.x + CARD_WIDTH // 2 + 30
    gap = (_ROW - CARD_HEIGHT) // 2
    if target.y == source.y + _ROW:
        return f"M{x},{y} v{gap} H{to_x} V{target.y - 2}"
    below = target.y + CARD_HEIGHT
    detour = "" if target.y == source.y else f"H{target.x + CARD_WIDTH + 5} V{below + gap}"
    return f"M{x},{y} v{gap} {detour} H{to_x} V{below + 2}"


def _align_first_column(cards: list[Card], card_of: dict[Vertex, Card]) -> None:
    """Move each input down to the first store that was made from it."""
    first_use: dict[Card, int] = {}
    for vertex, card in card_of.items():
        for parent in vertex.parents:
            first_use.setdefault(card_of[parent], card.y)
    free = _MARGIN
    for card in cards:
        card.y = max(free, first_use.get(card, free))
        free = card.y + _ROW


def draw_lineage(
    lineage: Lineage, stores: Sequence[StoreFacts], troubled: set[int], failures: Sequence[FailedJob]
) -> Drawing:
    vertices = trace(lineage, stores, failures)
    columns = defaultdict(list)
    for vertex in vertices:
        columns[vertex.depth].append(vertex)
    # A step whose inputs are unknown stands left of the first column.
    indent = STEP_WIDTH + 22 if any(vertex.steps for vertex in columns[0]) else 0
    card_of: dict[Vertex, Card] = {}

    names = _names(vertices)

    def lane(card: Card) -> int:
        heights = (card_of[p].y for vertex in card.members for p in vertex.parents if p in card_of)
        return min(heights, default=_MARGIN)

    for number in sorted(columns):
        free = _MARGIN
        for card in sorted(_column(columns[number]), key=lane):
            card.x = _MARGIN + indent + number * _COLUMN
            card.y = max(free, lane(card))
            free = card.y + _ROW
            _label(card, names, troubled)
            card_of |= dict.fromkeys(card.members, card)
    cards = list(dict.fromkeys(card_of.values()))
    _align_first_column([card for card in cards if card.x == cards[0].x], card_of)
    links: dict[tuple[str, Card, Card], None] = {}
    for vertex, card in card_of.items():
        links |= {("made", card_of[p], card): None for p in vertex.parents}
        links |= {
            ("pixels", card, card_of[source]): None for source in (*vertex.sources, *vertex.label_sources)
        }
    return Drawing(
        cards,
        [(kind, _curve(kind, source, target)) for kind, source, target in links if source is not target],
        max((card.x for card in cards), default=0) + CARD_WIDTH + 2 * _MARGIN,
        max((card.y for card in cards), default=0) + CARD_HEIGHT + 28,
        grouped=len(cards) < len(vertices),
    )
