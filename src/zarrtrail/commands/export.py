"""`export`: a self-contained copy of a store or of a whole project, for a colleague or an archive."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from zarrtrail.arguments import as_roots, is_folder_of_results, search_places
from zarrtrail.exports.project import export_project
from zarrtrail.exports.store import Exporting, export_store
from zarrtrail.exports.terms import Author, Terms
from zarrtrail.files import names
from zarrtrail.files.addresses import given
from zarrtrail.files.documents import Json
from zarrtrail.files.paths import StrPath, real
from zarrtrail.files.workers import Workers
from zarrtrail.models.errors import InputError
from zarrtrail.reports.subject import Subject
from zarrtrail.view.copies import local_destination


def _as_texts(value: str | Iterable[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def _write_report(workers: Workers, stores: list[Path], results: Path, steps: list[Json]) -> None:
    from zarrtrail.reports.writing import write_reports  # one store's export does without its imports

    page = results / names.LOGBOOK / "report.html"
    refresh = "zarrtrail report . -o report.html  # in the results folder"
    write_reports(
        Subject(stores, results, steps=steps), workers, page=page, refresh=refresh, is_portable=True
    )


def export(
    store: StrPath,
    output: StrPath,
    *,
    only: str | Iterable[str] = (),
    license: str | None = None,
    authors: str | Iterable[str] = (),
    anonymous: bool = False,
    with_image: bool = False,
    source: StrPath | Iterable[StrPath] = (),
    roots: Mapping[str, StrPath] | None = None,
    threads: int | None = None,
) -> Path:
    """Write a full copy of a store with its history and an RO-Crate: a folder, an `.ozx` or a `.zip`.

    Of a folder of results, it writes the whole project, with the code as it ran. `only` names the wells or
    images to take. `license` and `authors` go into the crate. An `anonymous` history names no input, and
    holds no text parameter. `with_image` puts a mask under the image that it was made from. Moved sources are
    looked for by content under `source`. Returns the path written.
    """
    destination = local_destination(output)
    path = given(store)
    terms = Terms(license, list(map(Author, _as_texts(authors))))
    how = Exporting(terms, anonymous, search_places(source), as_roots(roots), Workers(threads))
    if not is_folder_of_results(path):
        export_store(path, destination, _as_texts(only), how, with_image=with_image)
    elif only or with_image:
        raise InputError(f"--only and --with-image take one store, and {path} is a folder of results")
    else:
        export_project(path, destination, how, partial(_write_report, how.workers))
    return real(destination)
