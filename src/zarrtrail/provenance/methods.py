"""A paragraph for the methods section of a paper, from a history alone."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from zarrtrail.models.provenance import CODE_ROLES, UNKNOWN_VERSION
from zarrtrail.provenance import history
from zarrtrail.provenance.job_groups import PLACES, group_jobs
from zarrtrail.provenance.secrets import MASK
from zarrtrail.provenance.settings import flattened
from zarrtrail.provenance.software.code import SCRIPT_ENDINGS
from zarrtrail.provenance.software.environment import canonical
from zarrtrail.provenance.steps import RecordedStep, Reference, Rows, text

_SHOWN = 4
_LONGEST_NAMES = 40
_LONGEST_VALUE = 600
_ON_IMAGES = {
    "converted": "converted {} without loss",
    "new": "made {}",
    "rewritten": "wrote {}",
    "changed-values": "changed the pixel values of {}",
    "changed-geometry": "changed only the geometry of {}",
    "removed": "removed {}",
}
_ON_LABELS = {
    "new": "made",
    "rewritten": "wrote",
    "changed-values": "changed",
    "changed-geometry": "moved",
    "removed": "removed",
}
# Wildcards of these names say which piece of the data a job took, and nothing of the method.
_PIECES = (
    *PLACES,
    "sample",
    "subject",
    "session",
    "plate",
    "tile",
    "site",
    "patch",
    "index",
    "id",
    "name",
    "image",
)


def _gap(what: str) -> str:
    return f"[fill in: {what}]"


def _listed(items: Sequence[str], most: int | None = None) -> str:
    if most and len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def _in_order(names: Iterable[str]) -> list[str]:
    """Names sorted as people do, with 2 before 10."""
    return sorted(names, key=lambda name: (len(name), name))


def _images(count: int) -> str:
    return "1 image" if count == 1 else f"{count:,} images"


def _named(noun: str, names: Sequence[str]) -> str:
    """Some things by their names, as in `the labels "a" and "b"`; many by their number."""
    if len(names) > 2 * _SHOWN:
        return f"{len(names):,} {noun}s"
    return f"the {noun}{'s' * (len(names) > 1)} " + _listed([f'"{name}"' for name in names])


def _names(references: Iterable[Reference]) -> list[str]:
    return list(dict.fromkeys(posixpath.basename(found.place) for found in references))


def _on_labels(runs: Sequence[RecordedStep]) -> Iterator[str]:
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    for effects in (run.effects for run in runs if run.effects):
        for effect, named in effects.labels.items():
            labels[effect].update(named)
    for effect, verb in _ON_LABELS.items():
        by_count = defaultdict(list)
        for name, count in labels[effect].items():
            by_count[count].append(name)
        for count, names in by_count.items():
            yield f"{verb} {_named('label', names)}" + (f" of {_images(count)}" if count > 1 else "")


def _actions(runs: Sequence[RecordedStep]) -> Iterator[str]:
    images: Counter[str] = Counter()
    for effects in (run.effects for run in runs if run.effects):
        images.update(effects.images)
    yield from (phrase.format(_images(images[key])) for key, phrase in _ON_IMAGES.items() if images[key])
    yield from _on_labels(runs)

    outputs = [found for run in runs for found in run.references("outputs")]
    folded: Counter[str] = Counter()
    for found in (found for found in outputs if found.is_folded):
        folded[found.name.partition(" ")[2]] += found.listed
    outputs = [found for found in outputs if not found.is_folded]
    says_nothing = not any(run.effects for run in runs)
    written = {
        "label": _names(found for found in outputs if says_nothing and "/labels/" in f"/{found.place}"),
        "table": _names(found for found in outputs if found.name == "table"),
        "folder": _names(found for found in outputs if found.is_file and found.listed),
        "file": _names(found for found in outputs if found.is_file and not found.listed),
    }
    if len(" ".join(written["file"])) > _LONGEST_NAMES:  # such names repeat the wildcards
        folded["file" if len(written["file"]) == 1 else "files"] += len(written.pop("file"))
    things = [_named(noun, names) for noun, names in written.items() if names]
    things += [f"{count:,} {noun}" for noun, count in folded.items()]
    if things:
        yield f"wrote {_listed(things)}"


def _value(value: str) -> str:
    """A parameter as a paper can print it."""
    value = posixpath.basename(value.rstrip("/")) if value.startswith("/") else value
    return value if len(value) <= _LONGEST_VALUE else _gap("too long to repeat; see the history")


def _is_a_path_of(step: RecordedStep, value: object) -> bool:
    """Whether a parameter only says where the step's data lay."""
    if isinstance(value, list):
        return any(_is_a_path_of(step, item) for item in value)
    if not isinstance(value, str):
        return False
    places = [found.place for key in ("inputs", "outputs") for found in step.references(key)]
    looks_like_a_path = "/" in value or ".zarr" in value
    is_part_of_a_place = any(f"/{value.strip('/')}/" in f"/{place}/" for place in places)
    return value in places or (looks_like_a_path and is_part_of_a_place)


def _settings(step: RecordedStep, parameters: Rows) -> Iterator[str]:
    """The parameters that a paper gives. A mapping is told entry by entry, and what is unset is left out."""
    names = dict(parameters)
    stored = step.masked.get("parameters")
    given = (
        {name: stored[name] for name in names}
        if isinstance(stored, dict) and names.keys() <= stored.keys()
        else names
    )
    values = list(given.values())
    is_one_mapping = len(values) == 1 and isinstance(values[0], dict)  # its name would only be repeated
    for name, value in flattened(values[0] if is_one_mapping else given):
        if value not in (None, MASK, "", ".", [], {}) and not _is_a_path_of(step, value):
            yield f"{name} = {_value(text(value))}"


