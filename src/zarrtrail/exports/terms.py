"""The licence and authors of an export, and the RO-Crates that its store has already."""

import itertools
import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from zarrtrail.files import names
from zarrtrail.files.documents import Json
from zarrtrail.models.errors import DataError
from zarrtrail.view.subset import Subset

logger = logging.getLogger(__name__)

NO_LICENSE = "No licence is stated."  # RO-Crate requires the property
OF_A_STORE = "with the steps that made it."  # how our crates end their description


class Author(NamedTuple):
    name: str
    identifier: str | None = None


class Terms(NamedTuple):
    """Whose a result is, and under which licence."""

    license: str | None = None
    authors: Sequence[Author] = ()

    def otherwise(self, earlier: "Terms") -> "Terms":
        return Terms(self.license or earlier.license, self.authors or earlier.authors)


def _entities(crate: Json) -> dict[str, Json]:
    graph = crate.get("@graph")
    listed = graph if isinstance(graph, list) else []
    return {str(entity.get("@id")): entity for entity in listed if isinstance(entity, dict)}


def _root(crate: Json) -> Json:
    entities = _entities(crate)
    about = entities.get(names.CRATE, {}).get("about")
    return entities.get(str(about.get("@id")) if isinstance(about, dict) else "./", {})


def _values(value: Any) -> list[Any]:
    return list(filter(None, value if isinstance(value, list) else [value]))


def _author(value: Any, entities: dict[str, Json]) -> Author:
    if not isinstance(value, dict):
        return Author(str(value))
    identifier = str(value.get("@id", ""))
    name = entities.get(identifier, value).get("name") or identifier
    return Author(str(name), identifier if "://" in identifier else None)


def _terms_in(crate: Json) -> Terms:
    root, entities = _root(crate), _entities(crate)
    licenses = (_author(value, entities) for value in _values(root.get("license")))
    license = next((found.identifier or found.name for found in licenses if found.name != NO_LICENSE), None)
    return Terms(
        license, [_author(value, entities) for value in _values(root.get("author") or root.get("creator"))]
    )


def _is_ours(crate: Json) -> bool:
    return str(_root(crate).get("description")).endswith(OF_A_STORE)


def _crates(subset: Subset) -> dict[str, Json]:
    """The crates that the copy's root would have, by their paths in the store. The current one is first."""
    in_copy = subset.names_in_copy()
    found = [name for name in in_copy if re.fullmatch(r"ro-crate-metadata[^/]*\.json", name)]
    crates: dict[str, Json] = {}
    for name in sorted(found, key=lambda name: (name != names.CRATE, name)):
        crates[in_copy[name]] = {}
        with suppress(DataError):  # it is kept all the same
            crates[in_copy[name]] = subset.document(in_copy[name])
    return crates


def set_crates_aside(subset: Subset) -> Terms:
    """Make room for the export's crate. Returns the terms that the store's crates state.

    A crate of ours is dropped, as it only repeats the history. Any other is kept under a new name.
    """
    terms = Terms()
    in_copy = subset.names_in_copy()
    for path, crate in _crates(subset).items():
        name = names.split(path)[1]
        terms = terms.otherwise(_terms_in(crate))
        if name == names.CRATE and not _is_ours(crate):
            numbered = (f"ro-crate-metadata.earlier-{number}.json" for number in itertools.count(2))
            free = next(
                free for free in itertools.chain([names.EARLIER_CRATE], numbered) if free not in in_copy
            )
            logger.warning("%s has an RO-Crate of its own, which is exported as %s", subset.store.root, free)
            subset.add(names.join(subset.root, free), b"".join(subset.blocks(path)))
        if name == names.CRATE or _is_ours(crate):
            del subset.paths[path]
    return terms
