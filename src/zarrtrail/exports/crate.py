"""Histories as an RO-Crate: a Process Run Crate, or for a whole workflow a Workflow Run Crate."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from rocrate.model import ContextEntity
from rocrate.rocrate import ROCrate

from zarrtrail.exports.terms import NO_LICENSE, OF_A_STORE, Terms
from zarrtrail.models.provenance import CODE_ROLES
from zarrtrail.provenance import history
from zarrtrail.provenance.references import is_uri
from zarrtrail.provenance.steps import RecordedStep, Reference

_PROCESS_PROFILE = ("https://w3id.org/ro/wfrun/process/0.5", "Process Run Crate", "0.5")
_WORKFLOW_CRATE = "https://w3id.org/workflowhub/workflow-ro-crate/1.0"
_WORKFLOW_PROFILES = (
    _PROCESS_PROFILE,
    ("https://w3id.org/ro/wfrun/workflow/0.5", "Workflow Run Crate", "0.5"),
    (_WORKFLOW_CRATE, "Workflow RO-Crate", "1.0"),
)
_SNAKEMAKE = "https://w3id.org/workflowhub/workflow-ro-crate#snakemake"


class _Crate:
    def __init__(self, name: str, description: str, terms: Terms) -> None:
        self.crate = ROCrate(version="1.1")  # the version that the profiles build on
        self.root = self.crate.root_dataset
        self._entities: dict[str, Any] = {}  # the crate's own lookup takes longer the more it holds
        self.parts: dict[str, Any] = {}  # the files and folders that it holds, by the place that steps name
        self.root["name"] = name
        self.root["description"] = description
        license = terms.license or NO_LICENSE
        self.root["license"] = self.add(license, "CreativeWork", name=license) if is_uri(license) else license
        for author in terms.authors:
            identifier = author.identifier or (author.name if is_uri(author.name) else None)
            person = self.add(identifier or f"#author/{quote(author.name)}", "Person", name=author.name)
            self.root.append_to("author", person)

    def add(self, identifier: str, kind: str | list[str], /, **properties: Any) -> Any:
        """Add an entity, or return the one that has this identifier."""
        if identifier not in self._entities:
            given = {key: value for key, value in properties.items() if value}
            entity = ContextEntity(self.crate, identifier, {"@type": kind, **given})
            self._entities[identifier] = self.crate.add(entity)
        return self._entities[identifier]

    def add_part(self, path: str, *, is_folder: bool = False, **properties: Any) -> Any:
        add = self.crate.add_dataset if is_folder else self.crate.add_file
        return add(dest_path=path, properties={"name": path, **properties})

    def conform_to(self, *profiles: tuple[str, str, str]) -> None:
        listed = [self.add(url, "CreativeWork", name=name, version=number) for url, name, number in profiles]
        self.root["conformsTo"] = listed if listed[1:] else listed[0]

    def data(self, found: Reference) -> Any:
        if found.place in self.parts:
            return self.parts[found.place]
        identifier = f"#data/{quote(found.place, errors='backslashreplace')}?{quote(found.code)}"
        url = found.place if is_uri(found.place) else None
        return self.add(identifier, "CreativeWork", name=found.place, identifier=found.code, url=url)

    def _action(self, number: int, step: RecordedStep, *, is_a_store: bool) -> Any:
        name = step.software or "unknown"
        version = step.version
        tool = self.add(
            f"#software/{quote(name)}/{quote(version)}",
            "SoftwareApplication",
            name=name,
            softwareVersion=version,
        )
        read = [self.data(found) for key in ("inputs", "environment") for found in step.references(key)]
        read += [
            self.add(f"#step-{number}/{quote(key)}", "PropertyValue", name=key, value=value)
            for key, value in step.parameters
        ]
        written = [self.data(found) for found in step.references("outputs")]
        if is_a_store and (not written or "path" in history.written_node(step.raw)):
            written.insert(0, self.root)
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

    def add_actions(self, steps: Sequence[RecordedStep], *, is_a_store: bool) -> None:
        """Add one action for each step but our own checks."""
        ran = (step for step in steps if not step.is_check)
        actions = [self._action(number, step, is_a_store=is_a_store) for number, step in enumerate(ran, 1)]
        if actions:
            self.root["mentions"] = actions

    def as_bytes(self) -> bytes:
        return json.dumps(self.crate.metadata.generate(), indent=2).encode() + b"\n"


def crate_of_store(name: str, steps: Sequence[RecordedStep], terms: Terms) -> bytes:
    made = _Crate(name, f"The OME-Zarr store {name}, {OF_A_STORE}", terms)
    made.conform_to(_PROCESS_PROFILE)
    made.add_actions(steps, is_a_store=True)
    return made.as_bytes()


class Contents(NamedTuple):
    """What the export of a project holds, by paths in it."""

    results: Mapping[str, bool]  # whether each is a folder
    others: Sequence[str]  # the files of code, and the documents
    workflow: str | None  # the Snakefile, which is not among the others
    snakemake_version: str


def _add_workflow_run(made: _Crate, contents: Contents, steps: Sequence[RecordedStep]) -> None:
    language = made.add(
        _SNAKEMAKE,
        "ComputerLanguage",
        name="Snakemake",
        identifier={"@id": "https://doi.org/10.1093/bioinformatics/bts480"},
        url={"@id": "https://snakemake.readthedocs.io"},
        version=contents.snakemake_version,
    )
    kinds: dict[str, Any] = {"@type": ["File", "SoftwareSourceCode", "ComputationalWorkflow"]}
    workflow = made.root["mainEntity"] = made.add_part(str(contents.workflow), **kinds)
    workflow["programmingLanguage"] = language
    made.crate.metadata.append_to("conformsTo", {"@id": _WORKFLOW_CRATE})

    written = {place for step in steps for place in step.outputs}
    read = (found for step in steps for found in step.references("inputs") if found.name not in CODE_ROLES)
    raw = {found.place: made.data(found) for found in read if found.location not in written}
    starts = [step.started for step in steps if step.started and step.started.tzinfo]
    ends = [step.ended for step in steps if step.ended and step.ended.tzinfo]
    run = made.add(
        "#run",
        "CreateAction",
        name="The run of the workflow",
        description="All the jobs behind the results. They may have been started in several calls.",
        instrument=workflow,
        object=list(raw.values()),
        result=list(made.parts.values()),
        startTime=starts and min(starts).isoformat(),
        endTime=ends and max(ends).isoformat(),
    )
    made.root.append_to("mentions", run)


def crate_of_project(name: str, steps: Sequence[RecordedStep], terms: Terms, contents: Contents) -> bytes:
    made = _Crate(name, f"The results of {name}, with the code and the steps that made them.", terms)
    made.parts = {
        path: made.add_part(path, is_folder=is_folder) for path, is_folder in contents.results.items()
    }
    for path in contents.others:
        made.add_part(path)
    made.add_actions(steps, is_a_store=False)
    made.conform_to(*(_WORKFLOW_PROFILES if contents.workflow else [_PROCESS_PROFILE]))
    if contents.workflow:
        _add_workflow_run(made, contents, steps)
    return made.as_bytes()