def _wildcards(runs: Sequence[RecordedStep]) -> Rows:
    """The wildcards that belong to the method, such as a stain, each with its values."""
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for run in runs:
        places = {part for scope in run.scopes for part in (scope, scope.replace("/", ""), *scope.split("/"))}
        for name, value in run.wildcards:
            is_a_piece = (
                len(name) == 1
                or name.lower().split("_")[0] in _PIECES
                or (value in places and len(value) < 5)
            )
            if not is_a_piece and "/" not in value and value:
                values[name][value] = None
    return [(name, _listed(_in_order(found), _SHOWN)) for name, found in values.items()]


class _Paragraph:
    """The sentences about one history. Each piece of software, and each wildcard, is told once."""

    def __init__(self, steps: Sequence[RecordedStep]) -> None:
        self._steps = steps
        self._written = {found.place for step in steps for found in step.references("outputs")}
        self._folders_written_in = {
            str(folder) for place in self._written for folder in PurePosixPath(place).parents
        }
        self._told: set[tuple[str, str]] = set()
        self._told_wildcards: set[tuple[str, str]] = set()
        self._last_software: tuple[str, str] | None = None

    def _software(self, step: RecordedStep) -> str:
        if not step.software or (
            step.software == "snakemake" and step.rule
        ):  # the engine did not do the work
            return "" if step.settings(history.PACKAGES) else _gap("software and version")
        if step.version.startswith("sha256:"):
            self._last_software = None
            return f"the script {step.software}" if step.software.lower().endswith(SCRIPT_ENDINGS) else ""
        key = (canonical(step.software), step.version)
        is_the_last, self._last_software = key == self._last_software, key
        if key in self._told:
            return "the same software" if is_the_last else step.software
        self._told.add(key)
        is_known = step.version not in ("", UNKNOWN_VERSION)
        return f"{step.software} {step.version if is_known else _gap('version')}"

    def _was_written(self, found: Reference) -> bool:
        """Whether a step of this history wrote a file or its folder, or files that a count stands for."""
        if found.is_folded and found.place in self._folders_written_in:
            return True
        return not self._written.isdisjoint((found.place, *map(str, PurePosixPath(found.place).parents)))

    def _data_read(self, runs: Sequence[RecordedStep]) -> list[str]:
        """The files that some jobs read, and that no step of this history wrote."""
        read = (found for run in runs for found in run.references("inputs") if found.is_file)
        data = (found for found in read if found.name not in CODE_ROLES and not self._was_written(found))
        files = [found for found in data if not found.place.lower().endswith(SCRIPT_ENDINGS)]
        folded = [found.name for found in files if found.is_folded]
        return [*_names(found for found in files if found.name not in folded), *dict.fromkeys(folded)]

    def sentences(self, runs: Sequence[RecordedStep], parameters: Rows, opening: str) -> str:
        step = runs[0]
        software = self._software(step)
        subject = (f'the step "{step.name}"' if step.name else "a step") + (
            f" ({software})" if software else ""
        )
        unchanged = "changed no image or label" if all(run.effects for run in runs) else _gap("what it did")
        said = f"{opening}{subject} {_listed(list(_actions(runs))) or unchanged}"

        wildcards = [row for row in _wildcards(runs) if row not in (*parameters, *self._told_wildcards)]
        if wildcards:
            said += f" ({'; '.join(f'{name}: {values}' for name, values in wildcards)})"
        self._told_wildcards.update(wildcards)
        jobs = len({history.run_of(run.raw) for run in runs})
        said += f", in {jobs:,} jobs." if jobs > 1 else "."
        if self._data_read(runs):
            said += f" It read {_listed(_in_order(self._data_read(runs)), _SHOWN)}."
        pairs = list(_settings(runs[0], parameters))
        if pairs or not step.rule:  # a rule's params are all recorded, so none is missing
            said += f" Parameters: {_listed(pairs) or _gap('parameters, if any')}."
        return said[0].upper() + said[1:]

    def closing(self) -> Iterator[str]:
        """The packages that no step's sentence has named, and the engine."""
        packages = dict.fromkeys(row for step in self._steps for row in step.settings(history.PACKAGES))
        others = sorted(
            (row for row in packages if (canonical(row[0]), row[1]) not in self._told),
            key=lambda row: row[0].lower(),
        )
        if others:
            yield f"The code {'also ' * bool(self._told)}used {_listed([' '.join(row) for row in others])}."
        engines = dict.fromkeys(
            text(step.raw.get("snakemake:version")) or (step.version if step.software == "snakemake" else "")
            for step in self._steps
        )
        versions = list(filter(None, engines))
        if versions:
            yield f"The workflow was run by Snakemake {_listed(versions)}."


def methods(steps: Sequence[RecordedStep]) -> str:
    """The steps in order, without our own checks. Jobs that differ only in their well are said once."""
    steps = [step for step in steps if not step.is_check]
    if not steps:
        return _gap("how this store was made; it has no recorded step")
    groups = group_jobs(steps)
    paragraph = _Paragraph(steps)
    openings = ["First, " if len(groups) > 1 else "", *["Next, "] * (len(groups) - 1)]
    said = [
        paragraph.sentences(group.runs, group.parameters, opening)
        for group, opening in zip(groups, openings, strict=True)
    ]
    return " ".join([*said, *paragraph.closing()])
