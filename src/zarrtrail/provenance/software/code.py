"""A piece of code that a step ran, and what it imports."""

import ast
import dis
import hashlib
import inspect
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

SCRIPT_ENDINGS = (".py", ".r", ".sh", ".jl", ".groovy", ".ijm", ".m", ".cppipe")

_R_LIBRARY = re.compile(r"""\b(?:library|require)\(\s*["']?([\w.]+)|\b([\w.]+)::""")
_R_SOURCE = re.compile(r"""\bsource\(\s*["']([^"']+)["']""")


class Import(NamedTuple):
    """A module that some code imports. Each of the `names` that it takes from there may be a module too."""

    module: str
    names: tuple[str, ...] = ()
    level: int = 0  # the number of dots before a relative one


@dataclass(frozen=True)
class Code:
    """A Snakefile, script, notebook, module, wrapper or environment file."""

    location: str
    content: bytes | None = None

    @classmethod
    def read(cls, file: Path) -> "Code":
        with suppress(OSError):
            return cls(str(file), file.read_bytes())
        return cls(str(file))

    @property
    def checksum(self) -> str | None:
        return None if self.content is None else f"sha256:{hashlib.sha256(self.content).hexdigest()}"

    @property
    def _r_text(self) -> str:
        is_r = self.location.lower().endswith((".r", ".rmd"))
        return (self.content or b"").decode(errors="replace") if is_r else ""

    def r_libraries(self) -> list[str]:
        return ["".join(found) for found in _R_LIBRARY.findall(self._r_text)]

    def r_sources(self) -> list[str]:
        """The files that an R script runs with `source()`."""
        return _R_SOURCE.findall(self._r_text)

    def imports(self) -> list[Import]:
        if self.location.endswith(".ipynb"):
            with suppress(ValueError, AttributeError):
                cells = (
                    "".join(cell.get("source", ""))
                    for cell in json.loads(self.content or "{}").get("cells", [])
                )
                return [found for cell in cells for found in imports_in(re.sub(r"(?m)^\s*[%!].*", "", cell))]
        is_python = self.location.endswith(".py") or re.match(rb"#!.*python", self.content or b"")
        return imports_in(self.content or b"") if is_python else []


@lru_cache(maxsize=1024)
def imports_in(python: bytes | str) -> list[Import]:
    found = []
    with suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.walk(ast.parse(python)):
            if isinstance(node, ast.Import):
                found += [Import(alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                found.append(Import(node.module or "", tuple(alias.name for alias in node.names), node.level))
    return found


def modules_used(code: CodeType, scope: dict[str, Any], seen: set[CodeType]) -> Iterator[str]:
    """The modules that compiled code imports, or takes from the names in its `scope`."""
    seen.add(code)
    for step in dis.get_instructions(code):
        is_named = step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        value = scope.get(step.argval) if is_named else step.argval
        if isinstance(value, FunctionType) and value.__globals__ is scope:
            value = value.__code__
        if isinstance(value, CodeType):
            if value not in seen:
                yield from modules_used(value, scope, seen)
        elif step.opname == "IMPORT_NAME":
            yield step.argval
        elif is_named and (isinstance(value, ModuleType) or callable(value)):
            module = inspect.getmodule(value)
            yield module.__name__ if module else ""
