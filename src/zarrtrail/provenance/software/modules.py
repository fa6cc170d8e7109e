"""Following a step's imports through its local modules, such as `workflow/lib/`, to the packages."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from zarrtrail.files.paths import real
from zarrtrail.provenance.software.code import Code, Import

_MOST_MODULES = 1000
_NOT_FOLLOWED = sys.stdlib_module_names | {"", "__main__", "snakemake", "zarrtrail"}


def _files_of(folder: Path, dotted: str) -> Iterator[Path]:
    """The files that Python runs to import a module from a folder: those of its packages, and its own."""
    for part in filter(None, dotted.split(".")):
        folder = folder / part
        yield from filter(os.path.isfile, (folder / "__init__.py", folder.with_name(f"{part}.py")))


class Imports:
    """The local modules that some code reaches, and the other modules that they import.

    Local modules are looked for beside each script, and then in the folders of `search`.
    """

    def __init__(self, search: Sequence[Path]) -> None:
        self._search = search
        self.local: dict[Path, Code] = {}
        self.top_level: set[str] = set()  # the first part of each imported name, local or not
        self.direct: set[str] = set()  # those that the step's own code imports
        self.beside_scripts: set[str] = set()  # those that no installed package can stand for

    def _resolve(self, wanted: Import, importer: Path, beside: Path | None) -> list[Path]:
        top = wanted.module.partition(".")[0]
        folders = [*filter(None, [beside]), *self._search]
        if wanted.level:
            folders = list(importer.parents[wanted.level - 1 : wanted.level])
        elif top in _NOT_FOLLOWED:
            return []
        else:
            self.top_level.add(top)
        for folder in folders:
            modules = (wanted.module, *(f"{wanted.module}.{name}" for name in wanted.names))
            files = [real(file) for dotted in modules for file in _files_of(folder, dotted)]
            if files:
                self.beside_scripts.update([top] if folder == beside and not wanted.level else [])
                return files
        return []

    def follow(self, imports: Iterable[Import], script: Path | None = None) -> None:
        beside = script.parent if script else None
        pending = [(wanted, script or Path()) for wanted in imports]
        self.direct.update(wanted.module.partition(".")[0] for wanted, _ in pending if not wanted.level)
        while pending and len(self.local) < _MOST_MODULES:
            wanted, importer = pending.pop()
            for file in self._resolve(wanted, importer, beside):
                if file not in self.local and file != script:
                    self.local[file] = Code.read(file)
                    pending += [(found, file) for found in self.local[file].imports()]

    def follow_script(self, script: Code) -> None:
        path = real(script.location)
        self.follow(script.imports(), path)
        for name in script.r_sources():
            file = next(
                filter(os.path.isfile, (real(folder / name) for folder in (path.parent, *self._search))), None
            )
            if file and file not in self.local:
                self.local[file] = Code.read(file)
                self.follow_script(self.local[file])
