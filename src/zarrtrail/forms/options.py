"""What a normalization is asked to do, and what it gives."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from zarrtrail.identities.matching import Comparison
from zarrtrail.models.errors import InputError, RefusedError
from zarrtrail.models.outcome import Mode, Outcome
from zarrtrail.models.shallow import Plan
from zarrtrail.models.snapshot import Place
from zarrtrail.store import names
from zarrtrail.store.arguments import as_paths
from zarrtrail.store.files import StrPath, real
from zarrtrail.store.finder import enclosing_store
from zarrtrail.store.ngff import Node

# A stable source is referred to. A volatile one is pinned, or else the result stays full.
# An unknown one is pinned where that is possible, and an unmanaged one never: both are otherwise unprotected.
Durability = Literal["stable", "volatile", "unknown", "unmanaged"]


@dataclass(frozen=True)
class SourcePolicy:
    """What is known about the stores that a result may depend on."""

    durability: Callable[[Path], Durability] = lambda store: "unmanaged"
    is_modified: Callable[[Path], bool] = lambda store: False  # a step changes it in place
    is_produced: Callable[[Path], bool] = lambda store: False  # so its chunks may be made read-only
    pool: Path | None = None
    is_published_by_copy: Callable[[Path], bool] = lambda result: False


@dataclass(frozen=True)
class Options:
    """The settings that all stores of one normalization share."""

    mode: Mode = "shallow"
    embed_iscc: bool = False
    trust_snapshot: bool = False
    dry_run: bool = False
    policy: SourcePolicy = field(default_factory=SourcePolicy)
    follows_a_step: bool = True  # if not, the sources were nobody's inputs, and no history may say so

    def __post_init__(self) -> None:
        if self.mode not in get_args(Mode):
            raise InputError(f"mode must be one of {', '.join(get_args(Mode))}, not {self.mode!r}")


class Examination(NamedTuple):
    """A result's images and labels, and how each compares with the inputs. It is no proof."""

    nodes: list[Node]
    comparison: Comparison


@dataclass(frozen=True)
class Request:
    """What an engine knows about one store."""

    location: Path | None = None  # where it will be moved once the step has ended
    keep_full: str | None = None  # the reason, if a setting says so
    hold: bool = False  # decide and pin, but leave the pixels for later readers
    earlier: Mapping[str, Place] = field(default_factory=dict)  # the sources that a held plan found
    mode: Mode | None = None  # in place of that of the options
    examination: Examination | None = None


class Normalized(NamedTuple):
    """A store's outcome, and the plan of what was dropped or is held."""

    outcome: Outcome
    plan: Plan | None = None


def source_policy(
    volatile: StrPath | Iterable[StrPath], pool: StrPath | None, staying: Path | None = None
) -> SourcePolicy:
    """The policy that `--volatile` and `--pool` state.

    `staying` is where the results are, if no engine will publish them elsewhere.
    """
    folders = [real(folder) for folder in as_paths(volatile)]
    if missing := next((folder for folder in folders if not folder.is_dir()), None):
        raise InputError(f"the volatile folder {missing} does not exist")
    pins = real(pool) if pool else None
    if pins and (holder := enclosing_store(pins)):
        raise RefusedError(f"the pool lies in the store {holder}; choose a folder beside the results")
    around_pool = [folder for folder in folders if pins and pins.is_relative_to(folder)]
    for folder in around_pool:
        if pins != folder / names.DEFAULT_POOL and not (staying and staying.is_relative_to(folder)):
            raise InputError(f"the pool {pool} lies in a volatile folder, and would vanish with it")
    return SourcePolicy(
        durability=lambda store: "volatile" if any(map(store.is_relative_to, folders)) else "unmanaged",
        pool=pins,
        is_published_by_copy=lambda result: any(map(result.is_relative_to, {*folders} - {*around_pool})),
    )
