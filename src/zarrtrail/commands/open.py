"""`open`: any store as a full, read-only Zarr group."""

import logging
from collections.abc import Iterable, Mapping
from uuid import uuid4

import zarr

from zarrtrail.arguments import as_roots, search_places
from zarrtrail.files.addresses import as_typed, given
from zarrtrail.files.names import join
from zarrtrail.files.paths import StrPath, real
from zarrtrail.models.errors import DataError, InputError
from zarrtrail.ngff.nodes import require_node, root_and_node
from zarrtrail.view.zarr_store import FullStore, Opening

logger = logging.getLogger(__name__)


def open(
    store: StrPath, *, source: StrPath | Iterable[StrPath] = (), roots: Mapping[str, StrPath] | None = None
) -> zarr.Group:
    """A store, or a group in one, full and read-only. What it has dropped is read from its sources.

    Reading an array whose source is changed or missing raises `RefusedError`. Moved sources are looked for
    by content under `source`.
    """
    store = given(store)
    root, node = root_and_node(store)
    search = tuple(search_places(source))
    urls = tuple(typed for place in (root, *search) for typed in as_typed(place))
    opening = Opening(uuid4(), real(root), search, tuple(as_roots(roots).items()), urls)
    files = opening.files()
    require_node(files.store, node)
    if files.store.is_array(node):
        raise InputError(f"{store} is an array; open the group that holds it")
    for warning in files.warnings:
        logger.warning("%s", warning)
    if files.store.has(join(node, ".zgroup")):
        files.store.document(join(node, ".zgroup"))  # which names the file if it is damaged
    try:
        return zarr.open_group(
            FullStore(opening, files),
            path="" if node == "." else node,
            mode="r",
            zarr_format=3 if files.store.zarr_format(node) == 3 else 2,
        )
    except (FileNotFoundError, ValueError, TypeError) as error:
        raise DataError(f"{store} is not a valid Zarr group: {error}") from None
