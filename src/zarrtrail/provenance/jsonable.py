"""Users' parameters as strict JSON."""

import math
import os
import re
from collections.abc import Mapping, Sequence, Set
from datetime import date
from typing import Any

_DEPTH = 32


def jsonable(value: Any, depth: int = _DEPTH) -> Any:
    """A value as JSON can hold it; anything else becomes text."""
    if value is None or isinstance(value, bool | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, str | bytes | os.PathLike):
        # Without the lone surrogates of undecodable names, which strict readers reject.
        text = re.sub("[\ud800-\udc7f\udd00-\udfff]", "\ufffd", os.fsdecode(value))
        return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
    if isinstance(value, date):
        return value.isoformat()
    if depth and isinstance(value, Mapping):
        return {str(jsonable(key, 0)): jsonable(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, Sequence | Set):
        items = sorted(value, key=str) if isinstance(value, Set) else value
        return [jsonable(item, depth - 1) for item in items]
    if depth and hasattr(value, "tolist"):  # numpy
        return jsonable(value.tolist(), depth - 1)
    return str(value)
