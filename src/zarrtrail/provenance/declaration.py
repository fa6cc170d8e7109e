"""The entry of `zarr_conventions` that says which version of the convention a node's steps follow."""

import re
from collections.abc import Iterable
from pathlib import Path

from zarrtrail.files.documents import Json
from zarrtrail.models.errors import DataError
from zarrtrail.models.provenance import CONVENTIONS, REGISTRATION, STEPS


def is_declaration(entry: object) -> bool:
    return isinstance(entry, dict) and (
        entry.get("uuid") == REGISTRATION["uuid"]
        or any("/zarr-convention-provenance/" in str(entry.get(key)) for key in ("schema_url", "spec_url"))
    )


def _version(declaration: Json) -> tuple[int, ...]:
    found = re.search(r"/v(\d+(?:\.\d+)*)", f"{declaration.get('schema_url')} {declaration.get('spec_url')}")
    return tuple(map(int, found[1].split("."))) if found else ()


def declarations_in(attributes: Json) -> list[Json]:
    declared = attributes.get(CONVENTIONS)
    return list(filter(is_declaration, declared)) if isinstance(declared, list) else []


def newer_than_ours(declarations: Iterable[Json]) -> Json | None:
    """The newest declaration, unless zarrtrail's own is as new. Steps of a later version may not fit ours."""
    newest = max([REGISTRATION, *declarations], key=_version)
    return None if newest is REGISTRATION else newest


def with_steps(attributes: Json, steps: list[Json], where: Path, inherited: Json | None = None) -> Json:
    """The attributes with this history, and the convention declared once.

    `inherited` is the declaration of the inputs from which some of the steps come.
    """
    declared = attributes.get(CONVENTIONS, [])
    if not isinstance(declared, list):
        raise DataError(f"{where}: {CONVENTIONS} is not a list; correct or remove it")
    newer = newer_than_ours([*declarations_in(attributes), *filter(None, [inherited])])
    first = next((index for index, entry in enumerate(declared) if is_declaration(entry)), len(declared))
    later = [entry for entry in declared[first:] if not is_declaration(entry)]
    return {**attributes, CONVENTIONS: [*declared[:first], newer or REGISTRATION, *later], STEPS: steps}


def without_steps(attributes: Json) -> Json:
    """The attributes with no history at all, as the convention allows no empty one."""
    kept = {key: value for key, value in attributes.items() if key not in (STEPS, CONVENTIONS)}
    others = [entry for entry in attributes.get(CONVENTIONS, []) if not is_declaration(entry)]
    return kept | {CONVENTIONS: others} if others else kept
