"""`serve`: the report, a viewer and the stores themselves over HTTP, full and read-only."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

from zarrtrail.arguments import as_roots, search_places, stores_at
from zarrtrail.files import progress
from zarrtrail.files.addresses import given
from zarrtrail.files.paths import StrPath, as_list
from zarrtrail.models.errors import InputError, ZarrtrailError, describe
from zarrtrail.ngff.finder import find_stores
from zarrtrail.ngff.nodes import whole_store_and_node
from zarrtrail.reports.subject import Subject, subject_of
from zarrtrail.reports.viewer.site import WebSite
from zarrtrail.view.served import Catalogue
from zarrtrail.view.server import Server

logger = logging.getLogger(__name__)


def _open(catalogue: Catalogue, path: Path, *, is_named: bool) -> None:
    """Add a store. One of a folder that cannot be opened must not keep people from seeing the others."""
    name = catalogue.add(path)
    try:
        warnings = catalogue.stores[name].files().warnings
    except ZarrtrailError as error:
        if is_named:
            raise
        warnings = [describe(error)]
    for warning in warnings:
        logger.warning("%s", warning)


def serve(
    paths: StrPath | Iterable[StrPath],
    *,
    port: int = 0,
    source: StrPath | Iterable[StrPath] = (),
    roots: Mapping[str, StrPath] | None = None,
) -> Server:
    """Show stores, groups in them or folders of stores over HTTP, to this machine alone.

    It returns at once, and the server runs until it is closed. Its `index_url` opens the report and the
    viewer in a browser, and its `urls` hold one URL for each store, for other viewers.
    The port 0 stands for any free one. Moved sources are looked for by content under `source`.
    """
    if not 0 <= port < 2**16:
        raise InputError(f"the port must be between 0 and 65535, not {port}")
    catalogue = Catalogue(search_places(source), as_roots(roots))
    addresses = list(map(given, as_list(paths)))
    if not addresses:
        raise InputError("name at least one store to serve")
    whole = [path for path in addresses if whole_store_and_node(path)[1] == "."]
    found = [store for path in addresses for store in (stores_at(path) if path in whole else [path])]
    with progress.task("Opening the stores", len(found), "stores") as task:
        for path in found:
            _open(catalogue, path, is_named=path in addresses)
            task.done += 1

    def subject() -> Subject:
        return subject_of(whole, [store for path in whole for store in find_stores(path)])

    return Server(catalogue, WebSite(catalogue, subject).answer, port)
