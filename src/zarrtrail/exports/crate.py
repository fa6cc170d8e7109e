"""A history as an RO-Crate in the Process Run Crate profile."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from rocrate.model import ContextEntity
from rocrate.rocrate import ROCrate

from zarrtrail.provenance import history
from zarrtrail.provenance.references import is_uri
from zarrtrail.provenance.steps import RecordedStep, Reference

CRATE = "ro-crate-metadata.json"

_PROFILE = "https://w3id.org/ro/wfrun/process/0.5"
_NO_LICENSE = "No licence is stated."  # RO-Crate requires the property


class _Crate:
    def __init__(self) -> None:
        self.crate = ROCrate(version="1.1")  # the version that the profile builds on
        self._entities: dict[str, Any] = {}  # the crate's own lookup takes longer the more it holds

    def add(self, identifier: str, kind: str, /, **properties: Any) -> Any:
        """Add an entity, or return the one that has this identifier."""
        if identifier not in self._entities:
            given = {key: value for key, value in properties.items() if value}
            entity = ContextEntity(self.crate, identifier, {"@type": kind, **given})
            self._entities[identifier] = self.crate.add(entity)
        return self._entities[identifier]

    def _data(self, found: Reference) -> Any:
        identifier = f"#data/{quote(found.place, errors='backslashreplace')}?{quote(found.code)}"
        url = found.place if is_uri(found.place) else None
        return self.add(identifier, "CreativeWork", name=found.place, identifier=found.code, url=url)

    def add_action(self, number: int, step: RecordedStep) -> Any:
        name = step.software or "unknown"
        version = step.version
        tool = self.add(
            f"#software/{quote(name)}/{quote(version)}",
            "SoftwareApplication",
            name=name,
            softwareVersion=version,
        )
        read = [self._data(found) for key in ("inputs", "environment") for found in step.references(key)]
        read += [
            self.add(f"#step-{number}/{quote(key)}", "PropertyValue", name=key, value=value)
            for key, value in step.parameters
        ]
        written = [self._data(found) for found in step.references("outputs")]
        if not written or "path" in history.written_node(step.raw):
            written.insert(0, self.crate.root_dataset)
        left_out = ", ".join(step.left_out)
        return self.add(
            f"#step-{number}",
            "CreateAction",
            name=step.title,
            description=step.command or dict(step.details).get("Description"),
            instrument=tool,
            disambiguatingDescription=left_out and f"Left out in whole or in part: {left_out}",
            object=read,
            result=written,
            startTime=step.started and step.started.isoformat(),
            endTime=step.ended and step.ended.isoformat(),
        )


def crate_metadata(
    name: str, steps: Sequence[RecordedStep], license: str | None, authors: Sequence[str]
) -> bytes:
    """The file that describes a store, with one action for each step but our own checks."""
    made = _Crate()
    root = made.crate.root_dataset
    root["name"] = name
    root["description"] = f"The OME-Zarr store {name}, with the steps that made it."
    root["conformsTo"] = made.add(_PROFILE, "CreativeWork", name="Process Run Crate", version="0.5")
    is_link = license and is_uri(license)
    root["license"] = (
        made.add(str(license), "CreativeWork", name=license) if is_link else license or _NO_LICENSE
    )
    people = [made.add(a if is_uri(a) else f"#author/{quote(a)}", "Person", name=a) for a in authors]
    ran = (step for step in steps if not step.is_check)
    actions = [made.add_action(number, step) for number, step in enumerate(ran, 1)]
    for key, entities in (("author", people), ("mentions", actions)):
        if entities:
            root[key] = entities
    return json.dumps(made.crate.metadata.generate(), indent=2).encode() + b"\n"
