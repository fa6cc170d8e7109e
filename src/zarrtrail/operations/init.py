"""`init`: the Slurm profile and the Nextflow modules, copied into a user's pipeline."""

import logging
from pathlib import Path

from zarrtrail._paths import ASSETS
from zarrtrail.operations.arguments import existing_folder
from zarrtrail.records.errors import InputError
from zarrtrail.store.files import StrPath, write_atomic

logger = logging.getLogger(__name__)


def _copy(source: Path, target: Path) -> list[Path]:
    written = []
    for file in sorted(path for path in source.rglob("*") if path.is_file()):
        copy = target / file.relative_to(source)
        if copy.exists() or copy.is_symlink():
            logger.info("%s exists, and is left as it is", copy)
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(copy, file.read_bytes())
        written.append(copy)
    return written


def init(folder: StrPath = ".", *, slurm: bool = False, nextflow: bool = False) -> list[Path]:
    """Copy files into a pipeline's folder, overwriting nothing. Returns those that were written."""
    if not (slurm or nextflow):
        raise InputError("say what to set up: --slurm, --nextflow or both")
    existing_folder(folder)
    written = []
    if slurm:
        # Snakemake prefers some names of a profile to others, so a second file could shadow the user's.
        if own := next(Path(folder, "slurm").glob("config*.yaml"), None):
            logger.info("%s exists, and is left as it is", own)
        else:
            written += _copy(ASSETS / "workflow/profiles/slurm", Path(folder, "slurm"))
    if nextflow:
        written += _copy(ASSETS / "workflow/nextflow/modules", Path(folder, "modules"))
    return written
