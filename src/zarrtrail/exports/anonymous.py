"""Histories that name no input. A step keeps only what is listed here, so no unknown key gets through."""

import re
from collections.abc import Collection
from typing import Any

from zarrtrail.exports.partial_values import OMITTED
from zarrtrail.exports.trimming import noting_left_out
from zarrtrail.files.documents import Json
from zarrtrail.models.provenance import CODE_ROLES, CONFIG, FORMAT, LEFT_OUT
from zarrtrail.provenance import history
from zarrtrail.provenance.steps import RecordedStep, entries, read_reference

_KEPT_IN_STEP = (
    "category",
    "category_terms",
    "started",
    "ended",
    "snakemake:version",
    history.PACKAGES,
    history.RECORDED,
    history.REPLACES,
    FORMAT,
    LEFT_OUT,
)
_KEPT_IN_REFERENCE = ("checksum", "type", "format", "zarrtrail:scenes", history.IMAGES, history.COUNT)
_OF_THE_STORE_ITSELF = ("path", history.IDENTITIES, history.CHUNKS)
_SHORTEST_NAME = 4
_REFERENCES = ("inputs", "outputs")
# A nested key such as `DONOR-7` or `p12` is a name, and one such as `min_size` is a setting.
_SETTING = re.compile(r"[a-z]+(?:[_-][a-z]+)*")


def telling_names(names: Collection[str]) -> re.Pattern[str] | None:
    """What finds those names of files that are more than a common word, such as `DONOR-7.zarr`."""
    stems = {name.partition(".")[0] for name in names}
    telling = (stem for stem in stems if len(stem) >= _SHORTEST_NAME and not re.fullmatch(r"[a-z_]+", stem))
    longest_first = sorted(telling, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first))) if longest_first else None


class Anonymizer:
    """Rewrites the steps of one export. Each store and file gets a number in place of its name.

    `labels` are the names of the labels that the export holds. `names` are those of the inputs, which are
    also taken out of the texts that stay, such as the name of a script or of a parameter.
    """

    def __init__(self, labels: Collection[str], names: Collection[str]) -> None:
        self._labels = labels
        self._names = telling_names(names)
        self._numbers: dict[str, str] = {}

    def _unnamed(self, text: str) -> str:
        return self._names.sub("name", text) if self._names else text

    def _settings(self, value: Any, *, is_nested: bool = False) -> Any:
        """The numbers in a value, with true, false and null. A key that may be a name gets a number."""
        if isinstance(value, list):
            items = [self._settings(item, is_nested=True) for item in value]
            return OMITTED if any(item is OMITTED for item in items) else items
        if not isinstance(value, dict):
            return OMITTED if isinstance(value, str) else value
        kept = {}
        for number, (key, item) in enumerate(value.items(), 1):
            may_be_a_name = self._unnamed(key) != key or (is_nested and not _SETTING.fullmatch(key))
            kept[f"key-{number}" if may_be_a_name else key] = self._settings(item, is_nested=True)
        return {key: item for key, item in kept.items() if item is not OMITTED} or OMITTED

    def _reference(self, entry: Json) -> Json:
        found = read_reference(entry)
        alias = self._numbers.setdefault(found.location, f"data-{len(self._numbers) + 1}")
        kept = {key: entry[key] for key in _KEPT_IN_REFERENCE if key in entry}
        if found.name in (*CODE_ROLES, "table"):
            kept["name"] = found.name
        if entry.get("path") == "." or ("path" in entry and found.node):
            kept |= {key: entry[key] for key in _OF_THE_STORE_ITSELF if key in entry}
            alias = history.node_uri(alias, found.node or ".")
        elif history.NODE in entry:
            kept[history.NODE] = "."
        identifier = found.code if re.fullmatch(r"ISCC:[A-Z2-7]+", found.code) else alias
        return {"id": identifier, history.LOCATION: alias, **kept}

    def _effects(self, step: RecordedStep) -> Any:
        if not step.effects:
            return OMITTED
        labels = {
            effect: {name if name in self._labels else "(others)": count for name, count in named.items()}
            for effect, named in step.effects.labels.items()
        }
        return step.effects._replace(labels=labels, paths={}).to_dict()

    def _value(self, key: str, step: RecordedStep) -> Any:
        value = step.raw[key]
        if key in ("name", "snakemake:rule") and isinstance(value, str):
            return self._unnamed(value)
        if key in _KEPT_IN_STEP or (key == "description" and step.is_check):
            return value
        if key == "software":
            return {"name": self._unnamed(step.software) or "unknown", "version": step.version or "unknown"}
        if key in ("parameters", CONFIG):
            return self._settings(value)
        if key in _REFERENCES:
            return list(map(self._reference, entries(value))) or OMITTED
        if key in ("environment", "snakemake:snakefile") and entries(value):
            return self._reference(entries(value)[0])
        if key == history.EFFECTS:
            return self._effects(step)
        return value if key == history.SCOPE and history.is_own(step.raw) else OMITTED

    def step(self, step: Json) -> Json:
        recorded = RecordedStep(step)
        values = {key: self._value(key, recorded) for key in step}
        kept = {key: value for key, value in values.items() if value is not OMITTED}
        # The note is the same in all entries of one run, so that they still count as one.
        shortened = (key for key in step if key not in history.PER_NODE and step[key] != kept.get(key))
        return noting_left_out(kept, [*shortened, *_REFERENCES])
