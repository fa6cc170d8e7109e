"""Why two results may differ: where their histories part, and in what their steps differ."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from zarrtrail.files.documents import Json
from zarrtrail.models.difference import Cause, Kind, Parting
from zarrtrail.models.provenance import CODE_ROLES
from zarrtrail.provenance import history, secrets
from zarrtrail.provenance.logbook import Logbook, list_in
from zarrtrail.provenance.settings import config_of, flattened
from zarrtrail.provenance.steps import RecordedStep, Reference, text

Facts = dict[tuple[Kind, str], str]


class _Found(NamedTuple):
    """A cause, with its value on each side."""

    kind: Kind
    name: str
    a: str | None
    b: str | None


def _is_same(ours: Json, theirs: Json) -> bool:
    alike = history.is_repeated(history.inherited(ours, ""), history.inherited(theirs, ""))
    return alike or history.execution(ours) == history.execution(theirs)


def parting(a: str, ours: list[Json], b: str, theirs: list[Json]) -> Parting | None:
    """Where two histories part, or None if they are the same."""
    shared = 0
    while shared < min(len(ours), len(theirs)) and _is_same(ours[shared], theirs[shared]):
        shared += 1
    if shared == len(ours) == len(theirs):
        return None
    return Parting(a=a, b=b, shared=shared, only_a=tuple(ours[shared:]), only_b=tuple(theirs[shared:]))


class Past(NamedTuple):
    """The whole history of one result, and the logbooks that hold its lists."""

    steps: Sequence[Json]
    logbooks: Sequence[Logbook]


def _unfolded(found: Reference, logbooks: Sequence[Logbook]) -> dict[str, str]:
    """The checksum or ISCC of each thing behind a reference, by its place."""
    listed = list_in(logbooks, found.code) if found.listed else {}
    if not listed:
        return {found.place: found.code}
    return {posixpath.join(found.place, path): code for path, code in listed.items()}


def _short(place: str, found: Reference) -> str:
    if found.listed and place != found.place:
        return place.removeprefix(f"{found.place}/")
    return posixpath.join(posixpath.basename(found.location), found.node).rstrip("/")


def _kind_of(key: str, found: Reference) -> Kind:
    """What a reference under this key of a step is a cause as."""
    if key == "snakemake:snakefile" or found.name in ("script", "modules"):
        return "code"
    return "environment" if key == "environment" or found.name in CODE_ROLES else "input"


def _facts(step: RecordedStep, made: set[str], logbooks: Sequence[Logbook]) -> Facts:
    """All that went into a step from outside its history. `made` are the results of that history's steps."""
    facts: Facts = {}
    settings: dict[Kind, object] = {
        "parameter": step.raw.get("parameters"),
        "config": config_of(step.raw, logbooks),
    }
    for kind, values in settings.items():
        facts |= {(kind, name): text(value) for name, value in flattened(secrets.mask(values))}
    facts |= {("software", name): version for name, version in step.settings(history.PACKAGES)}
    if not step.version.startswith("sha256:"):  # else it is a script, which is compared as code
        facts["software", step.software] = step.version
    for key in ("inputs", "environment", "snakemake:snakefile"):
        for found in step.references(key):
            kind = _kind_of(key, found)
            is_own_store = step.works_in_place and [found.location] == step.outputs[:1]
            for place, code in _unfolded(found, logbooks).items():
                is_made = (
                    place in made
                    or (found.location in made and not found.listed)
                    or (is_own_store and not code)
                )
                if kind == "code" or not is_made:
                    facts[kind, found.name if kind == "environment" else _short(place, found)] = code or place
    return facts


def _made_before(steps: Sequence[RecordedStep], logbooks: Sequence[Logbook]) -> Iterator[set[str]]:
    """For each step, the stores and files that the steps before it wrote. The one set grows."""
    made: set[str] = set()
    for step in steps:
        yield made
        for found in step.references("outputs"):
            made.update([found.location, *(_unfolded(found, logbooks) if found.listed else ())])


def _paired(ours: Sequence[RecordedStep], theirs: Sequence[RecordedStep]) -> dict[RecordedStep, RecordedStep]:
    """Each step with the one that stands for it in the other history, matched as closely as is possible."""
    keys: list[Callable[[RecordedStep], Hashable]] = [
        lambda step: (step.job, *step.scopes, *map(posixpath.basename, step.outputs[:1])),
        lambda step: (step.job, *step.scopes),
        lambda step: step.title,
    ]
    pairs: dict[RecordedStep, RecordedStep] = {}
    for key in keys:
        taken = set(pairs.values())
        waiting: dict[Hashable, list[RecordedStep]] = defaultdict(list)
        for step in reversed(theirs):
            if step not in taken:
                waiting[key(step)].append(step)
        for step in ours:
            if step not in pairs and waiting[key(step)]:
                pairs[step] = waiting[key(step)].pop()
    return pairs


