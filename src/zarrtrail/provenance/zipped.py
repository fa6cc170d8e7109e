"""The history of a zipped store. A zip is never changed, so its history lies in a file beside it."""

import logging
import zipfile
from functools import lru_cache
from pathlib import Path

from zarrtrail.files.documents import Json, read_model, write_model
from zarrtrail.files.paths import real
from zarrtrail.files.volumes import FileInfo
from zarrtrail.models.provenance import ZipHistory
from zarrtrail.provenance.references import digest

logger = logging.getLogger(__name__)

HISTORY_ENDING = ".zarrtrail-history.json"


def history_file(archive: Path) -> Path:
    return archive.with_name(archive.name + HISTORY_ENDING)


def _content(archive: Path) -> str:
    """A digest of each member's name, size and CRC, which the zip's directory lists."""
    with zipfile.ZipFile(archive) as opened:
        return digest({item.filename: f"{item.file_size}:{item.CRC:08x}" for item in opened.infolist()})


@lru_cache(maxsize=4)
def _read(archive: Path, *_versions: object) -> dict[str, list[Json]]:
    stored = read_model(ZipHistory, history_file(archive))
    if stored.content == _content(archive):
        return stored.nodes
    logger.warning(
        "%s describes other content than %s has now, so it is ignored", history_file(archive), archive
    )
    return {}


def read_histories(archive: Path) -> dict[str, list[Json]]:
    """The whole history of each node that got a step since it was zipped. Callers must not change it."""
    archive = real(archive)
    if not history_file(archive).exists():
        return {}
    versions = (FileInfo.of(file.stat()) for file in (archive, history_file(archive)))
    return _read(archive, *versions)


def write_histories(archive: Path, location: Path, nodes: dict[str, list[Json]]) -> None:
    """Write the history of a zip beside `location`, where that will finally lie."""
    write_model(history_file(location), ZipHistory(content=_content(archive), nodes=nodes))
