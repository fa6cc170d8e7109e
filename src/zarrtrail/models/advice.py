"""What other settings would save, in words."""

from typing import TYPE_CHECKING

from zarrtrail.models.sizes import format_size

if TYPE_CHECKING:  # `--help` imports this module, and is quicker without pydantic
    from zarrtrail.models.outcome import Summary


def mode_for_stable_data(summary: "Summary") -> str:
    """The mode that drops all that stable raw data would hold."""
    for store in summary.artifacts:
        saves_more = store.could_save.get("smallest", 0) > store.could_save.get("shallow", 0)
        if store.mode == "smallest" or saves_more:
            return "smallest"
    return "shallow"


def format_advice(summary: "Summary", mode: str, stable: str) -> str:
    """What each other mode would save. `mode` and `stable` spell those settings, and `mode` holds `{}`."""
    saving = summary.could_save.items()
    parts = [f"{mode.format(name)} would save about {format_size(size)}" for name, size in saving]
    if summary.stable_could_save:
        both = f"{stable} for the raw data, with {mode.format(mode_for_stable_data(summary))},"
        amount = f"{'another' if parts else 'about'} {format_size(summary.stable_could_save)}"
        parts.append(f"{both} would save {amount}")
    return "; ".join(parts)
