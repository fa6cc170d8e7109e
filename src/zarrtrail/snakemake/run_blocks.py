"""What the compiled code of a `run:` block or a handler holds. It is only read, never run."""

from collections.abc import Iterator
from types import CodeType

from zarrtrail.snakemake.facts import texts_in


def texts_in_code(code: CodeType) -> Iterator[str]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from texts_in_code(constant)
        else:
            yield from texts_in(constant)
