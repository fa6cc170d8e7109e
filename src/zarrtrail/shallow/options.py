"""What a normalization is asked to do, what it works with, and what it gives."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple
from uuid import UUID

from zarrtrail.biomero.projection import Contract, Helper
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import InputError, RefusedError
from zarrtrail.models.outcome import Outcome
from zarrtrail.models.shallow import Plan
from zarrtrail.models.snapshot import Place
from zarrtrail.shallow.inputs import Inputs
from zarrtrail.shallow.origins import Homes
from zarrtrail.shallow.pins import Pool
from zarrtrail.shallow.proof import SourcePolicy
from zarrtrail.store import names
from zarrtrail.store.arguments import as_paths, as_uuid
from zarrtrail.store.files import StrPath, real
from zarrtrail.store.finder import enclosing_store


@dataclass(frozen=True)
class Options:
    contract: Contract | None = None
    image: str | None = None
    task_id: UUID | None = None
    embed_iscc: bool = False
    trust_snapshot: bool = False
    dry_run: bool = False
    policy: SourcePolicy = field(default_factory=SourcePolicy)


@dataclass(frozen=True)
class Request:
    """What an engine knows about one store."""

    location: Path | None = None  # where it will be moved once the step has ended
    keep_full: str | None = None  # the reason, if a setting says so
    hold: bool = False  # decide and pin, but leave the pixels for later readers
    earlier: Mapping[str, Place] = field(default_factory=dict)  # the sources of a held plan


@dataclass(frozen=True)
class Context:
    """What the stores of one normalization share."""

    inputs: Inputs
    options: Options
    identifier: Identifier
    homes: Homes
    helper: Helper


class Normalized(NamedTuple):
    outcome: Outcome
    plan: Plan | None = None


def make_options(
    *,
    contract: Literal[1, 2] | None,
    image: str | None,
    task_id: UUID | str | None,
    volatile: StrPath | Iterable[StrPath],
    pool: StrPath | None,
    embed_iscc: bool,
    trust_snapshot: bool = False,
    dry_run: bool = False,
    staying: Path | None = None,
) -> Options:
    """`staying` is where the results are, if no engine will publish them elsewhere."""
    if contract not in (None, 1, 2):
        raise InputError(f"contract must be 1 or 2, not {contract!r}")
    folders = [real(folder) for folder in as_paths(volatile)]
    if missing := next((folder for folder in folders if not folder.is_dir()), None):
        raise InputError(f"the volatile folder {missing} does not exist")
    pins = Pool(Path(pool)) if pool else None
    if pins and (holder := enclosing_store(pins.folder)):
        raise RefusedError(f"the pool lies in the store {holder}; choose a folder beside the results")
    for folder in folders:
        with_results = staying and staying.is_relative_to(folder)
        if (
            pins
            and pins.folder.is_relative_to(folder)
            and pins.folder != folder / names.DEFAULT_POOL
            and not with_results
        ):
            raise InputError(f"the pool {pool} lies in a volatile folder, and would vanish with it")
    policy = SourcePolicy(
        is_volatile=lambda store: any(store.is_relative_to(folder) for folder in folders),
        pool=pins,
    )
    return Options(contract, image, as_uuid(task_id), embed_iscc, trust_snapshot, dry_run, policy)
