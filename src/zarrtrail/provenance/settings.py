"""The settings of a recorded step, flat: its parameters, wildcards and config values."""

from collections.abc import Iterator, Sequence
from typing import Any

from zarrtrail.files.documents import Json
from zarrtrail.models.provenance import CONFIG, CONFIG_FILE
from zarrtrail.provenance.logbook import Logbook


def flattened(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The values in nested mappings, by names such as `model.flow`."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from flattened(item, f"{name}.{key}" if name else key)
    elif name:
        yield name, value


def config_of(step: Json, logbooks: Sequence[Logbook]) -> Any:
    """The config values that a step's code named, wherever they are kept."""
    file = step.get(CONFIG_FILE)
    if not isinstance(file, dict):
        return step.get(CONFIG)
    return next(filter(None, (logbook.config(str(file.get("checksum"))) for logbook in logbooks)), None)
