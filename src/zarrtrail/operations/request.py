"""What a normalization is asked to do, what it works with, and what it gives."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

from zarrtrail.domain.biomero.projection import (
    Contract,
    Helper,
)
from zarrtrail.domain.homes import Homes
from zarrtrail.domain.identity.identifier import Identifier
from zarrtrail.domain.inputs import Inputs
from zarrtrail.domain.proof import SourcePolicy
from zarrtrail.records.outcome import Outcome
from zarrtrail.records.shallow import Plan
from zarrtrail.records.snapshot import Place


def slurm_job_id() -> str | None:
    found = os.environ.get("SLURM_JOB_ID", "")
    return found if found.isascii() and found.isdecimal() and not found.startswith("0") else None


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
