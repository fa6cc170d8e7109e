"""Signs on disk that a workflow engine made a store, and so may delete or rewrite it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.models.provenance import STEPS
from zarrtrail.store.files import real

if TYPE_CHECKING:
    from zarrtrail.forms.options import Durability

TIMESTAMP = ".snakemake_timestamp"
_NEXTFLOW_TASK = ".command.run"


def in_directory_output(path: Path) -> bool:
    """Whether this is, or lies in, a `directory()` output of any Snakemake workflow."""
    return any((folder / TIMESTAMP).exists() for folder in (real(path), *real(path).parents))


def rules_in_history(store: Path) -> list[str]:
    """The Snakemake rules that a store's root names as its makers."""
    from zarrtrail.store.hierarchy import open_hierarchy  # it loads numpy, which parsing a Snakefile must not

    with suppress(ZarrtrailError, OSError, TypeError):
        steps = open_hierarchy(store).attributes(".").get(STEPS, [])
        return [str(step["snakemake:rule"]) for step in steps if "snakemake:rule" in step]
    return []


def durability(store: Path, stable: Iterable[Path], is_volatile: Callable[[Path], bool]) -> "Durability":
    """Whether a source needs a pin. `is_volatile` adds what the calling engine knows."""
    if any(store.is_relative_to(real(folder.expanduser())) for folder in stable):
        return "stable"
    managed = any(
        folder.name == ".snakemake" or (folder / _NEXTFLOW_TASK).exists() for folder in store.parents
    )
    volatile = managed or is_volatile(store) or in_directory_output(store) or rules_in_history(store)
    return "volatile" if volatile else "unknown"
