"""Byte counts for people."""

from collections.abc import Mapping
from typing import Any


def format_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if abs(size) < 999.95:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def format_saving(saved: int, before: int) -> str:
    if saved >= 0:
        return f"saves {format_size(saved)} of {format_size(before)}"
    return f"adds {format_size(-saved)} to {format_size(before)}, in sidecars and pins"


def format_advice(could_save: Mapping[Any, int], setting: str) -> list[str]:
    """What the other modes would save. `setting` spells a mode for the user, with `{}` in its place."""
    return [
        f"{setting.format(mode)} would save about {format_size(size)} more"
        for mode, size in could_save.items()
    ]
