"""`init`: the Slurm profile and the Nextflow modules, copied into a user's pipeline."""

import logging
import os
from pathlib import Path

from zarrtrail._paths import ASSETS
from zarrtrail.arguments import existing_folder
from zarrtrail.files.durable import write_atomic
from zarrtrail.files.paths import StrPath
from zarrtrail.models.errors import InputError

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


def _profile_in(folder: Path) -> Path | None:
    """The profile's file in a folder, under any of its names. A second one could hide the user's."""
    return min((*folder.glob("config*.yaml"), *folder.glob("profile*.yaml")), default=None)


def _site_profile() -> Path | None:
    """What `--profile slurm` finds when the pipeline's folder has none."""
    user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    site = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)[0]
    return _profile_in(Path(user, "snakemake/slurm")) or _profile_in(Path(site, "snakemake/slurm"))


def _copy_profile(target: Path) -> list[Path]:
    if os.path.lexists(target) and not target.is_dir():
        raise InputError(f"{target} is in the way of the profile's folder; move it away")
    own = _profile_in(target)
    if own:
        logger.info("%s exists, and is left as it is", own)
        return []
    hidden = _site_profile()
    if hidden:
        logger.warning(
            "here `--profile slurm` no longer finds %s; remove %s to use that again", hidden, target
        )
    return _copy(ASSETS / "workflow/profiles/slurm", target)


def init(folder: StrPath = ".", *, slurm: bool = False, nextflow: bool = False) -> list[Path]:
    """Copy files into a pipeline's folder, overwriting nothing. Returns those that were written."""
    if not (slurm or nextflow):
        raise InputError("say what to set up: --slurm, --nextflow or both")
    existing_folder(folder)
    written = _copy_profile(Path(folder, "slurm")) if slurm else []
    if nextflow:
        written += _copy(ASSETS / "workflow/nextflow/modules", Path(folder, "modules"))
    return written
