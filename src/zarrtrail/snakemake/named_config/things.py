"""What a Python expression may stand for, as far as the config is concerned, and what using it means."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from types import CodeType

from zarrtrail.snakemake.named_config.uses import Keys, Uses


@dataclass(frozen=True)
class Part:
    """The config, or a mapping or list in it. A single value counts as taken as soon as it is named."""

    keys: Keys


@dataclass(frozen=True)
class Getter:
    """The method `get` of a part of the config, or one that takes a key like it."""

    part: Part


@dataclass(frozen=True)
class Carrier:
    """An object through which code reaches the config, such as `snakemake`."""

    members: tuple[tuple[str, "Thing"], ...]


@dataclass(frozen=True)
class Literal:
    value: Hashable


@dataclass(frozen=True)
class Function:
    code: CodeType


Thing = Part | Getter | Carrier | Literal | Function
Things = frozenset[Thing]  # empty for anything else

NOTHING: Things = frozenset()
CONFIG = Part(())
_GETTERS = ("get", "pop", "setdefault", "__getitem__")


def take(uses: Uses, things: Iterable[Thing]) -> None:
    """The code uses the value as a whole."""
    for thing in things:
        if isinstance(thing, Part):
            uses.take(thing.keys)
        elif isinstance(thing, Getter):  # as in `map(donors.get, samples)`
            uses.search(thing.part.keys)


def search(uses: Uses, things: Iterable[Thing]) -> None:
    """The code looks up a computed key in the value."""
    for thing in things:
        if isinstance(thing, Part):
            uses.search(thing.keys)


def item(uses: Uses, things: Iterable[Thing], key: Things) -> Things:
    """What `things[key]` stands for."""
    literals = [thing.value for thing in key if isinstance(thing, Literal)]
    if not literals or len(literals) < len(key):
        take(uses, key)
        search(uses, things)
        return NOTHING
    found: set[Thing] = set()
    for thing in things:
        if isinstance(thing, Carrier):
            found.update(member for name, member in thing.members if name in literals)
        elif isinstance(thing, Part):
            below = (uses.below(thing.keys, literal) for literal in literals)
            for keys in filter(None, below):
                if uses.leads_to_collection(keys):
                    found.add(Part(keys))
                else:
                    uses.take(keys)
    return frozenset(found)


def attribute(uses: Uses, things: Iterable[Thing], name: str) -> Things:
    """What `things.name` stands for."""
    found: set[Thing] = set()
    for thing in things:
        if isinstance(thing, Carrier):
            found |= item(uses, [thing], frozenset([Literal(name)]))
        elif isinstance(thing, Part) and name in _GETTERS:
            found.add(Getter(thing))
        elif name == "keys":
            search(uses, [thing])
        else:
            take(uses, [thing])
    return frozenset(found)


def fill_in(uses: Uses, things: Things, keys: Iterable[Hashable]) -> None:
    """A placeholder puts the value at these keys into a command."""
    for key in keys:
        things = item(uses, things, frozenset([Literal(key)]))
    take(uses, things)
