"""How an image wants to be shown: the channels, colours and windows in its `omero` metadata."""

import math
import re
from typing import Any, NamedTuple

from zarrtrail.files.documents import Json

_MOST_SHOWN = 6
_MOST_LISTED = 500
_DISTINCT = ("#e040e0", "#30d930", "#3c8cff", "#ff9a1f", "#1fe0e0", "#e8e030")
_RGB = ("#ff0000", "#00ff00", "#0000ff")


class Channel(NamedTuple):
    number: int
    name: str
    colour: str
    window: tuple[float, float] | None  # the values shown as black and as the full colour; None to stretch
    is_shown: bool = True  # unless the user chooses others
    has_spots: bool = False  # a small picture keeps its brightest values, so that they do not vanish


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _window(entry: Json) -> tuple[float, float] | None:
    start, end = (_object(entry.get("window")).get(key) for key in ("start", "end"))
    if not (isinstance(start, int | float) and isinstance(end, int | float) and 0 < end - start < math.inf):
        return None
    return (end, start) if entry.get("inverted") is True else (start, end)


def _declared_colour(entry: Json) -> str | None:
    given = re.fullmatch(r"#?([0-9a-f]{6})(?:[0-9a-f]{2})?", str(entry.get("color")).lower())
    return f"#{given[1]}" if given else None


def channels_of(ngff: Json, count: int, *, eight_bit: bool) -> list[Channel]:
    """An image's channels. Metadata that does not describe exactly `count` channels is not used."""
    listed = _object(ngff.get("omero")).get("channels")
    described = isinstance(listed, list) and len(listed) == count
    entries = list(map(_object, listed or ())) if described else [{}] * min(count, _MOST_LISTED)
    active = [number for number, entry in enumerate(entries) if entry.get("active") is not False] or [0]
    shown = active[:_MOST_SHOWN]

    declared = list(map(_declared_colour, entries))
    if shown[1:] and len({declared[number] for number in shown}) == 1:  # converters often write white for all
        declared = [None] * len(entries)
    defaults: tuple[str, ...] = _RGB if eight_bit and count == 3 else _DISTINCT
    if len(shown) == 1:
        defaults = ("#ffffff", *_DISTINCT)
    turns = [*shown, *(number for number in range(len(entries)) if number not in shown)]
    return [
        Channel(
            number,
            str(entry.get("label") or f"channel {number}"),
            declared[number] or defaults[turns.index(number) % len(defaults)],
            _window(entry),
            is_shown=number in shown,
        )
        for number, entry in enumerate(entries)
    ]


def default_index(ngff: Json, letter: str, size: int) -> int:
    """The plane or time point to show: the image's own choice, or else the middle plane at the start."""
    given = _object(_object(ngff.get("omero")).get("rdefs")).get(f"default{letter.upper()}")
    return given if isinstance(given, int) and 0 <= given < size else size // 2 if letter == "z" else 0
