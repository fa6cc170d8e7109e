"""What a normalization is asked to do, and what it gives."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from zarrtrail.identities.matching import Comparison
from zarrtrail.models.errors import InputError
from zarrtrail.models.evidence import Evidence
from zarrtrail.models.outcome import Mode, Outcome
from zarrtrail.models.shallow import DroppedArray, HeldPlan
from zarrtrail.ngff.multiscales import Node
from zarrtrail.ngff.tree import Tree
from zarrtrail.pool.keeping import Keeping

# The furthest state that a store may enter now: private files, shared files, or dropped arrays.
Goal = Literal["in use", "shared", "at rest"]


def check_mode(mode: object) -> None:
    if mode not in get_args(Mode):
        raise InputError(f"mode must be one of {', '.join(get_args(Mode))}, not {mode!r}")


@dataclass(frozen=True)
class Options:
    """The settings that all stores of one normalization share."""

    embed_iscc: bool = False
    trust_snapshot: bool = False
    dry_run: bool = False
    follows_a_step: bool = True  # if not, the sources were nobody's inputs, and no history may say so


class Examination(NamedTuple):
    """A result's images and labels, and how each compares with the inputs. It is no proof."""

    nodes: list[Node]
    comparison: Comparison
    tree: Tree | None = None  # as it was listed


@dataclass(frozen=True)
class Request:
    """What is asked for one store."""

    mode: Mode
    keeping: Keeping = field(default_factory=Keeping)
    reason: str | None = None  # why the store gets another mode than the user has set
    goal: Goal = "at rest"
    location: Path | None = None  # where it will be moved once the step has ended
    wanted: Collection[str] = ()  # the digests of the arrays that other results need
    knows_later_jobs: bool = True  # if not, a linked store gives all its arrays, as any may be needed
    earlier: Mapping[str, DroppedArray] = field(default_factory=dict)  # what a held plan has found
    # For an array or label, the input or output of a rule that it is or holds.
    named_by_a_rule: Callable[[str], str | None] = lambda path: None
    examination: Examination | None = None

    def __post_init__(self) -> None:
        check_mode(self.mode)


class Normalized(NamedTuple):
    """What became of a store."""

    outcome: Outcome
    held: HeldPlan | None = None  # what is left to do, if it is still in use
    evidence: Evidence | None = None  # what was read, if it is shared
    for_the_pool: Mapping[str, int] = {}  # in a dry run, the size of each pin that it would give