def _input_codes(facts: Facts) -> set[str]:
    return {code for (kind, _), code in facts.items() if kind == "input"}


def _homes(ours: RecordedStep, theirs: RecordedStep) -> tuple[str, str]:
    """The folders in which two runs of a step lay, as far as the paths of their outputs differ."""
    a, b = (step.outputs[0].split("/") if step.outputs else [] for step in (ours, theirs))
    while a and b and a[-1] == b[-1]:
        a, b = a[:-1], b[:-1]
    return "/".join(a), "/".join(b)


def _is_the_same_at_home(a: str | None, b: str | None, homes: tuple[str, str]) -> bool:
    """Whether two values differ at most in the folder that each run lay in."""

    def from_home(value: str, home: str) -> str:
        return value.replace(f"{home}/", "").replace(home, ".") if home else value

    return a == b or (a is not None and b is not None and from_home(a, homes[0]) == from_home(b, homes[1]))


def _differences(ours: Facts, theirs: Facts, homes: tuple[str, str]) -> Iterator[_Found]:
    # An input that has only been renamed is the same input.
    both = _input_codes(ours) & _input_codes(theirs)
    for kind, name in ours | theirs:
        a, b = ours.get((kind, name)), theirs.get((kind, name))
        is_renamed = kind == "input" and None in (a, b) and (a or b) in both
        if not (is_renamed or _is_the_same_at_home(a, b, homes)):
            yield _Found(kind, name, a, b)


def _between(ours: RecordedStep, our_facts: Facts, theirs: RecordedStep, their_facts: Facts) -> list[_Found]:
    """The causes in which two runs of one step differ."""
    homes = _homes(ours, theirs)
    found = list(_differences(our_facts, their_facts, homes))
    # A command repeats the parameters, so it counts only where nothing else explains it.
    is_explained = any(cause.name != "Snakefile" for cause in found)
    if not (is_explained or _is_the_same_at_home(ours.command, theirs.command, homes)):
        found.append(_Found("command", "command", ours.command, theirs.command))
    return found


def _facts_of(
    wanted: Collection[RecordedStep], steps: Sequence[RecordedStep], past: Past
) -> dict[RecordedStep, Facts]:
    with_made = zip(steps, _made_before(steps, past.logbooks), strict=True)
    return {step: _facts(step, made, past.logbooks) for step, made in with_made if step in wanted}


class Causes:
    """The causes in which pairs of results differ. Steps that many results share are compared once."""

    def __init__(self) -> None:
        self._compared: set[tuple[str, str]] = set()
        self._times: dict[_Found, datetime] = {}
        self._steps: dict[_Found, dict[str, None]] = defaultdict(dict)

    def _note(self, cause: _Found, step: RecordedStep, time: datetime) -> None:
        self._times[cause] = min(self._times.get(cause, time), time)
        self._steps[cause][step.title] = None

    def add(self, a: Past, b: Past) -> None:
        ours, theirs = (
            [step for step in map(RecordedStep, past.steps) if not step.is_check] for past in (a, b)
        )
        pairs = _paired(ours, theirs)
        new = {x: y for x, y in pairs.items() if (x.execution, y.execution) not in self._compared}
        self._compared.update((x.execution, y.execution) for x, y in new.items())
        our_facts, their_facts = _facts_of(new, ours, a), _facts_of(set(new.values()), theirs, b)
        for step, other in new.items():
            for cause in _between(step, our_facts[step], other, their_facts[other]):
                self._note(cause, step, history.time_of(step.raw))
        for step in (step for step in ours if step not in pairs):
            self._note(_Found("step", step.title, "ran", None), step, history.time_of(step.raw))
        # The other side has a clock of its own, so its further steps come last.
        latest = max((history.time_of(step.raw) for step in ours), default=history.time_of({}))
        paired = set(pairs.values())
        for step in (step for step in theirs if step not in paired):
            self._note(_Found("step", step.title, None, "ran"), step, latest)

    def earliest_first(self) -> list[Cause]:
        in_order = sorted(self._times, key=lambda cause: self._times[cause])
        return [Cause(**cause._asdict(), steps=tuple(self._steps[cause])) for cause in in_order]
