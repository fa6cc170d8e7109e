"""restic, whose backup of the plain results stands beside zarrtrail's cost."""

import shutil
from collections.abc import Callable
from pathlib import Path

from harness import Work, remove, run
from projects import Project


def keep_plain_results(project: Project, copies: Path) -> None:
    """Run the pipeline without the two lines, and put its results and its raw data into `copies`."""
    project.clear()
    remove(copies)
    run(project.snakemake(tracked=False))
    shutil.copytree(project.folder / "raw.zarr", project.results / "raw.zarr")
    project.results.rename(copies)


def backup(folder: Path, repository: Path, check: Callable[[], object] = lambda: None) -> Work:
    """The backup of a folder into a new repository."""
    restic = ("env", "RESTIC_PASSWORD=benchmark", "restic", "--no-cache", "--repo", repository)

    def new_repository() -> None:
        remove(repository)
        run([*restic, "init"])

    return Work([*restic, "backup", folder], new_repository, check)
