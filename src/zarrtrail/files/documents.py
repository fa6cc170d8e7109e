"""JSON documents, within limits."""

import json
import stat
from pathlib import Path
from typing import Any, TypeVar

from zarrtrail.files import limits
from zarrtrail.files.access import make_folder, permissions_in
from zarrtrail.files.durable import write_atomic
from zarrtrail.files.paths import StrPath
from zarrtrail.models.base import Model
from zarrtrail.models.errors import DataError, InputError

Json = dict[str, Any]
R = TypeVar("R", bound=Model)


def check_size(size: int, where: StrPath, limit: int = limits.METADATA_BYTES) -> None:
    if size > limit:
        raise DataError(f"{where} is larger than the limit of {limit // limits.MIB} MiB")


def _too_deep(value: object) -> bool:
    level = [value]
    for _ in range(limits.JSON_DEPTH):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        level = [c for group in children for c in group if isinstance(c, dict | list)]  # type: ignore[attr-defined]
        if not level:
            return False
    return True


def parse(data: bytes, where: StrPath) -> Json:
    """A JSON object, or a message that names the file."""
    if not data:
        raise DataError(f"{where} is empty, though it must hold a JSON object")
    too_deep = DataError(f"{where} nests deeper than the limit of {limits.JSON_DEPTH} levels")
    try:
        value = json.loads(data)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise DataError(f"{where} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise DataError(f"{where} must hold a JSON object")
    if data.count(b"[") + data.count(b"{") > limits.JSON_DEPTH and _too_deep(value):
        raise too_deep
    return value


def serialize(value: object) -> bytes:
    """Compact JSON. Python indents ten times slower, and sidecars can be large."""
    return json.dumps(value, separators=(",", ":")).encode() + b"\n"


def serialize_readable(value: object) -> bytes:
    compact = serialize(value)
    return compact if len(compact) > limits.MIB else json.dumps(value, indent=2).encode() + b"\n"


def as_text(data: bytes) -> str:
    """Bytes as a JSON string can carry them, without loss."""
    return data.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def read_json(path: Path) -> Json:
    """The content of a sidecar, or of another JSON file of ours."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path} does not exist") from None
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path} is not a file")
    check_size(status.st_size, path, limits.SIDECAR_BYTES)
    return parse(path.read_bytes(), path)


def validate(model: type[R], value: Json, where: StrPath) -> R:
    try:
        return model.from_dict(value)
    except DataError as error:
        raise DataError(f"{where} is {error}") from None


def read_model(model: type[R], path: Path) -> R:
    return validate(model, read_json(path), path)


def write_model(path: Path, model: Model) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, serialize_readable(model.to_dict()))


def write_note(path: Path, model: Model, *, durable: bool = True) -> None:
    """Write one of zarrtrail's own files. It is as open as its folder, so that colleagues can read it."""
    make_folder(path.parent)
    write_atomic(path, serialize(model.to_dict()), durable=durable)
    permissions_in(path.parent).give_to(path)
