"""A paragraph for the methods section of a paper, from a history alone."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from zarrtrail.provenance.secrets import MASK
from zarrtrail.provenance.steps import RecordedStep, Rows

_SHOWN = 4
_WIDTH = 120
_ON_IMAGES = {
    "converted": "converted {} without loss",
    "new": "made {}",
    "changed-values": "changed the pixel values of {}",
    "changed-geometry": "changed only the geometry of {}",
    "removed": "removed {}",
}
_ON_LABELS = {"new": "made", "changed-values": "changed", "changed-geometry": "moved", "removed": "removed"}
_PLACES = ("well", "well_id", "row", "col", "column", "field", "fov", "position")


def _gap(what: str) -> str:
    return f"[fill in: {what}]"


def _listed(items: Sequence[str], most: int | None = None) -> str:
    if most and len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def _images(count: int) -> str:
    return "1 image" if count == 1 else f"{count:,} images"


def _software(step: RecordedStep) -> str:
    packages = _listed([" ".join(row) for row in step.settings("zarrtrail:packages")])
    version = step.version if step.version not in ("", "unknown") else _gap("version")
    if step.software == "snakemake":  # the engine ran the rule, and does not know what the rule ran
        return f"{packages or _gap('software and version')}, run by Snakemake {version}"
    named = f"{step.software} {version}" if step.software else _gap("software and version")
    return f"{named}, with {packages}" if packages and packages != named else named


def _written(runs: Sequence[RecordedStep], tables: bool) -> list[str]:
    """The names of the tables, or else of the labels, among the outputs."""
    nodes = (found for run in runs for found in run.references("outputs"))
    paths = (f"/{found.node or found.location}" for found in nodes if not tables or found.name == "table")
    return list(dict.fromkeys(posixpath.basename(path) for path in paths if tables or "/labels/" in path))


def _actions(runs: Sequence[RecordedStep]) -> Iterator[str]:
    images: Counter[str] = Counter()
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    known = [run.effects for run in runs if run.effects]
    for effects in known:
        images.update(effects.images)
        for effect, named in effects.labels.items():
            labels[effect].update(named)
    yield from (phrase.format(_images(images[key])) for key, phrase in _ON_IMAGES.items() if images[key])
    for effect, verb in _ON_LABELS.items():
        for name, count in labels[effect].items():
            yield f'{verb} the label "{name}"' + (f" of {_images(count)}" if count > 1 else "")
    if not known:
        yield from (f'wrote the label "{name}"' for name in _written(runs, tables=False))
    yield from (f'wrote the table "{name}"' for name in _written(runs, tables=True))


def _value(value: str) -> str:
    """A parameter as a paper can print it."""
    value = posixpath.basename(value.rstrip("/")) if value.startswith("/") else value
    return value if len(value) <= _WIDTH else _gap("too long to repeat; see the history")


def _says_which(step: RecordedStep, name: str, value: str) -> bool:
    """Whether a parameter only says which well or sample a job took."""
    parts = {step.scope, step.scope.replace("/", ""), *step.scope.split("/")} - {""}
    in_path = "/" in value and any(part in value for part in (*parts, *dict(step.wildcards).values()))
    return name.lower() in _PLACES or value in parts or in_path


def _places(jobs: Sequence[RecordedStep]) -> set[str]:
    """The parameters in which the jobs of one rule differ because each has its own well."""
    given = [dict(job.parameters) for job in jobs]
    varying = (name for name in given[0] if len({found.get(name) for found in given}) > 1)
    pairs = list(zip(jobs, given, strict=True))
    return {
        name for name in varying if all(_says_which(job, name, found.get(name, "")) for job, found in pairs)
    }


def _sentences(runs: Sequence[RecordedStep], parameters: Rows, opening: str) -> str:
    step = runs[0]
    subject = f'the step "{step.name}"' if step.name else "a step"
    unchanged = "changed no image or label" if all(run.effects for run in runs) else _gap("what it did")
    text = f"{opening}{subject} ({_software(step)}) {_listed(list(_actions(runs))) or unchanged}"
    text += f", in {len(runs):,} jobs." if len(runs) > 1 else "."
    read = (found for run in runs for found in run.references("inputs") if found.code and not found.node)
    files = (found for found in read if found.images == 1 and not found.location.endswith(".zarr"))
    named = list(dict.fromkeys(posixpath.basename(found.location) for found in files))
    if named:
        text += f" It read {_listed(named, _SHOWN)}."
    pairs = [f"{name} = {_value(value)}" for name, value in parameters if value != MASK]
    return f"{text[0].upper()}{text[1:]} Parameters: {_listed(pairs) or _gap('parameters, if any')}."


def methods(steps: Sequence[RecordedStep]) -> str:
    """The steps in order, without our own checks. Jobs that differ only in their well are said once."""
    steps = [step for step in steps if not step.is_check]
    if not steps:
        return _gap("how this store was made; it has no recorded step")
    kinds = defaultdict(list)
    for step in steps:
        kinds[step.kind].append(step)
    places = {kind: _places(jobs) for kind, jobs in kinds.items()}
    groups: dict[tuple[object, tuple[tuple[str, str], ...], int], list[RecordedStep]] = defaultdict(list)
    repeats: Counter[object] = Counter()
    for step in steps:
        shared = tuple(row for row in step.parameters if row[0] not in places[step.kind])
        job = (step.kind, step.scope, *step.wildcards, *step.parameters)
        repeats[job] += 1  # the same step on the same part again is a step of its own
        groups[step.kind, shared, repeats[job]].append(step)
    openings = ["First, " if len(groups) > 1 else "", *["Next, "] * (len(groups) - 1)]
    said = zip(groups.items(), openings, strict=True)
    return " ".join(_sentences(runs, list(key[1]), opening) for (key, runs), opening in said)
