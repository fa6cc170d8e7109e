"""What became of each store."""

from dataclasses import dataclass
from typing import Literal

from zarrtrail.models.base import Count, Model

Decision = Literal["eligible", "keep-full", "skip-passthrough"]
Result = Literal["normalized", "kept-full", "skipped"]
Mode = Literal["full", "linked", "shallow", "smallest"]
NodeStatus = Literal["unchanged", "inherited", "changed", "new"]


class Outcome(Model):
    """One store's result, and why."""

    schema_version: Literal[1] = 1
    path: str
    result: Result
    decision: Decision
    reason: str
    bytes_before: Count
    bytes_after: Count
    failed: bool = False  # zarrtrail could not do its part
    attention: bool = False  # kept full for a cause other than changed pixels or a setting
    trusted: bool = False  # a source was taken on BIOMERO's word
    contract: Literal[1, 2] | None = None
    nodes: dict[str, NodeStatus] = {}  # noqa: RUF012 (pydantic copies defaults)
    inputs: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    slurm_job_id: str | None = None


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


class Verdict(Model):
    """What `verify` found in one store."""

    path: str
    shallow: bool
    ok: bool
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class Verification(Model):
    schema_version: Literal[1] = 1
    ok: bool
    deep: bool
    stores: tuple[Verdict, ...]


@dataclass(frozen=True)
class RunResult:
    """`status` is the command's, as a shell reports it. A failed command has no summary."""

    status: int
    summary: Summary | None = None
