"""Finding the shared chunks that were written to in spite of their read-only mode, as root can do."""

from collections.abc import Iterator
from pathlib import Path

from zarrtrail.files import names
from zarrtrail.files.workers import Workers
from zarrtrail.forms.private import linked_arrays, shared_files
from zarrtrail.models.errors import RefusedError
from zarrtrail.ngff.array import open_array
from zarrtrail.ngff.finder import is_linked


def overwritten_arrays(root: Path, workers: Workers) -> Iterator[str]:
    """A message for each array of a linked store that has such a chunk."""
    if not is_linked(root):
        return
    linked_at = (root / names.LINKED).stat().st_mtime_ns
    newer = [file for file, status in shared_files(root).items() if status.st_mtime_ns > linked_at]
    folders = {folder for file in newer for folder in file.parents}
    for path, digest in linked_arrays(root).items():
        # A newer time alone may come from `touch`, so the chunks are read.
        if root / path in folders and open_array(root / path).digest(workers) != digest:
            yield (
                f"{root / path} shares its files with other results, and one of those was overwritten. "
                "Make the store again; or to keep the changed pixels, replace it by a copy made with cp -r"
            )


def refuse_if_overwritten(root: Path, workers: Workers) -> None:
    problem = next(overwritten_arrays(root, workers), None)
    if problem:
        raise RefusedError(problem)
