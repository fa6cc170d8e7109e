"""Recorded steps, read leniently: any tool may have written them."""

import json
import posixpath
import re
import shlex
from collections import Counter
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote

from zarrtrail.provenance import history, secrets
from zarrtrail.store.documents import Json

Rows = list[tuple[str, str]]

_STORE_SUFFIXES = (".zarr", ".zarr.zip", ".ozx")
_PLAIN_KEYS = {
    "description": "Description",
    "category": "Category",
    "snakemake:rule": "Rule",
    "snakemake:wildcards": "Wildcards",
    "zarrtrail:slurm_job_id": "Slurm job",
}
_TIME_KEYS = {"started": "Started", "ended": "Ended", history.RECORDED: "Recorded"}


class Reference(NamedTuple):
    location: str  # the store that the named node lies in, or else the thing itself
    has_pixels: bool


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _entries(value: Any) -> list[Json]:
    listed = value if isinstance(value, list) else [value]
    return [entry if isinstance(entry, dict) else {"id": entry} for entry in listed if entry]


def _reference(entry: Json) -> Reference:
    uri = _text(entry.get("uri"))
    if not uri:
        return Reference(_text(entry.get("path") or entry.get("id") or entry.get("name")), False)
    if uri.startswith("file:///"):
        location = unquote(uri.removeprefix("file://"), errors="surrogateescape")
    else:
        location = secrets.mask_text(uri)
    location = location.rstrip("/")
    identified = _text(entry.get("id")).startswith("ISCC:") or "zarrtrail:scenes" in entry
    # zarrtrail gives a written node's path, and names a node that was read as STORE/PATH.
    node = _text(entry.get("path")) or (_text(entry.get("name")).partition("/")[2] if identified else "")
    if node and location.endswith(f"/{node}"):
        return Reference(location.removesuffix(f"/{node}"), True)
    parts = location.split("/")
    ends = [index for index, part in enumerate(parts) if part.lower().endswith(_STORE_SUFFIXES)]
    return Reference("/".join(parts[: ends[-1] + 1]), True) if ends else Reference(location, identified)


def _time(value: Any) -> str:
    """As it was recorded, without the fraction of a second."""
    return re.sub(r"^([\d-]+)T([\d:]+)(?:\.\d+)?", r"\1 \2 ", _text(value)).replace(" Z", " UTC").strip()


def _duration(step: Json) -> str:
    try:
        elapsed = datetime.fromisoformat(step["ended"]) - datetime.fromisoformat(step["started"])
    except (KeyError, TypeError, ValueError):
        return ""
    seconds = elapsed.total_seconds()
    if seconds < 0:
        return ""
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"


class StepFacts:
    """Everything is worked out on first use, as most steps of a long history are never shown."""

    def __init__(self, step: Json) -> None:
        self.raw, self.is_check = step, history.is_check(step)
        software = step.get("software")
        self._software = software if isinstance(software, dict) else {"name": software}
        self.software, self.version = (_text(self._software.get(key)) for key in ("name", "version"))
        self.title = _text(step.get("name") or step.get("snakemake:rule")) or self.software or "unnamed step"

    @cached_property
    def inputs(self) -> list[str]:
        """Where the images that it read lay."""
        references = map(_reference, _entries(self.raw.get("inputs")))
        return list(dict.fromkeys(found.location for found in references if found.has_pixels))

    @cached_property
    def outputs(self) -> list[str]:
        located = (entry for entry in _entries(self.raw.get("outputs")) if entry.get("uri"))
        return list(dict.fromkeys(_reference(entry).location for entry in located))

    @cached_property
    def _masked(self) -> Json:
        """Other tools do not mask credentials, and a report gets passed around."""
        masked: Json = secrets.mask({k: v for k, v in self.raw.items() if k not in ("inputs", "outputs")})
        return masked

    @cached_property
    def parameters(self) -> Rows:
        given = self._masked.get("parameters")
        if isinstance(given, dict):
            return [(name, "null" if value is None else _text(value)) for name, value in given.items()]
        return [("parameters", _text(given))] if given else []

    @cached_property
    def details(self) -> Rows:
        step = self._masked
        command = step.get("zarrtrail:command")
        environments = (
            " ".join(_text(entry[key]) for key in ("uri", "path", "id", "checksum") if entry.get(key))
            for entry in _entries(step.get("environment"))
        )
        rows = [
            *((label, _text(step.get(key) or None)) for key, label in _PLAIN_KEYS.items()),
            *((label, _time(step.get(key))) for key, label in _TIME_KEYS.items()),
            ("Duration", _duration(step)),
            ("Entry point", _text(self._software.get("entry_point"))),
            ("Environment", ", ".join(environments)),
            ("Command", shlex.join(map(_text, command)) if isinstance(command, list) else _text(command)),
        ]
        return [(label, value) for label, value in rows if value]

    @cached_property
    def read(self) -> Rows:
        """Its inputs, with the many fields of a plate as one."""
        entries = _entries(self.raw.get("inputs"))
        locations = [_reference(entry).location for entry in entries]
        counts, rows = Counter(locations), []
        for location, entry in dict(zip(locations, entries, strict=True)).items():
            code = _text(entry.get("checksum") or (entry.get("uri") and entry.get("id")))
            note = f"{counts[location]} images" if counts[location] > 1 else code
            rows.append((posixpath.basename(location) or "input", f"{location}\n{note}".strip()))
        return rows
