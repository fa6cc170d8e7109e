"""`log`: a history as it is stored, or as a paragraph for a paper."""

import logging
from pathlib import Path
from typing import Any, Literal, overload

from zarrtrail.files.addresses import given
from zarrtrail.files.documents import Json
from zarrtrail.files.paths import StrPath, real
from zarrtrail.models.errors import InputError
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.ngff.nodes import require_node, root_and_node, whole_store_and_node
from zarrtrail.provenance.ancestry import standing
from zarrtrail.provenance.logbook import Logbooks
from zarrtrail.provenance.methods import methods as paragraph
from zarrtrail.provenance.plain_files import checksums_at
from zarrtrail.provenance.plain_results import Noted, is_as_noted
from zarrtrail.provenance.reading import node_steps
from zarrtrail.provenance.results import is_plain, note_on, whole_history
from zarrtrail.provenance.steps import RecordedStep

logger = logging.getLogger(__name__)


def _of_plain_result(path: Path, noted: Noted) -> list[Json]:
    steps = noted.steps()
    if not steps:
        raise InputError(f"the steps of {path} are missing from {noted.logbook.folder}")
    made_at = noted.logbook.path_of(noted.note)
    if made_at.name != path.name and not real(path).is_relative_to(made_at):
        logger.warning("no step wrote %s. It has the same content as %s, which was made so", path, made_at)
    elif not path.exists():
        logger.warning("%s is gone. This is how it was made", path)
    elif not is_as_noted(noted, real(path), checksums_at(path)):
        logger.warning("%s has been changed since these steps made it", path)
    return steps


def _of_node(path: StrPath, *, whole: bool) -> list[Json]:
    root, node = whole_store_and_node(path) if whole else root_and_node(path)
    store = open_hierarchy(root)
    require_node(store, node)
    if whole or not store.is_node(node):  # a plate may have no root to hold its steps
        return whole_history(store, node, Logbooks().around(store.root))
    return node_steps(store, node)


@overload
def log(store: StrPath, *, methods: Literal[False] = False) -> list[dict[str, Any]]: ...
@overload
def log(store: StrPath, *, methods: Literal[True]) -> str: ...
def log(store: StrPath, *, methods: bool = False) -> list[dict[str, Any]] | str:
    """The steps of a store, of a group or array in one, or of a plain result, the oldest first.

    With `methods`, a paragraph that tells these steps and those of every image, label and table below.
    """
    path = given(store)
    noted = note_on(path, Logbooks()) if is_plain(path) else None
    if not noted and path.is_file() and is_plain(path):
        raise InputError(f"{path} is not a Zarr store of images, and no step is known to have written it")
    steps = _of_plain_result(path, noted) if noted else _of_node(path, whole=methods)
    return paragraph(list(map(RecordedStep, standing(steps)))) if methods else steps
