"""A node's `provenance:steps`: reading, inheriting and appending."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import accumulate
from operator import itemgetter
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from zarrtrail._version import __version__
from zarrtrail.files.documents import Json
from zarrtrail.models.errors import DataError
from zarrtrail.models.provenance import (
    BEFORE_ROOT,
    STEPS,
    DataReference,
    Software,
    Step,
)

# Our own keys in a step, and then in a data reference. docs/history.md describes them.
RECORDED = "zarrtrail:recorded"
EFFECTS = "zarrtrail:effects"
SCOPE = "zarrtrail:scope"
REPLACES = "zarrtrail:replaces"
EARLIER = "zarrtrail:earlier"
BEARS_ON = "zarrtrail:bears_on"
ALSO_GIVEN = "zarrtrail:also_given"
PACKAGES = "zarrtrail:packages"
NODE = "zarrtrail:node"
LOCATION = "zarrtrail:location"
IMAGES = "zarrtrail:images"
IDENTITIES = "zarrtrail:identities"
CHUNKS = "zarrtrail:chunks"
ETAG = "zarrtrail:etag"
COUNT = "zarrtrail:count"

Histories = dict[str, list[Json]]  # by the path of each node

# The keys in which the entries of one run of a step may differ.
PER_NODE = ("inputs", "outputs", EFFECTS, SCOPE, BEARS_ON, BEFORE_ROOT, REPLACES, ALSO_GIVEN, EARLIER)


def now() -> datetime:
    return datetime.now(UTC).astimezone()


def steps_in(attributes: Json, where: Path | str) -> list[Json]:
    steps = attributes.get(STEPS, [])
    if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
        raise DataError(f"{where}: {STEPS} is not a list of steps; correct or remove it")
    return steps


def moment(value: Any) -> datetime | None:
    """A recorded time, or None for anything else."""
    try:
        return datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None


def time_of(step: Json, keys: Sequence[str] = ("started", "ended", RECORDED)) -> datetime:
    """The first of these times that a step has, for ordering. One without a zone counts as UTC."""
    found = next(filter(None, (moment(step.get(key)) for key in keys)), datetime.min)
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def written_node(step: Json) -> Json:
    """The first output, which in our own steps is the node that holds the step."""
    outputs = step.get("outputs")
    return outputs[0] if isinstance(outputs, list) and outputs and isinstance(outputs[0], dict) else {}


def execution(step: Json) -> str:
    """A key that is equal for the entries that one run of a step left on a store's root and nodes."""
    written = written_node(step)
    # Only a step that has a time and names its node can be told from another run. Others are compared whole.
    is_placed = not written.keys().isdisjoint(("path", NODE)) and ("uri" in written or LOCATION in written)
    if not (RECORDED in step or ("ended" in step and is_placed)):
        return json.dumps(step, sort_keys=True)
    store = unquote(str(written.get("uri") or written.get(LOCATION))).removesuffix(
        f"/{written.get('path') or written.get(NODE)}"
    )
    return json.dumps([store, {k: v for k, v in step.items() if k not in PER_NODE}], sort_keys=True)


def is_repeated(step: Json, earlier: Json) -> bool:
    """Whether two steps differ at most in when they were written down."""
    return step | {RECORDED: None} == earlier | {RECORDED: None}


def merged(histories: Iterable[Sequence[Json]]) -> list[Json]:
    """One history in time order, with the steps that the given ones share once.

    Each keeps its own order, so a step without a time stays behind the one that it followed.
    """
    timed: list[tuple[datetime, Json]] = []
    held: Counter[str] = Counter()
    for history in histories:
        seen: Counter[str] = Counter()
        for latest, step in zip(accumulate(map(time_of, history), max), history, strict=True):
            key = execution(step)
            seen[key] += 1
            if seen[key] > held[key]:
                timed.append((latest, step))
        for key, count in seen.items():
            held[key] = max(held[key], count)
    return [step for _, step in sorted(timed, key=itemgetter(0))]


