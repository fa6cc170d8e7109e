"""The files of a logbook, which holds what does not fit in the attributes of stores."""

from typing import Annotated, Any, Literal

from pydantic import Field

from zarrtrail.models.base import Count, FilePath, Model

PageName = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Page(Model):
    """The step that wrote some plain results, and what came before it.

    A page without a step holds the plain results behind a store, where they are too many for its history.
    """

    schema_version: Literal[1] = 1
    step: dict[str, Any] | None = None
    is_in_a_store: bool = False  # the job wrote a store too
    inherited: tuple[dict[str, Any], ...] = ()  # the steps of the stores that it read
    after: tuple[PageName, ...] = ()  # the pages of the plain results that it read
    after_edits: tuple[PageName, ...] = ()  # of those that something else had changed since


class FileNote(Model):
    """A plain file or folder, as the last step that wrote it left it."""

    schema_version: Literal[1] = 1
    path: FilePath  # from the folder that holds the logbook
    recorded: str
    page: PageName | None = None  # None for a job's log, which is no result
    checksum: str | None = None  # None for a folder that is too large to read
    size: Count = 0
    is_temporary: bool = False  # the engine deletes it
    is_published: bool = False  # the engine copies it to another place


class FullList(Model):
    """What one checksum in a step stands for: the checksum or ISCC of each file or node, by its path."""

    schema_version: Literal[1] = 1
    entries: dict[str, str]


class WorkflowRun(Model):
    """How a workflow was started, and what it consisted of then. Paths start at its working directory."""

    schema_version: Literal[1] = 1
    started: str
    workdir: FilePath
    snakefile: FilePath
    snakemake_version: str
    arguments: tuple[str, ...]  # those that chose its targets
    code: dict[FilePath, str]  # the checksum of each file, of which the logbook has a copy
    config_files: dict[FilePath, str]  # likewise, with the sample sheets
    config: str  # the checksum of the whole masked config, as JSON


class Leftover(Model):
    """An image, label or table that a failed attempt wrote."""

    fingerprint: str
    is_new: bool


class FailedAttempt(Model):
    """What the failed attempts of a job have left in its scope, by path."""

    schema_version: Literal[1] = 1
    leftovers: dict[str, Leftover]
