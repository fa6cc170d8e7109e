"""Steps without the paths of this machine: each becomes relative to the project, or a bare name."""

import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from zarrtrail.files.documents import Json
from zarrtrail.provenance import history
from zarrtrail.provenance.steps import RecordedStep

_PROJECT_MARKS = (".snakemake", "Snakefile", "workflow/Snakefile", ".nextflow", "nextflow.config", ".git")
_START = r"(?:file:(?://[\w.-]*)?/|~?/|[A-Za-z]:\\)"
_WORD = r"""(?:\\ |[^\s"'`,;:|<>()\[\]&])+"""
# A path fills a string or a pair of quotes; or it is a word, which may follow an option or a colon.
_PATH = re.compile(
    rf"""(?:^|(?<=['"]))(?P<spaced>{_START}(?:(?! [-/~|<>&])[^\n"',;:=])+)(?=$|['"])"""
    rf"|(?:(?<![\w./~*}})\]-])|(?<=\s-[A-Za-z])|(?<=^-[A-Za-z]))(?!//)(?P<word>{_START}{_WORD})"
)
_STORE = re.compile(r"[^/]*\.(?:zarr|zarr\.zip|ozx)(?:/.*)?$", re.IGNORECASE)


def project_folders(root: Path, steps: Iterable[RecordedStep]) -> list[str]:
    """The project that holds a store, where it is now and where it was when the steps ran."""
    folders = (folder for folder in root.parents if not Path.home().is_relative_to(folder))
    project = next((f for f in folders if any((f / mark).exists() for mark in _PROJECT_MARKS)), None)
    if project is None:
        return []
    inside = f"/{root.relative_to(project)}"
    written = (step.outputs[0] for step in steps if step.outputs)
    former = {path.removesuffix(inside) for path in written if path.endswith(inside)}
    return sorted({str(project), *former} - {""}, key=len, reverse=True)


class Relocation:
    """Rewrites steps. `known` are paths that may hold spaces, and so cannot be told from the words around."""

    def __init__(self, projects: list[str], known: Iterable[str]) -> None:
        self.projects = projects
        folders = {*projects, *(posixpath.dirname(path) for path in known if path.startswith("/"))}
        spaced = sorted((folder for folder in folders if " " in folder), key=len, reverse=True)
        self._spaced = re.compile(f"(?:{'|'.join(map(re.escape, spaced))})(?:/{_WORD})?") if spaced else None

    def path(self, path: str) -> str:
        if path.startswith("file:"):
            path = unquote(re.sub(r"^file:(//[^/]*)?", "", path), errors="backslashreplace")
        if re.fullmatch(r"/dev/(null|std\w+)", path):
            return path
        path = path.replace("\\ ", " ").replace("\\", "/").rstrip("/")
        for project in self.projects:
            if f"{path}/".startswith(f"{project}/"):
                return path[len(project) + 1 :] or "."
        store = _STORE.search(path)
        return store[0] if store else posixpath.basename(path) or "."

    def text(self, text: str, *, is_command: bool = False) -> str:
        if "/" not in text and "\\" not in text:
            return text
        if self._spaced:
            text = self._spaced.sub(lambda found: self.path(found[0]), text)
        # A command that starts with a path is more than that path.
        padded = f" {text}" if is_command else text
        return _PATH.sub(lambda found: self.path(found[0]), padded)[is_command:]

    def _value(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {self.text(name): self._value(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._value(item) for item in value]
        return self.text(value, is_command="command" in key) if isinstance(value, str) else value

    def _reference(self, reference: Any) -> Any:
        """A reference with a short path. A `uri` must be absolute, so a local one gets a key of ours."""
        if not (isinstance(reference, dict) and str(reference.get("uri")).startswith("file:")):
            return reference
        location = self.path(reference["uri"])
        found = {key: value for key, value in reference.items() if key != "uri"} | {
            history.LOCATION: location
        }
        return found if "path" in found or "id" in found else {"id": location} | found

    def step(self, step: Json) -> Json:
        """The step with each of its paths shortened."""
        moved = {
            key: [self._reference(item) for item in value]
            if isinstance(value, list)
            else self._reference(value)
            for key, value in step.items()
        }
        software = step.get("software")
        if isinstance(software, dict):
            moved["software"] = {
                k: v for k, v in software.items() if k != "uri" or not str(v).startswith("file:")
            }
        relocated: Json = self._value(moved)
        return relocated