def inherited(step: Json, address: str) -> Json:
    """A step as another store repeats it. A `path` would name a node of that store, so none is left."""

    def outside(reference: Any) -> Any:
        path = reference.get("path") if isinstance(reference, dict) else None
        if not isinstance(path, str):
            return reference
        kept = {key: value for key, value in without_lists(reference).items() if key != "path"}
        return {"uri": node_uri(address, path)} | kept | {NODE: path}

    listed = (key for key in ("inputs", "outputs") if isinstance(step.get(key), list))
    return step | {key: [outside(reference) for reference in step[key]] for key in listed}


def node_uri(address: str, node: str) -> str:
    return address if node == "." else f"{address.rstrip('/')}/{quote(node, errors='surrogateescape')}"


def is_check(step: Json) -> bool:
    """Whether zarrtrail wrote a step about its own work. A user's step may run zarrtrail too."""
    software = step.get("software")
    return isinstance(software, dict) and software.get("name") == "zarrtrail" and RECORDED not in step


def check_step(
    location: Path,
    started: datetime,
    images: int,
    labels: int,
    *,
    trusted: bool,
    of_images: int | None = None,
    levels: bool = False,
) -> Json:
    """The step that a passed pixel check leaves on the root. `levels` says that it covered every level."""
    basis = "BIOMERO's snapshot of its inputs, taken on trust" if trusted else "its inputs"
    counted = f"{images} of {of_images}" if of_images and of_images != images else images
    covered = (
        "every resolution level" if levels else "the full-resolution level of the first multiscales entry"
    )
    return Step(
        name="Pixel identity check",
        software=Software(name="zarrtrail", version=__version__, entry_point="zarrtrail normalize"),
        category="Verification",
        description=f"{counted} image(s) and {labels} label(s) have the same pixels as {basis}. "
        f"This covers {covered}.",
        parameters={"method": "iscc-bio/imagewalk"},
        outputs=(DataReference(path=".", uri=location.as_uri()),),
        started=started,
        ended=max(started, now()),
    ).to_dict()


def slurm_job_id() -> str | None:
    found = os.environ.get("SLURM_JOB_ID", "")
    return found if found.isascii() and found.isdecimal() and not found.startswith("0") else None


def is_own(step: Json) -> bool:
    """Whether a step wrote the store that holds it, and was not inherited from another."""
    return "path" in written_node(step)


def scopes_of(step: Json) -> list[str]:
    """The parts of the store that a job worked on. None are named if it had the whole store."""
    scope = step.get(SCOPE)
    return [part for part in (scope if isinstance(scope, list) else [scope]) if isinstance(part, str)]


def run_of(step: Json) -> str:
    """A key that is equal for all entries of one run of a step, in all the stores and files that it wrote."""
    if RECORDED not in step:
        return execution(step)
    return json.dumps([step[RECORDED], step.get("name"), step.get("started")])


def without_lists(reference: Json) -> Json:
    """A reference without the identities and tallies of the nodes below it."""
    return {key: value for key, value in reference.items() if key not in (IDENTITIES, CHUNKS)}


def store_uri(written: Json) -> str:
    """The address that a store had, from the reference to a node that a step wrote in it."""
    return str(written["uri"]).removesuffix(f"/{quote(str(written['path']), errors='surrogateescape')}")


def bears_on(step: Json) -> list[str]:
    """The parts of a store that come from an inherited step. Unless it says so, those that it worked on."""
    parts = step.get(BEARS_ON)
    return list(map(str, parts)) if isinstance(parts, list) else scopes_of(step) or ["."]


def bearing_on(step: Json, parts: Iterable[str]) -> Json:
    """An inherited step that says which parts of its new store come from it."""
    listed = sorted(set(parts))
    listed = ["."] if "." in listed else listed
    plain = {key: value for key, value in step.items() if key != BEARS_ON}
    return plain if sorted(bears_on(plain)) == listed else plain | {BEARS_ON: listed}


def merged_by_bearing(histories: Sequence[Sequence[Json]]) -> list[Json]:
    """As `merged`. A step that came by several ways bears on the parts of each of them."""
    parts: dict[str, set[str]] = defaultdict(set)
    for step in (step for history in histories for step in history):
        parts[execution(step)].update(bears_on(step))
    return [bearing_on(step, parts[execution(step)]) for step in merged(histories)]
