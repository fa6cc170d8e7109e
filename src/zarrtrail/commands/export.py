"""`export`: a self-contained copy of a store, for a colleague or an archive."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

from zarrtrail.arguments import as_roots, search_places
from zarrtrail.exports.archive import write_zip
from zarrtrail.exports.contents import prepare
from zarrtrail.files.paths import StrPath, real
from zarrtrail.files.workers import Workers
from zarrtrail.models.errors import InputError
from zarrtrail.ngff.nodes import whole_store_and_node
from zarrtrail.view.copies import new_copy
from zarrtrail.view.files import FullFiles
from zarrtrail.view.subset import Subset

logger = logging.getLogger(__name__)


def export(
    store: StrPath,
    output: StrPath,
    *,
    only: str | Iterable[str] = (),
    license: str | None = None,
    authors: str | Iterable[str] = (),
    anonymous: bool = False,
    source: StrPath | Iterable[StrPath] = (),
    roots: Mapping[str, StrPath] | None = None,
    threads: int | None = None,
) -> Path:
    """Write a full copy of a store with its history and an RO-Crate: a folder, an `.ozx` or a `.zip`.

    `only` names the wells or images to take. `license` and `authors` go into the crate. An `anonymous`
    history names no input, and holds no text parameter. Moved sources are looked for
    by content under `source`. Returns the path written.
    """
    destination = Path(output)
    workers = Workers(threads)
    # Only the whole store shows what a part's history says about other wells.
    root, node = whole_store_and_node(store)
    files = FullFiles(root, search_places(source), as_roots(roots))
    for warning in files.warnings:
        logger.warning("%s", warning)
    kind = destination.suffix.lower()
    if kind == ".ozx" and files.store.zarr_format(".") != 3:
        raise InputError(f"an .ozx holds only Zarr v3, and {store} is v2; export it as a .zip or a folder")
    # The crate says when it was written, so no two exports are equal.
    with new_copy(files.store, destination, is_repeatable=False) as (partial, scratch):
        subset = Subset.choose(files, [only] if isinstance(only, str) else list(only), node)
        tallies = subset.encode_ahead(scratch, workers)
        names = [authors] if isinstance(authors, str) else list(authors)
        prepare(subset, tallies, destination.name, license, names, anonymous=anonymous)
        if kind in (".ozx", ".zip"):
            write_zip(subset, partial, as_ozx=kind == ".ozx")
        else:
            subset.write_folder(partial, workers)
    return real(destination)
