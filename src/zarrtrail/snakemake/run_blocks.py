"""What the compiled code of a `run:` block or a handler holds. It is only read, never run."""

import dis
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from zarrtrail.snakemake.facts import texts_in


def texts_in_code(code: CodeType) -> Iterator[str]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from texts_in_code(constant)
        else:
            yield from texts_in(constant)


def modules_used(code: CodeType, scope: dict[str, Any], seen: set[CodeType]) -> Iterator[str]:
    """The modules that a `run:` block imports, or takes from the imports of its Snakefile."""
    seen.add(code)
    for step in dis.get_instructions(code):
        value = scope.get(step.argval) if step.opname == "LOAD_GLOBAL" else step.argval
        if isinstance(value, FunctionType) and value.__globals__ is scope:
            value = value.__code__
        if isinstance(value, CodeType):
            if value not in seen:
                yield from modules_used(value, scope, seen)
        elif step.opname == "IMPORT_NAME":
            yield step.argval
        elif step.opname == "LOAD_GLOBAL" and (isinstance(value, ModuleType) or callable(value)):
            module = inspect.getmodule(value)
            yield module.__name__ if module else ""
