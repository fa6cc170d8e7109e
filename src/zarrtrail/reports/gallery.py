"""Which images get a thumbnail. Changed ones come first, and stores take turns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from zarrtrail.files import limits
from zarrtrail.files.workers import Workers
from zarrtrail.forms.sources import SourceError
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import UnsupportedError, describe
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.reports.facts import StoreFacts
from zarrtrail.reports.images import ShownNode, by_interest
from zarrtrail.reports.planes import StoredPixels
from zarrtrail.reports.thumbnails import Painter, Thumbnail, why_not_drawn
from zarrtrail.view.losses import LostChunkError

MOST_THUMBNAILS = 240
_MOST_LARGE = 48
_PAGE_BYTES = 3_000_000
# Past its first picture and its changed images, a store gets more only while they are cheap to read.
SPARE_BYTES = 64 * limits.MIB


@dataclass
class Gallery:
    """The page's pictures. Equal layers are held once, and referred to by number."""

    layers: dict[str, int] = field(default_factory=dict)
    thumbnails: list[Any] = field(default_factory=list)
    # By store and image: the number of its thumbnail, or why it has none.
    of: dict[StoreFacts, dict[str, int | str]] = field(default_factory=lambda: defaultdict(dict))
    left_out: int = 0

    def add(self, thumbnail: Thumbnail) -> int:
        def layer(uri: str) -> int:
            return self.layers.setdefault(uri, len(self.layers))

        uri, caption, channels, outlines, remarks = thumbnail
        numbered = [(name, colour, layer(outline)) for name, colour, outline in outlines]
        self.thumbnails.append((layer(uri), caption, channels, numbered, remarks))
        return len(self.thumbnails) - 1


def _queue(stores: Sequence[StoreFacts]) -> list[tuple[StoreFacts, ShownNode, bool]]:
    """Each image with its store, and whether it is worth a large read."""
    ranked = []
    for facts in stores:
        for turn, part in enumerate(by_interest(facts.parts)):
            changed = part.state in ("changed", "geometry", "earlier")
            # Where a step changed every field, the other stores must still get their turn.
            ranked.append(((turn > 0, not changed, turn), (facts, part, turn < (4 if changed else 1))))
    return [entry for _, entry in sorted(ranked, key=lambda pair: pair[0])]


def draw_gallery(stores: Sequence[StoreFacts], workers: Workers) -> Gallery:
    """Draw the page's thumbnails. An image that cannot be read becomes a problem of its store."""
    gallery = Gallery()
    queue = _queue(stores)
    painter = Painter(320 if len(queue) <= _MOST_LARGE else 160)
    opened = dict[StoreFacts, StoredPixels]()
    chosen = queue[:MOST_THUMBNAILS]
    last = {facts: part for facts, part, _ in chosen}
    for facts, part, wanted in chosen:
        if sum(map(len, gallery.layers)) < _PAGE_BYTES and (wanted or painter.decoded < SPARE_BYTES):
            found: int | str
            try:
                if facts not in opened:
                    store = ShallowStore(open_hierarchy(facts.root), Identifier(workers))
                    opened[facts] = StoredPixels(store, is_damaged=bool(facts.problems))
                labels = [label.node for label in part.labels]
                is_changed = part.state in ("changed", "earlier")
                found = gallery.add(painter.draw(opened[facts], part.node, labels, is_changed=is_changed))
            except (SourceError, LostChunkError, UnsupportedError) as error:
                found = why_not_drawn(error)
            except Exception as error:  # even a fault of ours in one image must not cost the page
                found = "it cannot be read"
                facts.problems = facts.problems or [describe(error).removeprefix(f"{facts.root}/")]
            gallery.of[facts][part.node.path] = found
        if last[facts] is part:
            opened.pop(facts, None)
    gallery.left_out = len(queue) - sum(map(len, gallery.of.values()))
    return gallery


def without_pictures(stores: Sequence[StoreFacts]) -> Gallery:
    """The gallery of a page that is written where no pixel is to be read, as on a login node."""
    gallery = Gallery()
    for facts, part, _ in _queue(stores)[:MOST_THUMBNAILS]:
        gallery.of[facts][part.node.path] = "this page was written on the login node, which reads no pixel"
    return gallery
