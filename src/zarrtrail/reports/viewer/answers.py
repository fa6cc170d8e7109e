"""The viewer's requests: the stores, their fields, and the pictures of one field."""

import json
import logging
import threading
from collections.abc import Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files.documents import Json
from zarrtrail.forms.outcomes import shown
from zarrtrail.models.base import stays_inside
from zarrtrail.models.errors import InputError
from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.ngff.discovery import field_paths
from zarrtrail.provenance.references import lies_in
from zarrtrail.reports.canvas import Canvas
from zarrtrail.reports.channels import Channel
from zarrtrail.reports.thumbnails import Painter, encoded, encoded_outlines
from zarrtrail.reports.viewer.fields import Tile
from zarrtrail.reports.viewer.opened import OpenedField, open_field
from zarrtrail.view.answers import Reply
from zarrtrail.view.served import Catalogue, Served

logger = logging.getLogger(__name__)

Query = Mapping[str, str]

_AT_ONCE = 2  # pictures that are being drawn; this bounds the memory
_KEPT_FIELDS = 8
_THUMBNAIL_EDGE = 320


def _json(value: object) -> Reply:
    return Reply("application/json", json.dumps(value).encode())


def _wanted_channels(query: Query) -> list[int] | None:
    return (
        [int(part) for part in query["channels"].split(",") if part.isdigit()]
        if "channels" in query
        else None
    )


class _Layer(NamedTuple):
    """One channel of a tile, as the script asks for it."""

    number: int
    low: float
    high: float
    spots: bool

    def channel(self, canvas: Canvas) -> Channel:
        return canvas.channels[self.number]._replace(window=(self.low, self.high), has_spots=self.spots)


class Viewer:
    """Answers the requests of the viewer's script. Any thread may call it."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._open = lru_cache(_KEPT_FIELDS)(open_field)
        self._warn_once = lru_cache(256)(partial(logger.warning, "%s"))
        self._turns = threading.Semaphore(_AT_ONCE)

    def answer(self, name: str, query: Query) -> Reply | None:
        if name == "stores":
            return _json({name: str(store.path) for name, store in self._catalogue.stores.items()})
        if name == "fields":
            return _json(self._fields(self._store(query)))
        if name == "input":  # hashing takes long and little memory, so it keeps no picture waiting
            return _json(self._field(query).is_input_as_it_was)
        draw = {"field": self._describe, "tile": self._tile, "thumbnail": self._thumbnail}.get(name)
        with self._turns:
            return draw(query) if draw else None

    def _store(self, query: Query) -> Served:
        name = query.get("store", "")
        if name not in self._catalogue.stores:
            raise InputError(f"No store named {name} is served.")
        return self._catalogue.stores[name]

    def _field(self, query: Query) -> OpenedField:
        store, path = self._store(query), query.get("image", ".")
        if not ((path == "." or stays_inside(path)) and lies_in(path, store.top)):
            raise InputError(f"{store.path.name} has no image {path}.")
        return self._open(store.files(), path, self._catalogue)

    def _fields(self, served: Served) -> Json:
        store = served.files().store
        is_plate = "plate" in ngff_in(store.attributes("."))
        return {"paths": field_paths(store, served.top), "isPlate": is_plate}

    def _describe(self, query: Query) -> Reply:
        field = self._field(query)
        choices = field.comparisons()
        chosen = query["compare"] if query.get("compare") in choices else choices[0]
        sides = {"alone": ["own"], "beside": ["input", "own"], "over": ["over"]}[chosen]
        image = field.input
        for trouble in field.labels.troubles:
            self._warn_once(trouble)
        return _json(
            {
                "comparisons": choices,
                "compare": chosen,
                "panes": [
                    {"side": side, **field.view(side).describe(_wanted_channels(query))} for side in sides
                ],
                "input": image
                and {
                    "path": shown(str(image.files.store.root / image.node.path), Path.cwd()),
                    "step": image.step,
                },
                "partOfInput": field.part_of_input() if chosen == "beside" else None,
                "whyNoInput": field.why_no_input,
                "troubles": field.labels.troubles,
                "version": field.version,
            }
        )

    def _tile(self, query: Query) -> Reply:
        view = self._field(query).view(query.get("side", "own"))
        try:
            position = {letter: int(query[letter]) for letter in "zt" if letter in query}
            tile = Tile(int(query["column"]), int(query["row"]), float(query["step"]), position)
            label = int(query["label"]) if "label" in query else None
            channels = [_Layer(**layer).channel(view.canvas) for layer in json.loads(query.get("mix", "[]"))]
        except (LookupError, TypeError, ValueError):
            raise InputError("This is no tile of this field. Reload the page.") from None
        if label is not None:
            return Reply("image/png", encoded_outlines(view.label_tile(tile, label)))
        picture = view.image_tile(tile, channels)
        if tile.step <= 1:  # what people judge at full resolution must have no artefacts
            return Reply("image/png", encoded(picture, "png", compress_level=1))
        return Reply("image/jpeg", encoded(picture, "jpeg", quality=90, subsampling=0))

    def _thumbnail(self, query: Query) -> Reply:
        field = self._field(query)
        painter = Painter(_THUMBNAIL_EDGE)
        return _json(
            painter.draw(field.pixels, field.node, field.labels.readable, is_changed="changed" in query)
        )
