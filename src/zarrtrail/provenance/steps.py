"""A recorded step, read leniently: any tool may have written it, so any key may hold any value."""

import json
import posixpath
import re
import shlex
from collections import Counter
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote

from zarrtrail.files.documents import Json
from zarrtrail.identities.microscope import microscope_extra
from zarrtrail.models.provenance import COMMAND, CONFIG, LEFT_OUT
from zarrtrail.provenance import history, secrets
from zarrtrail.provenance.effects import Effects, read_effects

Rows = list[tuple[str, str]]


_STORE_SUFFIXES = (".zarr", ".zarr.zip", ".ozx")
_TIMES = {"started": "Started", "ended": "Ended", history.RECORDED: "Recorded"}


class Reference(NamedTuple):
    """Something that a step read or wrote."""

    location: str  # the store that the named node lies in, or else the thing itself
    node: str  # empty for anything but a part of a store
    name: str
    code: str  # an ISCC, another identifier or a checksum
    has_pixels: bool
    images: int  # how many it stands for
    listed: int = 0  # how many files, tables or inputs its checksum is over

    @property
    def is_folded(self) -> bool:
        """Whether it stands for many references, and its name counts them."""
        return bool(self.listed) and self.name.startswith(f"{self.listed} ")

    @property
    def is_file(self) -> bool:
        """Whether it is a plain file or folder with a checksum, or a microscope file."""
        is_store = self.location.lower().endswith(_STORE_SUFFIXES) or bool(self.node)
        if self.code.startswith("ISCC:"):
            return not is_store and microscope_extra(self.location) is not None
        return self.code.startswith("sha256:") and not (self.has_pixels and (is_store or self.images > 1))

    @property
    def place(self) -> str:
        return f"{self.location}/{self.node}" if self.node else self.location


def text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def entries(value: Any) -> list[Json]:
    """The references or terms under a key of a step, each as an object."""
    listed = value if isinstance(value, list) else [value]
    return [entry if isinstance(entry, dict) else {"id": entry} for entry in listed if entry]


def _rows(value: Any) -> Rows:
    if isinstance(value, dict):
        return [(name, "null" if item is None else text(item)) for name, item in value.items()]
    return [("", text(value))] if value else []


def store_name(location: str) -> str:
    """A store's name without its ending."""
    return re.sub(r"(?i)(?<=.)(\.ome)?\.(zarr|zarr\.zip|ozx)$", "", posixpath.basename(location))


def read_reference(entry: Json) -> Reference:
    """What one entry of a step's inputs or outputs refers to."""
    count = entry.get(history.COUNT)
    return _located(entry)._replace(listed=count if isinstance(count, int) else 0)


def _located(entry: Json) -> Reference:
    uri, name, identifier = (text(entry.get(key)) for key in ("uri", "name", "id"))
    code = identifier or text(entry.get("checksum"))
    count = entry.get(history.IMAGES)
    images = count if isinstance(count, int) else 1
    if not (uri or history.LOCATION in entry):
        location = text(entry.get("path")) or identifier or name
        code = "" if code == location else code
        return Reference(secrets.mask_text(location), "", secrets.mask_text(name), code, False, images)
    if uri.startswith("file:///"):
        location = unquote(uri.removeprefix("file://"), errors="surrogateescape")
    else:
        location = uri or text(entry[history.LOCATION])
        if code == location:  # an export puts a file's name there
            code = text(entry.get("checksum"))
        location = secrets.mask_uri(location)
        name = secrets.mask_text(name)
    location = location.rstrip("/") or "/"
    identified = identifier.startswith("ISCC:") or not entry.keys().isdisjoint(
        ("zarrtrail:scenes", history.IMAGES)
    )
    # zarrtrail gives a written node's path, and names a node that was read as STORE/PATH.
    node = text(entry.get("path") or entry.get(history.NODE)) or (
        name.partition("/")[2] if identified else ""
    )
    if node and location.endswith(f"/{node}"):
        return Reference(location.removesuffix(f"/{node}"), node, name, code, True, images)
    parts = location.split("/")
    ends = [index + 1 for index, part in enumerate(parts) if part.lower().endswith(_STORE_SUFFIXES)]
    end = ends[-1] if ends else len(parts)
    has_pixels = identified or bool(ends) or node == "."
    return Reference("/".join(parts[:end]), "/".join(parts[end:]), name, code, has_pixels, images)


