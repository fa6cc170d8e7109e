"""A step of the Zarr provenance convention, version 0.2.0, and the two files that add to a history."""

from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, ConfigDict, Field, model_validator

from zarrtrail.models.base import Model, Text, require

STEPS = "provenance:steps"
CONVENTIONS = "zarr_conventions"

# Our own keys in a step. docs/history.md describes them.
COMMAND = "zarrtrail:command"
CONFIG = "zarrtrail:config"
CONFIG_FILE = "zarrtrail:config_file"
FORMAT = "zarrtrail:format"
LEFT_OUT = "zarrtrail:left_out"
BEFORE_ROOT = "zarrtrail:before_root"
UNKNOWN_VERSION = "unknown"  # the convention requires a version
STEP_FORMAT = 2  # the value of FORMAT

# The names of a step's inputs that are code, or what the code ran in.
CODE_ROLES = ("script", "modules", "container", "conda environment", "conda pin file", "environment modules")

_HOME = "BioImageTools/zarr-convention-provenance"
REGISTRATION = {
    "uuid": "0d4ef942-0f74-4187-ae72-016ddf083fe1",
    "schema_url": f"https://raw.githubusercontent.com/{_HOME}/refs/tags/v0.2.0/schema.json",
    "spec_url": f"https://github.com/{_HOME}/blob/v0.2.0/README.md",
    "name": "provenance:",
    "description": "Processing history of this node",
}

_URI_CHARACTER = r"([A-Za-z0-9\-._~:/?@!$&'()*+,;=]|%[0-9A-Fa-f]{2})"
_URI = rf"^[A-Za-z][A-Za-z0-9+.\-]*:{_URI_CHARACTER}*(#{_URI_CHARACTER}*)?$"
Uri = Annotated[str, Field(pattern=_URI)]


class _Open(Model):
    """The convention uses snake_case, and allows extra keys everywhere."""

    model_config = ConfigDict(extra="allow", alias_generator=None)

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)


class Term(_Open):
    uri: Uri | None = None
    label: Text | None = None
    ontology: Text | None = None


class Software(_Open):
    name: Text
    version: Text
    entry_point: Text | None = None
    uri: Uri | None = None


class DataReference(_Open):
    path: Text | None = None
    uri: Uri | None = None
    id: Text | None = None
    name: str | None = None
    type: Term | None = None
    format: Term | None = None
    checksum: Annotated[str, Field(pattern=r"^[a-z0-9-]+:[0-9a-f]+$")] | None = None

    @model_validator(mode="after")
    def _can_be_found(self) -> Self:
        require(self.path or self.uri or self.id, "a data reference needs a path, uri or id")
        return self


class Step(_Open):
    """One execution of one processing step."""

    name: Text | None = None
    software: Software
    category: Text | None = None
    category_terms: tuple[Term, ...] = ()
    description: str | None = None
    parameters: dict[str, Any] | None = None
    inputs: tuple[DataReference, ...] = ()
    outputs: tuple[DataReference, ...] = ()
    environment: DataReference | None = None
    started: AwareDatetime | None = None
    ended: AwareDatetime | None = None

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        require(not (self.started and self.ended and self.ended < self.started), "ended is before started")
        return self


class ZipHistory(Model):
    """The file beside a zipped store. `content` binds it to the zip's members."""

    schema_version: Literal[1] = 1
    content: Text
    nodes: dict[str, list[dict[str, Any]]]


class IdentityList(Model):
    """The ISCC of each image and label behind the one digest in a root's step."""

    schema_version: Literal[1, 2] = 2
    identities: dict[str, str]
    chunks: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)


class WaitingStep(Model):
    """What one step has yet to add to the documents of a store, because another job may be editing them."""

    schema_version: Literal[1] = 1
    top: str  # of the step's scope
    other_tops: tuple[str, ...] = ()  # if it has several
    steps: dict[str, list[dict[str, Any]]]  # by node
    lost_steps: dict[str, list[dict[str, Any]]] = {}  # noqa: RUF012 (those that a node no longer comes from)
    codes: dict[str, str]  # the ISCC to embed in a node
    listed: IdentityList | None = None
    declaration: dict[str, Any] | None = None  # of the inputs, if it is newer than ours
