"""`report`: write the page about stores that have been through a pipeline."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from zarrtrail.arguments import stores_at
from zarrtrail.files import addresses
from zarrtrail.files.paths import StrPath, as_list, on_disk, real, real_up_to_last_name
from zarrtrail.files.urls import is_remote
from zarrtrail.files.workers import Workers
from zarrtrail.models.errors import InputError, RefusedError
from zarrtrail.models.outcome import Summary
from zarrtrail.ngff.finder import is_store
from zarrtrail.reports.writing import write_reports
from zarrtrail.steps.job_notes import read_jobs, written_stores


def _again(given: list[Path], folder: Path, page: Path) -> str:
    """The command that writes the page again. Staged links lie in a work folder, which does not last."""
    if all(path.is_symlink() and is_store(path) for path in given):
        return f"zarrtrail report . -o {shlex.quote(f'./{page.name}')}  # in the results folder"
    named = map(real, given) if len(given) <= 8 else [folder]
    return shlex.join(["zarrtrail", "report", *map(str, named), "-o", str(real(page))])


def _common_folder(folders: list[Path]) -> Path:
    """The folder from which the page names the stores. A remote store beside others keeps its whole URL."""
    local = [folder for folder in folders if not is_remote(folder)]
    return Path(os.path.commonpath(local)) if local else real(".")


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
    stores = list(dict.fromkeys(real_up_to_last_name(store) for path in given for store in stores_at(path)))
    noted = (store for path in given if not is_store(path) for store in written_stores(real(path)))
    stores += sorted(set(filter(is_store, noted)).difference(stores))  # a pipeline's outputs elsewhere
    targets = [on_disk(target) if target else None for target in (output, summary, batch)]
    roots = set(map(real, stores))
    for target in filter(None, targets):
        if not roots.isdisjoint((real(target), *real(target).parents)):
            raise RefusedError(f"{target} lies in a store; write reports beside the stores")
    folders = (real_up_to_last_name(path).parent if is_store(path) else real(path) for path in given)
    folder = _common_folder(list(folders))
    jobs = [read_jobs(real(path)) for path in given if not is_store(path)]
    return write_reports(
        stores,
        folder,
        Workers(threads),
        page=Path(output),
        summary=targets[1],
        batch=targets[2],
        image=image,
        problems=[problem for _, problems in jobs for problem in problems],
        steps=[step for steps, _ in jobs for step in steps],
        refresh=_again(given, folder, Path(output)),
    )
