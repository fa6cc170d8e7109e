"""The software of one step, worked out from its command and its code. Nothing is run or imported for that."""

import os
import posixpath
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from zarrtrail.files.paths import real
from zarrtrail.models.provenance import UNKNOWN_VERSION, DataReference, Software
from zarrtrail.provenance import references, secrets
from zarrtrail.provenance.folding import FullLists, folded
from zarrtrail.provenance.logbook import Logbook
from zarrtrail.provenance.software.code import SCRIPT_ENDINGS, Code, Import, imports_in
from zarrtrail.provenance.software.commands import Invocation
from zarrtrail.provenance.software.environment import (
    Environment,
    canonical,
    environment_at,
    environment_of_program,
)
from zarrtrail.provenance.software.modules import Imports

# Packages that read, write and hold the data, and say nothing of what a step does with it.
_GENERAL = re.compile(
    r"aicsimageio|anndata|bioio.*|click|czifile|dask|distributed|fire|fsspec|h5py|imageio|iohub|joblib|loguru"
    r"|matplotlib|nd2|ngff-zarr|ngio|nibabel|numcodecs|numpy|ome-types|ome-zarr|pandas|pillow|polars|psutil"
    r"|pyarrow|pydantic|pyyaml|requests|rich|tensorstore|tifffile|tqdm|typer|xarray|zarr"
)
_PREPARING = ("rm", "mkdir", "echo", "touch", "sleep")
_VERSION_DIGITS = 12


def code_reference(code: Code, name: str, workdir: Path) -> DataReference:
    if references.is_uri(code.location):
        found = references.uri_reference(code.location, name)
    elif os.path.exists(workdir / code.location):
        found = DataReference(uri=real(workdir / code.location).as_uri(), name=name)
    else:
        found = DataReference(id=code.location, name=name)
    return found.model_copy(update={"checksum": code.checksum})


def keep_copy(code: Code, logbook: Logbook) -> None:
    """Put a copy of some code into the logbook, without its secrets, and as private as the original."""
    if code.content is not None and code.checksum and not logbook.has_code(code.checksum):
        mode = os.stat(code.location).st_mode if os.path.isfile(code.location) else 0o666
        logbook.add_code(code.checksum, secrets.mask_code(code.content), mode)


def as_software(code: Code, entry_point: str | None = None) -> Software:
    """A user's own code as a step's software. It has no release, so its checksum is its version."""
    version = code.checksum[: len("sha256:") + _VERSION_DIGITS] if code.checksum else UNKNOWN_VERSION
    return Software(name=posixpath.basename(code.location), version=version, entry_point=entry_point)


