"""The installed versions of the packages that a step's code imports, in the environment that it runs in."""

import ast
import importlib.metadata
import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from zarrtrail.snakemake.facts import Code, Execution

_R_LIBRARY = re.compile(r"""\b(?:library|require)\(\s*["']?([\w.]+)|\b([\w.]+)::""")
_PYTHON = re.compile(r"[^\s;&|()'\"]*\bpython[\d.]*(?=['\"]?\s)")
_PROGRAM = re.compile(r"(?:^|[;&|\n]|\s-m\s)\s*([A-Za-z][\w-]*)")


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


class Environment:
    """A conda environment, a virtual one, or without a prefix the one that Snakemake runs in."""

    def __init__(self, prefix: Path | None) -> None:
        self._path = [str(path) for path in prefix.glob("lib/python*/site-packages")] if prefix else sys.path
        records = (
            file.stem.rsplit("-", 2) for file in Path(prefix or sys.prefix).glob("conda-meta/*-*-*.json")
        )
        self._conda = {_canonical(name): version for name, version, _ in records}

    def version(self, package: str) -> str | None:
        found = importlib.metadata.distributions(name=package, path=self._path)
        return next((installed.version for installed in found), None) or self._conda.get(_canonical(package))

    @cached_property
    def _providers(self) -> dict[str, dict[str, str]]:
        """The package that provides each module, which may have another name, as `skimage` has."""
        providers: dict[str, dict[str, str]] = {}
        for installed in importlib.metadata.distributions(path=self._path):
            for module in set(
                re.findall(r"^(\w+)(?:/__init__)?\.py,", installed.read_text("RECORD") or "", re.M)
            ):
                providers.setdefault(module, {installed.name: installed.version})
        return providers

    def providing(self, module: str) -> dict[str, str]:
        version = self.version(module)
        return {module: version} if version else self._providers.get(module, {})


_environment = cache(Environment)


def environment_of(how: Execution) -> Environment | None:
    """The environment that a job runs in. None if it cannot be looked into, as in a container."""
    if how.container or how.env_modules:
        return None
    if how.conda_address:
        return _environment(Path(how.conda_address)) if os.path.isdir(how.conda_address) else None
    named = _PYTHON.search(how.command or "")
    python = Path(os.path.abspath((named and shutil.which(named[0])) or sys.executable))
    return _environment(None if python.parent == Path(sys.executable).parent else python.parents[1])


def _imports(text: bytes | str, folder: Path, seen: set[Path]) -> Iterator[str]:
    """The modules that a script imports, itself or through its own modules beside it."""
    modules: set[str] = set()
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module:
                modules.add(node.module)
    for module in modules:
        own = folder.joinpath(*module.split("."))
        files = [file for file in (own.with_suffix(".py"), own / "__init__.py") if file.is_file()]
        if not files:
            yield module
        elif files[0] not in seen:
            seen.add(files[0])
            yield from _imports(files[0].read_bytes(), folder, seen)


def _python_in(script: Code) -> list[bytes | str]:
    if script.location.endswith(".ipynb"):
        cells = json.loads(script.content or "{}").get("cells", [])
        return [re.sub(r"(?m)^\s*[%!].*", "", "".join(cell.get("source", ""))) for cell in cells]
    return [script.content or b""] if script.location.endswith(".py") else []


def imported_packages(how: Execution, scripts: Iterable[Code]) -> dict[str, str]:
    """The version of each package that a job imports, or starts as a program of the same name."""
    environment = environment_of(how)
    if not environment:
        return {}
    modules = set(how.modules)
    named = set(_PROGRAM.findall(how.command or ""))
    for script in scripts:
        for text in _python_in(script):
            modules.update(_imports(text, Path(script.location).parent, set()))
        if script.location.lower().endswith((".r", ".rmd")):
            libraries = map("".join, _R_LIBRARY.findall((script.content or b"").decode(errors="replace")))
            named.update(
                f"{channel}-{name.lower()}" for name in libraries for channel in ("r", "bioconductor")
            )
    versions = {name: environment.version(name) for name in named}
    found = {name: version for name, version in versions.items() if version}
    for module in {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"", "snakemake"}:
        found |= environment.providing(module)
    return dict(sorted(found.items()))
