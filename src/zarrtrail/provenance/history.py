"""A node's `provenance:steps`: reading, inheriting and appending."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from zarrtrail._version import __version__
from zarrtrail.models.difference import Parting
from zarrtrail.models.errors import DataError
from zarrtrail.models.provenance import CONVENTIONS, REGISTRATION, STEPS, DataReference, Software, Step
from zarrtrail.store.documents import Json

RECORDED = "zarrtrail:recorded"


def now() -> datetime:
    return datetime.now(UTC).astimezone()


def steps_in(attributes: Json, where: Path) -> list[Json]:
    steps = attributes.get(STEPS, [])
    if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
        raise DataError(f"{where}: {STEPS} is not a list of steps; correct or remove it")
    return steps


def _essence(step: Json) -> str:
    return json.dumps({key: value for key, value in step.items() if key != RECORDED}, sort_keys=True)


def merged(histories: Iterable[Sequence[Json]]) -> list[Json]:
    """One history that holds each of the given ones, with the steps that they share once."""
    result: list[Json] = []
    held: Counter[str] = Counter()
    for history in histories:
        seen: Counter[str] = Counter()
        for step in history:
            seen[essence := _essence(step)] += 1
            if seen[essence] > held[essence]:
                result.append(step)
        held |= seen
    return result


def _is_this_convention(entry: object) -> bool:
    return isinstance(entry, dict) and (
        entry.get("uuid") == REGISTRATION["uuid"]
        or any("/zarr-convention-provenance/" in str(entry.get(key)) for key in ("schema_url", "spec_url"))
    )


def with_steps(attributes: Json, steps: list[Json], where: Path) -> Json:
    """The attributes with this history, and the convention registered once in its current version."""
    declared = attributes.get(CONVENTIONS, [])
    if not isinstance(declared, list):
        raise DataError(f"{where}: {CONVENTIONS} is not a list; correct or remove it")
    first = next((index for index, entry in enumerate(declared) if _is_this_convention(entry)), len(declared))
    later = [entry for entry in declared[first:] if not _is_this_convention(entry)]
    return {**attributes, CONVENTIONS: [*declared[:first], REGISTRATION, *later], STEPS: steps}


def is_check(step: Json) -> bool:
    software = step.get("software")
    return isinstance(software, dict) and software.get("name") == "zarrtrail"


def check_step(location: Path, started: datetime, images: int, labels: int, *, trusted: bool) -> Json:
    """The step that a passed pixel check leaves on the root."""
    basis = "BIOMERO's snapshot of its inputs, taken on trust" if trusted else "its inputs"
    return Step(
        name="Pixel identity check",
        software=Software(name="zarrtrail", version=__version__, entry_point="zarrtrail normalize"),
        category="Verification",
        description=f"{images} image(s) and {labels} label(s) have the same pixels as {basis}.",
        parameters={"method": "iscc-bio/imagewalk"},
        outputs=(DataReference(path=".", uri=location.as_uri()),),
        started=started,
        ended=max(started, now()),
    ).to_dict()


def slurm_job_id() -> str | None:
    found = os.environ.get("SLURM_JOB_ID", "")
    return found if found.isascii() and found.isdecimal() and not found.startswith("0") else None


def parting(a: str, ours: list[Json], b: str, theirs: list[Json]) -> Parting | None:
    """None where the two histories are the same."""
    shared = 0
    while shared < min(len(ours), len(theirs)) and len(merged([[ours[shared]], [theirs[shared]]])) == 1:
        shared += 1
    if shared == len(ours) == len(theirs):
        return None
    return Parting(a=a, b=b, shared=shared, only_a=tuple(ours[shared:]), only_b=tuple(theirs[shared:]))
