"""What became of each store."""

from typing import Literal

from zarrtrail.records.base import Count, Record

Decision = Literal["eligible", "keep-full", "skip-passthrough"]
Result = Literal["normalized", "kept-full", "skipped"]
NodeStatus = Literal["unchanged", "inherited", "changed", "new"]


class Outcome(Record):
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


class Problem(Record):
    """Something that needs a person's attention."""

    path: str
    message: str


class Summary(Record):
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


class Verdict(Record):
    """What `verify` found in one store."""

    path: str
    shallow: bool
    ok: bool
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class Verification(Record):
    schema_version: Literal[1] = 1
    ok: bool
    deep: bool
    stores: tuple[Verdict, ...]
