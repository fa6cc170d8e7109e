"""Byte counts for people."""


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
