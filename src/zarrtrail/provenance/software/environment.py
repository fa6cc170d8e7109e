"""The packages that are installed where a step runs."""

import importlib.metadata
import os
import re
import shutil
import sys
from functools import cache, cached_property
from pathlib import Path


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


class Environment:
    """A conda environment, a virtual one, or without a prefix the one that zarrtrail runs in."""

    def __init__(self, prefix: Path | None) -> None:
        self.prefix = prefix
        self._path = [str(path) for path in prefix.glob("lib/python*/site-packages")] if prefix else sys.path
        records = (
            file.stem.rsplit("-", 2) for file in Path(prefix or sys.prefix).glob("conda-meta/*-*-*.json")
        )
        self._conda = {canonical(name): version for name, version, _ in records}

    def _installed(self, package: str) -> importlib.metadata.Distribution | None:
        return next(iter(importlib.metadata.distributions(name=package, path=self._path)), None)

    def version(self, package: str) -> str | None:
        installed = self._installed(package)
        return installed.version if installed else self._conda.get(canonical(package))

    def requirements(self, package: str) -> set[str]:
        """The packages that one cannot do without."""
        installed = self._installed(package)
        needs = (need for need in (installed and installed.requires) or () if "extra" not in need)
        return {canonical(re.split(r"[^\w.-]", need)[0]) for need in needs}

    @cached_property
    def _providers(self) -> dict[str, dict[str, str]]:
        """The package of each module and each `bin/PROGRAM`. It may have another name, as `skimage` has."""
        providers: dict[str, dict[str, str]] = {}
        for installed in importlib.metadata.distributions(path=self._path):
            files = installed.read_text("RECORD") or ""
            provided = re.findall(r"^(\w+)(?:/__init__)?\.py,", files, re.M)
            provided += re.findall(r"^(?:\.\./)+(bin/[^,/]+),", files, re.M)
            provided += (
                (installed.read_text("top_level.txt") or "").split() if "__editable__" in files else []
            )
            for name in set(provided):
                providers.setdefault(name, {installed.name: installed.version})
        return providers

    def package_of_module(self, module: str) -> dict[str, str]:
        version = self.version(module)
        return {module: version} if version else self._providers.get(module, {})

    def package_of_program(self, program: str) -> dict[str, str]:
        version = self.version(program)
        return {program: version} if version else self._providers.get(f"bin/{program}", {})

    @cached_property
    def source_folders(self) -> list[Path]:
        """The folders of the packages that are installed as editable, and change with no new version."""
        folders = []
        for site in (Path(path) for path in self._path if path.endswith("-packages")):
            for file in site.glob("*.pth"):
                folders += [
                    Path(line)
                    for line in file.read_text(errors="replace").splitlines()
                    if line.startswith("/")
                ]
            for file in site.glob("__editable__*_finder.py"):
                mapping = re.search(r"^MAPPING.*", file.read_text(errors="replace"), re.M)
                folders += [
                    Path(path).parent for path in re.findall(r"'(/[^']+)'", mapping[0] if mapping else "")
                ]
        return [folder for folder in folders if not is_installed(folder)]


def is_installed(folder: Path) -> bool:
    """Whether a folder on Python's path holds installed packages, or Python's own."""
    return any(re.fullmatch(r"(site|dist)-packages|python3[\d.t]*(\.zip)?", part) for part in folder.parts)


environment_at = cache(Environment)


def environment_of_program(program: str) -> Environment:
    """The environment that a program on the `PATH` lies in."""
    folder = Path(os.path.abspath(shutil.which(program) or sys.executable)).parent
    is_elsewhere = folder != Path(sys.executable).parent and folder.name == "bin"
    return environment_at(folder.parent if is_elsewhere else None)
