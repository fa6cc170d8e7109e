"""`report`: write the page about stores that have been through a pipeline."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from zarrtrail.arguments import stores_at
from zarrtrail.files import addresses
from zarrtrail.files.paths import StrPath, as_list, on_disk, real
from zarrtrail.files.workers import Workers
from zarrtrail.models.errors import InputError, RefusedError
from zarrtrail.models.outcome import Summary
from zarrtrail.ngff.finder import is_store
from zarrtrail.reports.subject import subject_of
from zarrtrail.reports.writing import write_reports


def _again(given: list[Path], folder: Path, page: Path) -> str:
    """The command that writes the page again. Staged links lie in a work folder, which does not last."""
    if all(path.is_symlink() and is_store(path) for path in given):
        return f"zarrtrail report . -o {shlex.quote(f'./{page.name}')}  # in the results folder"
    named = map(real, given) if len(given) <= 8 else [folder]
    return shlex.join(["zarrtrail", "report", *map(str, named), "-o", str(real(page))])


def report(
    paths: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    summary: StrPath | None = None,
    batch: StrPath | None = None,
    image: str | None = None,
    threads: int | None = None,
) -> Summary:
    """Write one offline HTML page about stores, or folders of them. Optionally also the two JSON reports."""
    given = list(map(addresses.given, as_list(paths)))
    if not given:
        raise InputError("name at least one store or folder")
    subject = subject_of(given, [store for path in given for store in stores_at(path)])
    targets = [on_disk(target) if target else None for target in (output, summary, batch)]
    roots = set(map(real, subject.stores))
    for target in filter(None, targets):
        if not roots.isdisjoint((real(target), *real(target).parents)):
            raise RefusedError(f"{target} lies in a store; write reports beside the stores")
    return write_reports(
        subject,
        Workers(threads),
        page=Path(output),
        summary=targets[1],
        batch=targets[2],
        image=image,
        refresh=_again(given, subject.folder, Path(output)),
    )
