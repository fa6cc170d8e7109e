"""`diff`: what differs between two stores or two folders of results, and why."""

from collections.abc import Iterable, Mapping
from functools import partial

from zarrtrail.arguments import as_roots, is_folder_of_results, search_places
from zarrtrail.comparing.folders import compare_folders
from zarrtrail.comparing.stores import compare_stores, read_side
from zarrtrail.files.addresses import given
from zarrtrail.files.paths import StrPath
from zarrtrail.files.urls import is_remote
from zarrtrail.files.workers import Workers
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.difference import Difference
from zarrtrail.models.errors import InputError


def diff(
    a: StrPath,
    b: StrPath,
    *,
    source: StrPath | Iterable[StrPath] = (),
    roots: Mapping[str, StrPath] | None = None,
    threads: int | None = None,
) -> Difference:
    """What differs between two stores, microscope files or folders of results, and which causes differ."""
    identifier = Identifier(Workers(threads))
    read = partial(read_side, identifier=identifier, search=search_places(source), roots=as_roots(roots))
    ours, theirs = given(a), given(b)
    if is_folder_of_results(ours) or is_folder_of_results(theirs):
        for path in (ours, theirs):
            if not is_folder_of_results(path):
                cause = "is no folder of results, as the other is" if path.exists() else "does not exist"
                raise InputError(f"{path} {cause}")
        return compare_folders(ours, theirs, read)
    return compare_stores(ours if is_remote(a) else a, theirs if is_remote(b) else b, read)
