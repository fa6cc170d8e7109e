"""What a report is about: some stores, and what the jobs that made them have noted."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files.documents import Json
from zarrtrail.files.paths import real, real_up_to_last_name
from zarrtrail.files.urls import is_remote
from zarrtrail.models.outcome import Problem
from zarrtrail.ngff.finder import is_store
from zarrtrail.steps.job_notes import FailedJob, failed_jobs, read_jobs, written_stores


class Subject(NamedTuple):
    stores: Sequence[Path]
    folder: Path  # the report's paths are relative to it
    problems: Sequence[Problem] = ()
    steps: Sequence[Json] = ()  # those that wrote no store
    failures: Sequence[FailedJob] = ()


def _common_folder(folders: list[Path]) -> Path:
    """The folder from which the page names the stores. A remote store beside others keeps its whole URL."""
    local = [folder for folder in folders if not is_remote(folder)]
    return Path(os.path.commonpath(local)) if local else real(".")


def subject_of(given: Sequence[Path], found: Sequence[Path]) -> Subject:
    """The subject of a report on the `given` stores and folders, in which the stores `found` lie."""
    homes = [real(path) for path in given if not is_store(path)]
    stores = list(dict.fromkeys(map(real_up_to_last_name, found)))
    noted = (store for home in homes for store in written_stores(home))
    stores += sorted(set(filter(is_store, noted)).difference(stores))  # a pipeline's outputs elsewhere
    folders = [real_up_to_last_name(path).parent if is_store(path) else real(path) for path in given]
    jobs = list(map(read_jobs, homes))
    return Subject(
        stores,
        _common_folder(folders),
        problems=[problem for _, problems in jobs for problem in problems],
        steps=[step for steps, _ in jobs for step in steps],
        failures=[job for home in homes for job in failed_jobs(home)],
    )
