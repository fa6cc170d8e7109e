"""What some code does with a config, and the part of the config that a step may therefore hold."""

import re
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from string import Formatter
from typing import Any

Keys = tuple[Hashable, ...]  # the way from the top of the config to a value

NOT_RECORDED = {"...": "not recorded"}
_DEPTH = 16  # YAML's aliases can make a config endless


def is_collection(value: Any) -> bool:
    return isinstance(value, Mapping | list | tuple)


def _entries(collection: Any) -> Iterator[tuple[Hashable, Any]]:
    return iter(collection.items()) if isinstance(collection, Mapping) else enumerate(collection)


def placeholders(text: str) -> Iterator[tuple[str, list[Hashable]]]:
    """The variable and the keys of each placeholder, such as `{config[a][b]}`, that Snakemake fills in."""
    with suppress(ValueError):  # not every text is a template
        for _, field, _, _ in Formatter().parse(text):
            words = re.findall(r"\[([^\]]*)\]|\.?([^.\[]+)", field or "")
            keys = [bracketed or dotted for bracketed, dotted in words]
            if keys:
                yield keys[0], [int(key) if key.isdecimal() else key for key in keys[1:]]


class Uses:
    """The values of a config that code takes, and the mappings in which it looks up a computed key."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.config = config
        self._taken: set[Keys] = set()
        self._searched: set[Keys] = set()

    def _at(self, keys: Keys) -> Any:
        value: Any = self.config
        for key in keys:
            value = value[key]
        return value

    def leads_to_collection(self, keys: Keys) -> bool:
        return is_collection(self._at(keys))

    def below(self, keys: Keys, key: Hashable) -> Keys | None:
        """Follow a literal key. None if the config has nothing there."""
        value = self._at(keys)
        if not is_collection(value):
            self.take(keys)
            return None
        if len(keys) >= _DEPTH or (*keys, key) == ("zarrtrail",):
            return None
        if isinstance(value, Mapping):
            return (*keys, key) if key in value else None
        if isinstance(key, int) and -len(value) <= key < len(value):
            return (*keys, key % len(value))
        return None

    def take(self, keys: Keys) -> None:
        """The code uses this value as a whole. The config itself never counts as taken."""
        (self._taken if keys else self._searched).add(keys)

    def search(self, keys: Keys) -> None:
        """The code looks up a computed key in this value."""
        (self._searched if self.leads_to_collection(keys) else self._taken).add(keys)

    def collections(self) -> dict[int, Keys]:
        """Where each mapping and list lies, by its `id`, so that a variable that holds one is recognized."""
        found: dict[int, Keys] = {id(self.config): ()}
        pending: list[Keys] = [()]
        while pending:
            keys = pending.pop()
            for key, value in _entries(self._at(keys)):
                if is_collection(value) and id(value) not in found and self.below(keys, key):
                    found[id(value)] = (*keys, key)
                    pending.append((*keys, key))
        return found

    def values(self) -> dict[Hashable, Any]:
        """The part of the config that was taken. Where a key was computed, a note stands for the rest."""
        named = self._taken | self._searched
        on_the_way = {keys[:length] for keys in named for length in range(len(keys) + 1)}
        above_a_search = {keys[:length] for keys in self._searched for length in range(len(keys) + 1)}

        def part(keys: Keys, value: Any, is_taken: bool) -> Any:
            is_taken = (is_taken or keys in self._taken) and keys not in self._searched
            if is_taken and keys not in above_a_search:
                return value
            found = {
                key: part((*keys, key), item, is_taken)
                for key, item in _entries(value)
                if is_taken or (*keys, key) in on_the_way
            }
            return {**found, **NOT_RECORDED} if keys in self._searched else found

        return dict(part((), self.config, False))
