"""What an engine's main process tells its jobs, because a job on a cluster does not see the whole DAG.

A place is a store, or a folder that holds stores.
"""

from typing import Literal

from zarrtrail.models.base import Model
from zarrtrail.models.outcome import Problem


class Briefing(Model):
    """What one job needs to know of the DAG."""

    schema_version: Literal[2] = 2
    places: tuple[str, ...] = ()  # those that it names, and that are in use until it has ended
    upstream_places: tuple[str, ...] = ()  # those that stay full until it has ended, as a leaf job downstream
    places_of_makers: dict[str, tuple[str, ...]] = {}  # noqa: RUF012 (an input -> the places of the job that made it)
    roots: tuple[str, ...] = ()  # the stores among its places that may have no metadata yet
    jobs_of_its_rule: dict[str, int] = {}  # noqa: RUF012 (how many name a place, where that is several)
    own_inputs: tuple[str, ...] = ()  # its inputs in such a store that no other job of its rule has
    made: tuple[str, ...] = ()  # the places near its own that an output is or holds
    edited: tuple[str, ...] = ()  # those that an output lies in, or that a job is declared to modify
    around_outputs: tuple[str, ...] = ()  # those of its own that an output lies in
    is_complete: bool = False  # its params were known when it was briefed


class Closing(Model):
    """What the closing job needs to know. That is zarrtrail's own, and runs after all others."""

    schema_version: Literal[1] = 1
    made: tuple[str, ...] = ()
    edited: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()  # the files that the run was asked for
    jobs: tuple[str, ...] = ()  # the keys of all jobs
    deleted_afterwards: tuple[str, ...] = ()  # what the engine deletes afterwards
    rules_without_stores: tuple[str, ...] = ()  # the rules that ran, and have no store as an output
    problems: tuple[Problem, ...] = ()


class Demands(Model):
    """What the engine needs of one place outside any job."""

    schema_version: Literal[1] = 1
    reason: str | None = None  # why the stores there must stay full
    inner: tuple[str, ...] = ()  # the inputs and outputs that lie inside those stores
