"""`serve`: stores over HTTP, full and read-only."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

from zarrtrail.arguments import as_roots, search_places, stores_at
from zarrtrail.files import progress
from zarrtrail.files.addresses import given
from zarrtrail.files.paths import StrPath, as_list
from zarrtrail.models.errors import InputError
from zarrtrail.ngff.nodes import root_and_node
from zarrtrail.view.served import Served, url_name
from zarrtrail.view.server import Server

logger = logging.getLogger(__name__)


def serve(
    paths: StrPath | Iterable[StrPath],
    *,
    port: int = 0,
    source: StrPath | Iterable[StrPath] = (),
    roots: Mapping[str, StrPath] | None = None,
) -> Server:
    """Show stores, groups in them or folders of stores over HTTP, to this machine alone.

    It returns at once, and the server runs until it is closed. Its `urls` hold one URL for each store.
    The port 0 stands for any free one. Moved sources are looked for by content under `source`.
    """
    if not 0 <= port < 2**16:
        raise InputError(f"the port must be between 0 and 65535, not {port}")
    search = search_places(source)
    storage = as_roots(roots)
    stores = dict[str, Served]()
    found: list[Path] = []
    for path in map(given, as_list(paths)):
        found += stores_at(path) if root_and_node(path)[1] == "." else [path]
    if not found:
        raise InputError("name at least one store to serve")
    with progress.task("Opening the stores", len(found), "stores") as task:
        for path in dict.fromkeys(found):
            stores[url_name(path, stores)] = served = Served(path, search, storage)
            for warning in served.files().warnings:
                logger.warning("%s", warning)
            task.done += 1
    return Server(stores, port)
