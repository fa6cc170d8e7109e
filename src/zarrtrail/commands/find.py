"""`find`: the results that came from an input, a step, a package or a parameter."""

import logging
import os
import posixpath
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from zarrtrail.files import names, progress
from zarrtrail.files.documents import Json
from zarrtrail.files.paths import StrPath, on_disk, real
from zarrtrail.files.workers import Workers
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, InputError, ZarrtrailError, describe
from zarrtrail.ngff.discovery import with_unlisted_labels
from zarrtrail.ngff.hierarchy import Hierarchy, open_hierarchy, read_sidecar
from zarrtrail.ngff.nodes import require_node, whole_store_and_node
from zarrtrail.ngff.parts import groups_in
from zarrtrail.ngff.tree import Tree
from zarrtrail.provenance import history, references
from zarrtrail.provenance.ancestry import standing
from zarrtrail.provenance.logbook import Logbooks
from zarrtrail.provenance.plain_files import is_image_store, plain_files
from zarrtrail.provenance.plain_results import note_at
from zarrtrail.provenance.reading import node_steps
from zarrtrail.provenance.results import is_plain, results_in
from zarrtrail.provenance.search import Inquiry, Origin, Question
from zarrtrail.provenance.statements import Statements
from zarrtrail.provenance.steps import RecordedStep
from zarrtrail.steps.scopes import stores_in

logger = logging.getLogger(__name__)


def _steps_in(store: Hierarchy, top: str = ".") -> list[Json]:
    def warn(error: DataError) -> None:
        logger.warning("a part of %s was not searched: %s", store.root, error)

    return [step for group in groups_in(store, top, warn) for step in node_steps(store, group)]


def _in_order(steps: list[Json]) -> list[Json]:
    """The steps of all nodes as one history. That takes time, and matters only if one replaces another."""
    return (
        history.merged([step] for step in steps) if any(history.REPLACES in step for step in steps) else steps
    )


def _codes(store: Hierarchy, top: str, threads: int | None) -> set[str]:
    """The ISCCs by which steps name a group, and their digest. Only what no step has recorded is read."""
    nodes = with_unlisted_labels(store, top)
    statements = Statements(store, [node.path for node in nodes])
    codes = {}
    for node in nodes:
        statement = statements.last(node.path)
        if statement and statement.of(node.path):
            codes[node.path] = str(statement.of(node.path))
    unknown = [node for node in nodes if node.path not in codes]
    read = ShallowStore(store, Identifier(Workers(threads))).identify(unknown)
    codes |= references.identities_of(read)
    # A label may be in many stores, as an empty one is, so the images stand for a store that has any.
    images = [node.path for node in nodes if node.role == "image"]
    return {references.digest(codes), *(codes[path] for path in images or codes)}


def _add_store(origin: Origin, path: Path, threads: int | None) -> None:
    root, top = whole_store_and_node(path)
    store = open_hierarchy(root)
    require_node(store, top)
    own = [step for step in _steps_in(store, top) if history.is_own(step) and history.RECORDED in step]
    origin.steps += own
    # A copy has the pixels of its input, and so has every other copy. Only its steps tell it from those.
    if all(RecordedStep(step).works_in_place for step in own):
        origin.codes.update(_codes(store, top, threads))


def _path_among_twins(file: Path) -> str | None:
    """A result's path from the results folder, if other results have its content, as two empty tables do."""
    noted = note_at(file, Logbooks().around(file.parent))
    if not noted:
        return None
    twins = [note for note in noted.logbook.notes() if note.checksum == noted.note.checksum]
    return posixpath.normpath(f"/{noted.note.path}")[1:] if twins[1:] else None


def _origin(given: StrPath, threads: int | None) -> Origin:
    if references.is_uri(os.fspath(given)):
        return Origin(
            place=str(references.uri_reference(os.fspath(given)).uri).rstrip("/"), has_content=False
        )
    path = real(given)
    origin = Origin(place=str(path))
    if not is_plain(path):
        _add_store(origin, path, threads)
    elif path.is_dir():
        for store in filter(is_image_store, stores_in(path)):
            _add_store(origin, store, threads)
        origin.codes.update(
            references.file_checksum(file) for file in plain_files(path) if file.stat().st_size
        )
    elif path.is_file() and path.stat().st_size:
        origin.codes.add(references.file_checksum(path))
        origin.own_path = _path_among_twins(path)
    else:
        origin.has_content = False
        if not path.exists():
            logger.warning("%s does not exist, so it is looked for by its path", given)
    return origin


def _for_its_histories(store: Path) -> Hierarchy:
    """A store, opened without the checks that reading its pixels needs."""
    tree = Tree(real(store))
    return Hierarchy(tree, read_sidecar(tree.root) if tree.has_file(names.SHALLOW) else None)


def _answers(path: Path, inquiry: Inquiry) -> Iterator[Path]:
    finder = Logbooks()
    results = results_in(path, finder)
    if not (results.stores or results.noted):
        raise InputError(f"{path} holds no store, and no file that a step is known to have written")
    with progress.task("Searching", len(results.stores), "stores") as task:
        for store in results.stores:
            try:
                opened = _for_its_histories(store)
                if inquiry.fits(
                    standing(_in_order(_steps_in(opened))), (), finder.around(opened.root.parent)
                ):
                    yield store
            except (ZarrtrailError, OSError) as error:
                logger.warning("%s was not searched: %s", store, describe(error))
            task.done += 1
    for file, noted in results.noted.items():
        if inquiry.fits((), [noted.note.page or ""], [noted.logbook]) and file.exists():
            yield file


def find(
    path: StrPath,
    *,
    origin: StrPath | None = None,
    step: str | None = None,
    software: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> list[Path]:
    """The stores and plain results under a folder that came from something, through any number of steps.

    `origin` is a file or store, which is known by its content. `step` is a step's name, `software` is `NAME`
    or `NAME==VERSION`, and `parameters` are values that a step was given. One step must fit all three.
    """
    if not (origin or step or software or parameters):
        raise InputError("say what to look for: an input, a step, software or a parameter")
    inquiry = Inquiry(
        Question(_origin(origin, threads) if origin else None, step, software, parameters or {})
    )
    found = sorted(_answers(on_disk(path), inquiry))
    if inquiry.met_other_content:
        logger.warning("some steps read %s when it had other content. Their results are not listed", origin)
    return [result for result in found if real(result) != real(origin)] if origin else found
