"""What an export of some wells may hold of a parameter, or of any other free value in a step."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from zarrtrail.exports.wells import Side, Wells

OMITTED: Any = object()

_AXES = 5
_MAY_BE_A_LIST = re.compile(r"[\s,;|+]")
_PLAIN_KEY = re.compile(r"[a-z][a-z_-]*|\.\.\.")
_WORD = re.compile(r"[^\W_]+")


def leaves(value: Any) -> Iterator[str]:
    """The texts and numbers in a value, and those of its keys that are no plain words."""
    if isinstance(value, dict):
        for key, item in value.items():
            if not _PLAIN_KEY.fullmatch(key):
                yield key
            yield from leaves(item)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item)
    elif not isinstance(value, bool | None):
        yield str(value)


class Phrases:
    """Values to be found again in a text, whatever separates their words there.

    Small numbers and single letters turn up everywhere, and are not looked for.
    """

    def __init__(self, values: Iterable[str]) -> None:
        phrases = (tuple(_WORD.findall(value)) for value in values if not re.fullmatch(r"-?\d*\.\d+", value))
        self._phrases = {words for words in phrases if not re.fullmatch(r".?|\d{1,3}", "".join(words))}
        self._lengths = set(map(len, self._phrases))

    def occur_in(self, text: str) -> bool:
        words = tuple(_WORD.findall(text))
        return any(
            words[start : start + length] in self._phrases
            for length in self._lengths
            for start in range(len(words) - length + 1)
        )


def _items(collection: dict[str, Any] | list[Any]) -> list[Any]:
    return [{key: item} for key, item in collection.items()] if isinstance(collection, dict) else collection


class ValueJudge:
    """Judges values for one export. `shorten` gives a text as it is published, without absolute paths."""

    def __init__(self, wells: Wells, shorten: Callable[[str], str]) -> None:
        self._wells = wells
        self._shorten = shorten
        self._of_others = Phrases(())

    def set_values_of_others(self, values: Iterable[str]) -> None:
        """Take these values, such as the names of donors, to stand for wells that are left out."""
        self._of_others = Phrases(map(self._shorten, values))

    def side(self, value: Any) -> Side:
        """Which wells a value names."""
        side = Side.UNKNOWN
        for text in map(self._shorten, leaves(value)):
            side |= self._wells.named_in(text)
            if self._of_others.occur_in(text):
                side |= Side.OTHER
        return side

    def by_well(self, value: Any) -> Iterator[tuple[Side, str]]:
        """What the tables in a value list for each well, as in `{"A/1": "a donor"}`."""
        if not isinstance(value, dict | list):
            return
        items = _items(value)
        sides = [self.side(item) for item in items]
        is_table = Side.KEPT in sides and Side.OTHER in sides and Side.UNKNOWN not in sides
        if is_table:
            yield from (
                (side, text) for side, item in zip(sides, items, strict=True) for text in leaves(item)
            )
        else:
            for item in value.values() if isinstance(value, dict) else value:
                yield from self.by_well(item)

    def of_one_job(self, value: Any) -> Any:
        """Trim a value that only a job of the exported wells had. It stays unless it names another well."""
        return self.of_all_wells(value) if Side.OTHER in self.side(value) else value

    def of_all_wells(self, value: Any) -> Any:
        """Trim a value that applies to the whole plate. `OMITTED` if all of it may be about other wells."""
        if isinstance(value, dict | list):
            kept = self._mapping(value) if isinstance(value, dict) else self._list(value)
            return kept if kept or not value else OMITTED
        may_list_wells = isinstance(value, str) and _MAY_BE_A_LIST.search(self._shorten(value))
        return OMITTED if may_list_wells or Side.OTHER in self.side(value) else value

    def _mapping(self, mapping: dict[str, Any]) -> dict[str, Any]:
        if self._are_settings(mapping):
            return self.settings(mapping)
        return {key: item for key, item in mapping.items() if self.side({key: item}) == Side.KEPT}

    def _list(self, items: list[Any]) -> list[Any]:
        if len(items) == 1 or self._is_vector(items):
            return [item for item in map(self.of_all_wells, items) if item is not OMITTED]
        return [item for item in items if self.side(item) == Side.KEPT]

    def _is_vector(self, items: list[Any]) -> bool:
        """Whether these are a few small numbers, such as one for each axis, and not one for each well."""
        are_small = all(isinstance(item, int | float) and abs(item) < 1000 for item in items)
        return are_small and len(items) <= _AXES and len(items) != self._wells.count

    def _are_settings(self, mapping: dict[str, Any]) -> bool:
        """Whether a mapping holds settings, with words for keys and mixed values, and no table of samples."""
        items = list(mapping.values())
        is_varied = len(items) == 1 or len(set(map(type, items))) > 1 or self._is_vector(items)
        return is_varied and all(map(_PLAIN_KEY.fullmatch, mapping))

    def settings(self, mapping: dict[str, Any]) -> dict[str, Any]:
        """The entries that may stay. Numbered keys, such as `donor1` and `donor2`, make a list."""
        stems = Counter(re.sub(r"\d+", "0", key) for key in mapping)
        kept = {}
        for key, item in mapping.items():
            side = self.side(key)
            is_numbered = stems[re.sub(r"\d+", "0", key)] > 1
            if side == Side.KEPT:
                kept[key] = self.of_one_job(item)
            elif not side and not is_numbered:
                kept[key] = self.of_all_wells(item)
        return {key: item for key, item in kept.items() if item is not OMITTED}