class RecordedStep:
    """The facts of one stored step. Each is worked out on first use, as most steps are never shown."""

    def __init__(self, step: Json) -> None:
        self.raw = step
        self.is_check = history.is_check(step)
        software = step.get("software")
        self._software = software if isinstance(software, dict) else {"name": software}
        self.software, self.version = (text(self._software.get(key)) for key in ("name", "version"))
        self.rule = text(step.get("snakemake:rule"))
        self.scopes = history.scopes_of(step)
        self.name = text(step.get("name")) or self.rule
        self.title = self.name or self.software or "unnamed step"

    @property
    def started(self) -> datetime | None:
        return history.moment(self.raw.get("started"))

    @property
    def ended(self) -> datetime | None:
        return history.moment(self.raw.get("ended"))

    @cached_property
    def execution(self) -> str:
        return history.execution(self.raw)

    @property
    def kind(self) -> tuple[str, str, str]:
        """Its title, software and version, which are equal for the jobs of one rule."""
        return self.title, self.software, self.version

    @cached_property
    def effects(self) -> Effects | None:
        effects = read_effects(self.raw.get(history.EFFECTS))
        if effects and any("." in named for named in effects.labels.values()):
            return effects.naming_the_root(store_name(self.outputs[0]) if self.outputs else "mask")
        return effects

    def references(self, key: str) -> list[Reference]:
        """Its `inputs`, `outputs` or `environment`."""
        return [read_reference(entry) for entry in entries(self.raw.get(key))]

    @cached_property
    def inputs(self) -> list[str]:
        """Where the images that it read lay."""
        return list(dict.fromkeys(found.location for found in self.references("inputs") if found.has_pixels))

    @cached_property
    def outputs(self) -> list[str]:
        """Where the stores and files that it wrote lay."""
        located = (
            entry
            for entry in entries(self.raw.get("outputs"))
            if entry.get("uri") or history.LOCATION in entry
        )
        return list(dict.fromkeys(read_reference(entry).location for entry in located))

    @property
    def works_in_place(self) -> bool:
        """Whether it changed a store that was there before."""
        return bool(self.scopes) or (bool(self.outputs) and self.outputs[0] in self.inputs)

    @property
    def replaces(self) -> list[Any]:
        """When the earlier runs were recorded of which it has left nothing."""
        times = self.raw.get(history.REPLACES)
        return times if isinstance(times, list) else []

    @property
    def job(self) -> str:
        """A key that is equal for a job and its reruns. Without a name, a step is known by its program."""
        program = [] if self.name else [self.software, self._software.get("entry_point")]
        return json.dumps([self.name, self.raw.get("snakemake:wildcards"), *program], sort_keys=True)

    @cached_property
    def masked(self) -> Json:
        """The step without credentials. Other tools do not mask them, and what we show gets passed on."""
        return secrets.mask_step({k: v for k, v in self.raw.items() if k not in ("inputs", "outputs")})

    def settings(self, key: str) -> Rows:
        """The names and values under a key of the step."""
        return _rows(self.masked.get(key))

    @cached_property
    def parameters(self) -> Rows:
        return [(name or "parameters", value) for name, value in self.settings("parameters")]

    @property
    def wildcards(self) -> Rows:
        return self.settings("snakemake:wildcards")

    @property
    def command(self) -> str:
        command = self.masked.get(COMMAND)
        return shlex.join(map(text, command)) if isinstance(command, list) else text(command)

    @property
    def left_out(self) -> list[str]:
        """The keys of which an export has left out all or a part."""
        keys = self.raw.get(LEFT_OUT)
        return list(map(text, keys)) if isinstance(keys, list) else []

    @property
    def category(self) -> str:
        terms = entries(self.raw.get("category_terms"))
        named = (text(term.get("label") or term.get("uri") or term.get("id")) for term in terms)
        return text(self.raw.get("category") or None) or ", ".join(named)

    @property
    def seconds(self) -> float | None:
        """How long it ran, if its times can be subtracted."""
        started, ended = self.started, self.ended
        if started and ended and bool(started.tzinfo) == bool(ended.tzinfo) and started <= ended:
            return (ended - started).total_seconds()
        return None

    def _duration(self) -> str:
        seconds = self.seconds
        if seconds is None:
            return ""
        minutes, rest = divmod(round(seconds), 60)
        if minutes >= 60:
            return f"{minutes // 60} h {minutes % 60} min"
        return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"

    def time(self, key: str) -> str:
        """One of its times, to the second. When it was recorded only stands in for its end."""
        if key == history.RECORDED and self.ended:
            return ""
        found = history.moment(self.raw.get(key))
        return found.isoformat(" ", "seconds") if found else text(self.raw.get(key))

    @cached_property
    def details(self) -> Rows:
        """All but its parameters, inputs and outputs, as labelled text."""
        step = self.masked
        workflow = dict(self.settings("zarrtrail:workflow"))
        environments = (f"{found.place} {found.code}".strip() for found in self.references("environment"))
        dirty = " with uncommitted changes" if workflow.get("dirty") == "true" else ""
        rows = [
            ("Description", text(step.get("description") or None)),
            ("Category", self.category),
            ("Rule", self.rule),
            ("Snakemake", text(step.get("snakemake:version"))),
            ("Wildcards", text(step.get("snakemake:wildcards") or None)),
            ("Scope", ", ".join(self.scopes)),
            ("Slurm job", text(step.get("zarrtrail:slurm_job_id"))),
            *((label, self.time(key)) for key, label in _TIMES.items()),
            ("Duration", self._duration()),
            ("Entry point", text(self._software.get("entry_point"))),
            ("Packages", ", ".join(" ".join(row) for row in self.settings(history.PACKAGES))),
            ("Git commit", workflow["commit"] + dirty if "commit" in workflow else ""),
            ("Config", text(step.get(CONFIG) or None)),
            ("Environment", ", ".join(environments)),
            ("Command", self.command),
            ("Left out", ", ".join(self.left_out)),
        ]
        return [(label, value) for label, value in rows if value]

    @cached_property
    def read(self) -> Rows:
        """Its inputs, with the many fields of a plate as one."""
        images: Counter[str] = Counter()
        codes = {}
        for found in self.references("inputs"):
            images[found.location] += found.images
            count = images[found.location]
            codes[found.location] = f"{count} images" if count > 1 else found.code
        return [(posixpath.basename(at) or "input", f"{at}\n{code}".strip()) for at, code in codes.items()]
