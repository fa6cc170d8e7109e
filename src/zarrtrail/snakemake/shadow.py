"""A job's shadow folder. Snakemake fills it before calling zarrtrail, when a store may still be at rest."""

import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from zarrtrail.files.paths import is_in_any, real


def refresh_shadow(
    shadow: Path, depth: str | None, workdir: Path, inputs: Iterable[str], opened: Collection[Path]
) -> None:
    """Make a shadow folder show the `opened` stores as they are now."""
    if shadow == workdir:
        return
    if depth == "full":
        for store in opened:
            shadowed = _in_shadow(shadow, os.path.relpath(store, workdir))
            if shadowed:
                shutil.rmtree(shadowed)
                shutil.copytree(store, shadowed, copy_function=os.symlink)
    elif depth == "copy-minimal":
        for spelled in inputs:
            original = real(workdir / spelled)
            copy = _in_shadow(shadow, spelled)
            if copy and is_in_any(original, opened):
                copy.unlink()
                shutil.copy(original, copy)


def _in_shadow(shadow: Path, spelled: str) -> Path | None:
    """The shadow folder's own file or folder of this name. None if the name leads out of it."""
    path = real(shadow / spelled)
    return path if path.exists() and shadow in path.parents else None
