"""The viewer's requests: the stores, their fields, and the pictures of one field."""

import json
import threading
from collections.abc import Mapping
from functools import cached_property, lru_cache
from pathlib import Path

from zarrtrail.files.documents import Json
from zarrtrail.forms.outcomes import shown
from zarrtrail.models.base import stays_inside
from zarrtrail.models.errors import InputError
from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.ngff.discovery import field_paths, with_unlisted_labels
from zarrtrail.provenance.references import lies_in
from zarrtrail.reports.canvas import Canvas
from zarrtrail.reports.channels import Channel
from zarrtrail.reports.thumbnails import Painter, encoded, encoded_outlines
from zarrtrail.reports.viewer.fields import FieldView, Tile
from zarrtrail.reports.viewer.inputs import InputImage, input_of, is_as_it_was
from zarrtrail.reports.viewer.pixels import ServedPixels
from zarrtrail.view.answers import Reply
from zarrtrail.view.files import FullFiles
from zarrtrail.view.served import Catalogue, Served

Query = Mapping[str, str]

_AT_ONCE = 2  # pictures that are being drawn; this bounds the memory
_KEPT_FIELDS = 8
_THUMBNAIL_EDGE = 320


def _json(value: object) -> Reply:
    return Reply("application/json", json.dumps(value).encode())


class _Field:
    """An image or a lone mask, with its labels and its input."""

    def __init__(self, files: FullFiles, path: str, catalogue: Catalogue) -> None:
        store = files.store
        nodes = with_unlisted_labels(store, path) if store.is_node(path) else []
        if not nodes or nodes[0].path != path:
            raise InputError(f"{store.root.name} has no image {path}.")
        self._catalogue = catalogue
        self.pixels = ServedPixels(files)
        self.node, *self.labels = nodes
        self.input: InputImage | None = None
        self.why_no_input = ""
        try:
            self.input = input_of(store, self.node, catalogue)
        except InputError as error:
            self.why_no_input = str(error)
        self.view = lru_cache(self._view)

    def _view(self, side: str) -> FieldView:
        """The field itself, its `input`, or the field as outlines `over` its input."""
        if side == "own":
            return FieldView(Canvas(self.pixels, self.node, [(self.pixels, label) for label in self.labels]))
        if not self.input:
            raise InputError("The input of this image is not known.")
        labels = [(self.pixels, self.node)] if side == "over" else []
        return FieldView(Canvas(ServedPixels(self.input.files), self.input.node, labels))

    @cached_property
    def is_input_as_it_was(self) -> bool | None:
        return is_as_it_was(self.input, self._catalogue) if self.input else None

    def comparisons(self) -> list[str]:
        """The ways to show it with its input, the most useful first."""
        if not self.input:
            return ["alone"]
        if self.node.role == "label":
            return ["over", "beside", "alone"]
        canvas = self.view("own").canvas
        may_be_a_mask = canvas.dtype.kind in "biu" and len(canvas.channels) == 1
        with_input = ["beside", "over"] if may_be_a_mask else ["beside"]
        return ["alone", *with_input] if self.input.is_inherited else [*with_input, "alone"]


def _wanted_channels(query: Query) -> list[int] | None:
    return (
        [int(part) for part in query["channels"].split(",") if part.isdigit()]
        if "channels" in query
        else None
    )


def _channel(canvas: Canvas, number: int, low: float, high: float, has_spots: bool) -> Channel:
    return canvas.channels[number]._replace(window=(low, high), has_spots=has_spots)


class Viewer:
    """Answers the requests of the viewer's script. Any thread may call it."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._open = lru_cache(_KEPT_FIELDS)(_Field)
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

    def _field(self, query: Query) -> _Field:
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
                "whyNoInput": field.why_no_input,
            }
        )

    def _tile(self, query: Query) -> Reply:
        view = self._field(query).view(query["side"])
        position = {letter: int(query[letter]) for letter in "zt" if letter in query}
        tile = Tile(int(query["column"]), int(query["row"]), float(query["step"]), position)
        if "label" in query:
            return Reply("image/png", encoded_outlines(view.label_tile(tile, int(query["label"]))))
        picture = view.image_tile(tile, [_channel(view.canvas, *shown) for shown in json.loads(query["mix"])])
        if tile.step <= 1:  # what people judge at full resolution must have no artefacts
            return Reply("image/png", encoded(picture, "png", compress_level=1))
        return Reply("image/jpeg", encoded(picture, "jpeg", quality=90, subsampling=0))

    def _thumbnail(self, query: Query) -> Reply:
        field = self._field(query)
        painter = Painter(_THUMBNAIL_EDGE)
        return _json(painter.draw(field.pixels, field.node, field.labels, is_changed="changed" in query))
