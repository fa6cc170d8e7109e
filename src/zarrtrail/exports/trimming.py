"""One run of a step, without the values and files that may be about wells which an export leaves out."""

import posixpath
from collections import Counter
from collections.abc import Iterable
from typing import Any

from zarrtrail.exports.comparison import ABOUT_THE_CODE, REFERENCES, SETTINGS, TIMES, JobComparison
from zarrtrail.exports.partial_values import OMITTED, Phrases, leaves
from zarrtrail.exports.runs import StepRun
from zarrtrail.exports.wells import Side
from zarrtrail.files.documents import Json
from zarrtrail.models.provenance import CODE_ROLES, COMMAND, CONFIG_FILE, LEFT_OUT
from zarrtrail.provenance import history
from zarrtrail.provenance.steps import RecordedStep, Reference, entries, read_reference, text

_FREE_TEXT = (COMMAND, "description")
_IMAGE_ENDINGS = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".czi", ".lif", ".nd2")
_SCENES = "zarrtrail:scenes"


def noting_left_out(step: Json, keys: Iterable[str]) -> Json:
    """The step with a note that all or a part of these keys is missing."""
    missing = sorted({*RecordedStep(step).left_out, *keys})
    return step | {LEFT_OUT: missing} if missing else step


def _file_type(found: Reference) -> str:
    ending = posixpath.splitext(found.location)[1].lower()
    return "image" if found.has_pixels or ending in _IMAGE_ENDINGS else ending


class Trimmer:
    """Rewrites the entries of one run. They stay equal in all but what is particular to each node."""

    def __init__(self, run: StepRun, comparison: JobComparison, labels: set[str]) -> None:
        self._run = run
        self._comparison = comparison
        self._wells = comparison.wells
        self._values = comparison.values
        self._labels = labels
        self._types = {key: self._count_types(getattr(run, key)) for key in REFERENCES}

    def _count_types(self, references: list[Reference]) -> Counter[str]:
        types = {found.location: _file_type(found) for found in references}
        return Counter(kind for location, kind in types.items() if location not in self._comparison.plates)

    def _settings(self, key: str, settings: Json) -> Json:
        common = self._values.settings(settings)
        kept = {}
        for name, value in settings.items():
            fact = (key, name, text(value))
            if self._comparison.is_own(self._run, fact) and Side.OTHER not in self._values.side(name):
                kept[name] = self._values.of_one_job(value)
            elif name in common and not self._comparison.is_in_doubt(self._run, fact):
                kept[name] = common[name]
        return {name: value for name, value in kept.items() if value is not OMITTED}

    def _keeps_reference(self, key: str, entry: Json) -> bool:
        found = read_reference(entry)
        fact = (found.place,)
        if found.name in CODE_ROLES:
            return not self._comparison.is_in_doubt(self._run, fact)
        if "." in self._run.written_here and found.location == self._run.store:
            is_exported = not found.node or self._wells.includes(found.node)
            return is_exported and not (found.node and self._comparison.is_in_doubt(self._run, fact))
        side = self._wells.of_reference(found)
        if side == Side.OTHER or self._comparison.is_in_doubt(self._run, fact):
            return False
        if side == Side.KEPT or found.location in self._comparison.plates:
            return True
        named = self._values.side([found.place, found.name])
        if named:
            return named == Side.KEPT
        # Several files of one type may be one for each well.
        return self._comparison.is_own(self._run, fact) or self._types[key][_file_type(found)] == 1

    def _reference(self, entry: Json) -> Json:
        scenes = entry.get(_SCENES)
        if not isinstance(scenes, list):
            return entry
        return entry | {_SCENES: [code for code in scenes if self._wells.of_code(text(code)) == Side.KEPT]}

    def _references(self, key: str, step: Json) -> Any:
        listed = entries(step[key])
        path = text(history.written_node(step).get("path"))
        # Our own first output is the node that holds the step. Another tool's may be any well.
        is_holder = path and (history.RECORDED in step or self._wells.of_path(path) != Side.OTHER)
        holders = listed[:1] if key == "outputs" and is_holder else []
        others = [entry for entry in listed[len(holders) :] if self._keeps_reference(key, entry)]
        kept = [*holders, *map(self._reference, others)]
        return step[key] if kept == listed else kept or OMITTED

    def _effects(self, step: Json) -> Any:
        """A step's effects with only the export's paths and label names. The counts stay as they are."""
        effects = RecordedStep(step).effects
        if not effects or not self._run.side:
            return OMITTED
        if self._run.side == Side.KEPT and "." not in self._run.written_here:
            return effects.to_dict()
        labels = {
            effect: {name: count for name, count in named.items() if name in self._labels}
            for effect, named in effects.labels.items()
        }
        paths = {effect: list(filter(self._wells.includes, found)) for effect, found in effects.paths.items()}
        return effects._replace(
            labels={effect: named for effect, named in labels.items() if named},
            paths={effect: found for effect, found in paths.items() if found},
        ).to_dict()

    def _scope(self, scope: Any) -> Any:
        if not isinstance(scope, list):
            return scope
        return [part for part in scope if self._wells.of_path(text(part)) != Side.OTHER] or OMITTED

    def _value(self, key: str, step: Json) -> Any:
        value = step[key]
        fact = (key, text(value))
        if key in (*ABOUT_THE_CODE, *TIMES, *_FREE_TEXT):
            return value
        if key in REFERENCES:
            return self._references(key, step)
        if key == history.EFFECTS:
            return self._effects(step)
        if key in (history.SCOPE, history.BEARS_ON):
            return self._scope(value) if self._run.side else OMITTED
        if key in SETTINGS and isinstance(value, dict):
            return self._settings(key, value) or (OMITTED if value else value)
        if key in (CONFIG_FILE, history.ALSO_GIVEN) or self._comparison.is_in_doubt(self._run, fact):
            return OMITTED
        if self._comparison.is_own(self._run, fact):
            return self._values.of_one_job(value)
        return self._values.of_all_wells(value)

    def _keeps_text(self, value: Any, lost: Phrases) -> bool:
        """Whether the run keeps its command and description. They may list any well, so few runs do."""
        if self._run.side != Side.KEPT:
            return False
        return Side.OTHER not in self._values.side(value) and not any(map(lost.occur_in, leaves(value)))

    def _lost(self, trimmed: list[Json]) -> Phrases:
        """The values and the names of files that the entries no longer hold."""

        def held(steps: Iterable[Json]) -> set[str]:
            found: set[str] = set()
            for step in map(RecordedStep, steps):
                found.update(leaves([step.raw.get(key) for key in SETTINGS]))
                references = (*step.references("inputs"), *step.references("outputs"))
                found.update(posixpath.basename(reference.location) for reference in references)
            return found

        return Phrases(held(step.raw for _, step in self._run.entries) - held(trimmed))

    def trimmed(self) -> list[Json]:
        """One step for each of the run's entries."""
        stored = [step.raw for _, step in self._run.entries]
        steps = []
        for step in stored:
            values = {key: self._value(key, step) for key in step}
            steps.append({key: value for key, value in values.items() if value is not OMITTED})
        lost = self._lost(steps)
        for key in _FREE_TEXT:
            is_ours = key == "description" and self._run.step.is_check
            if key in steps[0] and not is_ours and not self._keeps_text(steps[0][key], lost):
                for step in steps:
                    del step[key]
        pairs = zip(stored, steps, strict=True)
        changed = {key for before, after in pairs for key in before if before[key] != after.get(key)}
        return [noting_left_out(step, changed) for step in steps]