@dataclass(frozen=True)
class Tools:
    """What a step runs."""

    workdir: Path
    invocations: Sequence[Invocation] = ()
    script: Code | None = None  # the one that the engine runs
    modules: Sequence[str] = ()  # those that code without a file of its own uses
    search: Sequence[Path] = ()  # where else Python looks for local modules
    conda_prefix: Path | None = None
    is_out_of_sight: bool = False  # it runs in a container or the like, whose packages are not known

    def _script_at(self, word: str, invocation: Invocation) -> Path | None:
        """The script that a word names. A `cd` may have been a subshell's, so both folders count."""
        if not word.lower().endswith(SCRIPT_ENDINGS):
            return None
        on_path = shutil.which(word) if word == invocation.program and not self.is_out_of_sight else None
        places = (self.workdir / invocation.folder / word, self.workdir / word, on_path)
        return next((real(path) for path in places if path and os.path.isfile(path)), None)

    def _scripts_of(self, invocation: Invocation) -> list[Path]:
        words = (invocation.program, *invocation.arguments)
        return list(filter(None, (self._script_at(word, invocation) for word in words)))

    @cached_property
    def scripts(self) -> list[Code]:
        files = dict.fromkeys(
            file for invocation in self.invocations for file in self._scripts_of(invocation)
        )
        return [*filter(None, [self.script]), *map(Code.read, files)]

    def _environment(self, program: str | None) -> Environment | None:
        if self.is_out_of_sight:
            return None
        return (
            environment_of_program(program)
            if program and not self.conda_prefix
            else environment_at(self.conda_prefix)
        )

    @cached_property
    def environment(self) -> Environment | None:
        """The environment of the step's Python."""
        return self._environment(next((found.program for found in self.invocations if found.is_python), None))

    @cached_property
    def _imports(self) -> Imports:
        on_path = [self.workdir / path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
        editable = self.environment.source_folders if self.environment else []
        imports = Imports([*self.search, *on_path, self.workdir, *editable])
        imports.follow(map(Import, self.modules))
        for script in self.scripts:
            imports.follow_script(script)
        for python in (found for found in self.invocations if found.is_python):
            module = python.option("m")
            imports.follow(
                [Import(module, ("__main__",))] if module else imports_in(python.option("c") or "")
            )
        return imports

    @cached_property
    def _imported_packages(self) -> dict[str, str]:
        found: dict[str, str] = {}
        if not self.environment:
            return found
        for module in self._imports.top_level - self._imports.beside_scripts:
            found |= self.environment.package_of_module(module)
        for code in (*self.scripts, *self._imports.local.values()):
            for name in (
                f"{channel}-{name.lower()}"
                for name in code.r_libraries()
                for channel in ("r", "bioconductor")
            ):
                version = self.environment.version(name)
                found |= {name: version} if version else {}
        return found

    def _package_of(self, invocation: Invocation) -> dict[str, str]:
        environment = self._environment(invocation.program)
        if not environment or invocation.is_housekeeping or self._script_at(invocation.program, invocation):
            return {}
        if not invocation.is_interpreter:
            return environment.package_of_program(invocation.name)
        module = invocation.option("m") if invocation.is_python else None
        return environment.package_of_module(module.partition(".")[0]) if module else {}

    @property
    def packages(self) -> dict[str, str]:
        """The version of each package that the step imports or starts."""
        started = {
            name: version for found in self.invocations for name, version in self._package_of(found).items()
        }
        return dict(sorted((self._imported_packages | started).items()))

    def _main_package(self, entry_point: str | None) -> Software | None:
        """The one imported package that is neither a general one nor needed by another, if there is one.

        What only a local module imports does not count, as that may serve other steps.
        """
        packages = self._imported_packages
        if not self.environment:
            return None
        direct = {
            name
            for module in self._imports.direct & self._imports.top_level
            for name in self.environment.package_of_module(module)
        }
        direct.update(name for name in packages if name.startswith(("r-", "bioconductor-")))
        needed = {name for package in direct for name in self.environment.requirements(package)}
        special = [
            name
            for name in direct & packages.keys()
            if canonical(name) not in needed and not _GENERAL.fullmatch(canonical(name))
        ]
        if len(special) != 1:
            return None
        return Software(name=special[0], version=packages[special[0]], entry_point=entry_point)

    def _software_of(self, invocation: Invocation) -> Software:
        entry_point = invocation.option("m") if invocation.is_python else None
        for name, version in self._package_of(invocation).items():
            program = invocation.name if invocation.name != name else None
            return Software(name=name, version=version, entry_point=entry_point or program)
        scripts = self._scripts_of(invocation)
        if scripts and (invocation.is_interpreter or invocation.name.lower().endswith(SCRIPT_ENDINGS)):
            return self._main_package(scripts[0].name) or as_software(Code.read(scripts[0]))
        main = self._main_package(entry_point) if invocation.is_python else None
        return main or Software(name=entry_point or invocation.name, version=UNKNOWN_VERSION)

    def main(self, entry_point: str | None = None) -> Software | None:
        """The step's main package or program. `entry_point` names code that has no file of its own."""
        if self.script:
            return self._main_package(posixpath.basename(self.script.location)) or as_software(self.script)
        working = [found for found in self.invocations if not found.is_housekeeping]
        if working:
            return self._software_of(working[0])
        if self.modules or not self.invocations:
            return self._main_package(entry_point)
        first = min(self.invocations, key=lambda found: found.name in _PREPARING)
        return Software(name=first.name, version=UNKNOWN_VERSION)

    def version_of(self, name: str) -> str | None:
        """The installed version of a package or program that the user has named."""
        environments = (
            self.environment,
            *(self._environment(found.program) for found in self.invocations[:1]),
        )
        return next(filter(None, (found.version(name) for found in environments if found)), None)

    def references(self, logbook: Logbook) -> Iterator[DataReference]:
        """A reference to each script, and one to all local modules. The logbook gets a copy of each."""
        for script in self.scripts:
            yield code_reference(script, "script", self.workdir)
        modules = [
            code
            for code in self._imports.local.values()
            if code.content is not None and code not in self.scripts
        ]
        if modules:
            lists = FullLists()
            listed = [code_reference(code, "module", self.workdir).to_dict() for code in modules]
            yield DataReference.from_dict(folded(listed, "modules", lists) | {"name": "modules"})
            for entries in lists.values():
                logbook.add_list(entries)
        for code in (*self.scripts, *modules):
            keep_copy(code, logbook)
