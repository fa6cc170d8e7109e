"""A job as every front end describes it: the stores that it names, and its outputs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from zarrtrail.models.provenance import Step
from zarrtrail.provenance.logbook import Logbook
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
    with_surroundings: bool = False  # of a label or table, the job is also given what that belongs to
    is_given: Callable[[str], bool] = lambda path: True  # for each label and table in the scope


@dataclass(frozen=True)
class Output:
    """A file or folder that a job writes. Under `shadow:` it is moved to `final` afterwards."""

    written: Path
    final: Path
    may_hold_stores: bool = True
    is_temporary: bool = False
    is_updated: bool = False  # the job is declared to edit what is there
    continues: str | None = None  # the logbook's page of what the job has added to
    is_flag: bool = False  # it is made empty, to show that the job has run
    is_published: bool = False  # the engine copies it to another place
    stays_private: str | None = None  # why its stores must keep files of their own
    logbook: Logbook | None = None  # the one beside it, if the project's would not be found from there
    uri_of: Callable[[Path], str | None] = lambda written: None  # the remote address of a path in it


@dataclass(frozen=True)
class RemoteInput:
    """A URL that a job is given, as the user has typed it."""

    typed: str
    has_local_copy: bool = False  # the engine has fetched it, and the copy is among the job's uses or files
    is_declared: bool = True  # if not, the job only mentions it, and it counts only if it is a store


@dataclass(frozen=True)
class Job:
    rule: str
    key: str  # the same in every process and run
    title: str  # as messages call it
    uses: Sequence[Use] = ()
    stores: Collection[Path] = ()  # all that it names, also those that it has no `Use` of
    folders: Collection[Path] = ()  # the folders that it names, with any store in them
    files: Mapping[Path, str | None] = field(default_factory=dict)  # its plain inputs, with any URI
    remote: Sequence[RemoteInput] = ()
    globbed_stores: Collection[Path] = ()  # those that only a glob in its command matches
    awaited_stores: Collection[Path] = ()  # those behind its flags, if it names no store to read
    outputs: Sequence[Output] = ()
    logs: Sequence[Path] = ()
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
