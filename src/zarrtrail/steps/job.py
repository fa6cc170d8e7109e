"""A job as every front end describes it: the stores that it names, and its outputs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from zarrtrail.models.provenance import Step
from zarrtrail.steps.scopes import Scope


@dataclass(frozen=True)
class Use:
    """A part of a store that a job is given. What the job does there is observed, and goes into histories.

    No store's safety rests on `writes`. It only says who gets the step when jobs overlap.
    """

    scope: Scope
    writes: bool = False  # the job is declared to write there, or has nowhere else to put its results
    makes: bool = False  # whatever is in the store afterwards is the job's work
    is_crowded: bool = False  # many jobs of the rule are given it, and share one listing
    name: str | None = None  # of the link by which the job knows the store
    uri: str | None = None  # the store's remote address, if the job has a local copy


@dataclass(frozen=True)
class Output:
    """A file or folder that a job writes. Under `shadow:` it is moved to `final` afterwards."""

    written: Path
    final: Path
    may_hold_stores: bool = True
    is_temporary: bool = False
    stays_private: str | None = None  # why its stores must keep files of their own
    uri_of: Callable[[Path], str | None] = lambda written: None  # the remote address of a path in it


@dataclass(frozen=True)
class Job:
    rule: str
    key: str  # the same in every process and run
    title: str  # as messages call it
    uses: Sequence[Use] = ()
    stores: Collection[Path] = ()  # all that it names, also those that it has no `Use` of
    folders: Collection[Path] = ()  # the folders that it names, with any store in them
    outputs: Sequence[Output] = ()
    describe: Callable[[], Step] | None = None  # None if the job is not to be recorded
    reads_only: bool = False
    how_to_declare: str = ""  # what to tell the user if the job changes an input
    threads: int | None = None
    memory: int | None = None


class NamedJob(Protocol):
    """A rule with its wildcards filled in. Its key is the same in every process and run."""

    @property
    def rule(self) -> str: ...

    @property
    def key(self) -> str: ...
