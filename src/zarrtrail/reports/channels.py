"""How an image wants to be shown: the channels, colours and windows in its `omero` metadata."""

import math
import re
from typing import Any, NamedTuple

from zarrtrail.files.documents import Json

_MOST_CHANNELS = 6
_DISTINCT = ("#e040e0", "#30d930", "#3c8cff")
_RGB = ("#ff0000", "#00ff00", "#0000ff")


class Channel(NamedTuple):
    number: int
    name: str
    colour: str
    window: tuple[float, float] | None  # the values shown as black and as the full colour; None to stretch


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _window(entry: Json) -> tuple[float, float] | None:
    start, end = (_object(entry.get("window")).get(key) for key in ("start", "end"))
    if not (isinstance(start, int | float) and isinstance(end, int | float) and 0 < end - start < math.inf):
        return None
    return (end, start) if entry.get("inverted") is True else (start, end)


def shown_channels(ngff: Json, count: int, *, eight_bit: bool) -> list[Channel]:
    """The active channels. Metadata that does not describe exactly `count` channels is not used."""
    listed = _object(ngff.get("omero")).get("channels")
    described = isinstance(listed, list) and len(listed) == count
    entries = [_object(entry) for entry in listed or ()] if described else [{}] * min(count, len(_DISTINCT))
    active = [number for number, entry in enumerate(entries) if entry.get("active") is not False] or [0]
    colours = ("#ffffff",) if len(active) == 1 else _RGB if eight_bit and count == 3 else _DISTINCT
    found = []
    for turn, number in enumerate(active[:_MOST_CHANNELS]):
        entry = entries[number]
        given = re.fullmatch(r"#?([0-9a-f]{6})(?:[0-9a-f]{2})?", str(entry.get("color")).lower())
        colour = f"#{given[1]}" if given else colours[turn % len(colours)]
        found.append(Channel(number, str(entry.get("label") or f"channel {number}"), colour, _window(entry)))
    return found


def default_index(ngff: Json, letter: str, size: int) -> int:
    """The plane or time point to show: the image's own choice, or else the middle plane at the start."""
    given = _object(_object(ngff.get("omero")).get("rdefs")).get(f"default{letter.upper()}")
    return given if isinstance(given, int) and 0 <= given < size else size // 2 if letter == "z" else 0
