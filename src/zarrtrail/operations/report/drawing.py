"""The lineage as cards and curves. Where there are too many stores, one card stands for several."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from zarrtrail.operations.report.facts import StoreFacts
from zarrtrail.operations.report.lineage import Vertex

CARD_WIDTH, CARD_HEIGHT, STEP_WIDTH = 176, 62, 92
_COLUMN, _ROW, _MARGIN = CARD_WIDTH + STEP_WIDTH + 44, CARD_HEIGHT + 46, 4
_MOST_ROWS = 8
_OUTSIDE = {
    "input": ("inputs", "read by the pipeline"),
    "absent": ("inputs", "no longer at its path"),
    "pin": ("pins", "kept safe by hard links"),
}


@dataclass(eq=False)
class Card:
    members: list[Vertex] = field(default_factory=list)
    x: int = 0
    y: int = 0
    title: str = ""
    lines: tuple[str, str] = ("", "")
    step: str = ""
    style: str = ""
    changed: bool = False


@dataclass(frozen=True)
class Drawing:
    cards: list[Card]
    curves: list[tuple[str, str]]  # kind, SVG path
    width: int
    height: int
    grouped: bool


def _name(vertex: Vertex) -> str:
    return posixpath.basename(vertex.location) or vertex.location


def _column(vertices: list[Vertex]) -> list[Card]:
    """With the finest grouping that fits."""
    groupings: list[Callable[[Vertex], Hashable]] = [
        lambda vertex: vertex,
        lambda vertex: (vertex.kind, vertex.step),
        lambda vertex: vertex.kind,
    ]
    for key in groupings:
        cards: dict[Hashable, Card] = defaultdict(Card)
        for vertex in vertices:
            cards[key(vertex)].members.append(vertex)
        if len(cards) <= _MOST_ROWS:
            break
    return list(cards.values())


def _label(card: Card, stores: Sequence[StoreFacts], troubled: set[int]) -> None:
    first, count = card.members[0], len(card.members)
    steps = {vertex.step for vertex in card.members if vertex.step}
    card.step = f"{len(steps)} steps" if len(steps) > 1 else "".join(steps)
    plural, note = _OUTSIDE.get(first.kind, ("stores", ""))
    card.title, card.style = _name(first) if count == 1 else f"{count:,} {plural}", first.kind
    if first.store is None:
        card.lines = ("intermediate" if steps else "input", note)
        if first.kind == "pin" and count == 1:
            card.title, card.lines = "Pinned source", (f"of {card.title}", note)
        elif first.kind == "pin":
            card.lines = ("", note)
        return
    indices = [vertex.store for vertex in card.members if vertex.store is not None]
    pixels = Counter(stores[index].pixels for index in indices)
    card.changed = bool(pixels["changed"] or pixels["new"])
    holders = list({holder: None for vertex in card.members for holder in vertex.holders})
    if first.kind == "shallow":
        where = _name(holders[0]) if len(holders) == 1 else f"{len(holders):,} sources"
        how = "pinned from" if all(holder.kind == "pin" for holder in holders) else "are in"
        card.lines = (f"shallow; pixels {how}", where) if holders else ("shallow", "source unknown")
    else:
        card.lines = ("full", "holds its own pixels") if first.kind == "full" else ("skipped", "")
    if affected := len(troubled.intersection(indices)):
        card.style += " troubled"
        card.title = f"⚠ {card.title}" if count == 1 else f"⚠ {affected:,} of {card.title}"


def _curve(kind: str, source: Card, target: Card) -> str:
    if kind == "made":
        x, y, level = source.x + CARD_WIDTH, source.y + CARD_HEIGHT // 2, target.y + CARD_HEIGHT // 2
        bend = target.x - STEP_WIDTH - 22
        return f"M{x},{y} C{x + 16},{y} {bend - 16},{level} {bend},{level} H{target.x - 2}"
    if kind == "pinned":
        return f"M{source.x + 24},{source.y + CARD_HEIGHT} L{target.x + 24},{target.y}"
    x, y = source.x + CARD_WIDTH // 2, source.y + CARD_HEIGHT
    # Along the gap below the card, so that the line crosses as few others as it can.
    to_x, gap = target.x + CARD_WIDTH // 2 + 30, y + (_ROW - CARD_HEIGHT) // 2
    to_y = target.y - 2 if target.y > source.y else target.y + CARD_HEIGHT + 2
    return f"M{x},{y} V{gap} H{to_x} V{to_y}"


def draw_lineage(vertices: Sequence[Vertex], stores: Sequence[StoreFacts], troubled: set[int]) -> Drawing:
    columns = defaultdict(list)
    for vertex in vertices:
        columns[vertex.depth].append(vertex)
    # A step whose inputs are unknown stands left of the first column.
    indent = STEP_WIDTH + 22 if any(vertex.step for vertex in columns[0]) else 0
    card_of: dict[Vertex, Card] = {}

    def order(card: Card) -> tuple[bool, float]:
        heights = [card_of[p].y for vertex in card.members for p in vertex.parents if p in card_of]
        return card.members[0].kind == "pin", sum(heights) / max(1, len(heights))

    for number in sorted(columns):
        for row, card in enumerate(sorted(_column(columns[number]), key=order)):
            card.x, card.y = _MARGIN + indent + number * _COLUMN, _MARGIN + row * _ROW
            _label(card, stores, troubled)
            card_of |= dict.fromkeys(card.members, card)
    links: dict[tuple[str, Card, Card], None] = {}
    for vertex, card in card_of.items():
        links |= {
            ("pinned" if vertex.kind == "pin" else "made", card_of[p], card): None for p in vertex.parents
        }
        links |= {
            ("pixels", card, card_of[holder]): None for holder in (*vertex.holders, *vertex.label_holders)
        }
    cards = list(dict.fromkeys(card_of.values()))
    return Drawing(
        cards,
        [(kind, _curve(kind, source, target)) for kind, source, target in links if source is not target],
        max((card.x for card in cards), default=0) + CARD_WIDTH + _MARGIN,
        max((card.y for card in cards), default=0) + CARD_HEIGHT + 28,
        grouped=len(cards) < len(vertices),
    )
