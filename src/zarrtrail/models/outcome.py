"""What became of each store."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field

from zarrtrail.models.base import Count, Model

Decision = Literal["eligible", "keep-full", "skip-passthrough"]
Result = Literal["normalized", "kept-full", "skipped"]
Contract = Literal[1, 2]  # of BIOMERO
Mode = Literal["full", "linked", "shallow", "smallest"]
DROPPING_MODES: tuple[Mode, ...] = ("shallow", "smallest")
SAVING_MODES: tuple[Mode, ...] = ("shallow", "linked", "smallest")
NodeStatus = Literal["unchanged", "inherited", "changed", "new"]


def default_mode(contract: object, image: object, task_id: object) -> Mode:
    """The mode of a tracked step that names none. Whoever gives BIOMERO's settings expects shallow stores."""
    return "shallow" if contract or image or task_id else "full"


class Outcome(Model):
    """One store's result, and why. As a sidecar it has the format number 3."""

    schema_version: Literal[1, 2, 3] = 1
    path: str
    result: Result
    decision: Decision
    reason: str
    bytes_before: Count
    bytes_after: Count
    failed: bool = False  # zarrtrail could not do its part
    attention: bool = False  # kept full for a cause other than changed pixels or a setting
    trusted: bool = False  # a source was taken on BIOMERO's word
    contract: Contract | None = None
    nodes: dict[str, NodeStatus] = {}  # noqa: RUF012 (pydantic copies defaults)
    inputs: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    slurm_job_id: str | None = None
    mode: Mode | None = None
    bytes_linked: Count = 0  # the part of `bytes_after` that shares its space with another file
    could_save: dict[Mode, Count] = {}  # noqa: RUF012
    unprotected: tuple[str, ...] = ()  # the sources that something else may change or delete
    chunk_files: Count | None = None
    # The sizes of its unchanged images and labels, by their content. The sidecar has them, and no summary.
    unchanged: dict[str, Count] = Field(default={}, exclude=True)

    def as_shallow(self) -> Self:
        return self.model_copy(update={"result": "normalized", "decision": "eligible"})


class Problem(Model):
    """Something that needs a person's attention."""

    path: str
    message: str


class Summary(Model):
    """What `summary.json` holds. `bytesSaved` is net of `bytesPinned`, the space that only pins hold."""

    schema_version: Literal[1] = 1
    tool_version: str
    dry_run: bool = False
    artifacts: tuple[Outcome, ...]
    problems: tuple[Problem, ...] = ()
    bytes_before: Count
    bytes_after: Count
    bytes_pinned: Count
    bytes_saved: int
    bytes_linked: Count = 0
    could_save: dict[Mode, Count] = {}  # noqa: RUF012
    stable_could_save: Count = 0  # more, if the raw data were declared stable


class Verdict(Model):
    """What `verify` found in one result. One that is not `checked` had nothing to be compared with."""

    path: str
    shallow: bool
    ok: bool
    checked: bool = True
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class Verification(Model):
    """What `verify` found in all results."""

    schema_version: Literal[1] = 1
    ok: bool
    deep: bool
    stores: tuple[Verdict, ...]
    files: tuple[Verdict, ...] = ()  # the plain results


@dataclass(frozen=True)
class RunResult:
    """`status` is the command's, as a shell reports it. A failed command has no summary."""

    status: int
    summary: Summary | None = None
