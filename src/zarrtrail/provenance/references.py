"""Data references for the things that a step read and wrote."""

import hashlib
import logging
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from zarrtrail.identities.microscope import identify_scenes, is_microscope_file
from zarrtrail.models.errors import InputError, ZarrtrailError
from zarrtrail.models.provenance import DataReference, Term
from zarrtrail.models.snapshot import NodeSnapshot, StoreSnapshot
from zarrtrail.provenance.secrets import mask_text
from zarrtrail.store.files import real

logger = logging.getLogger(__name__)

_TYPES = {
    "image": Term(uri="http://edamontology.org/data_2968", label="Image", ontology="edam"),
    "label": Term(
        uri="http://purl.obolibrary.org/obo/OBI_0003360", label="image segmentation map", ontology="obi"
    ),
}


def is_uri(text: str) -> bool:
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", text))


def uri_reference(text: str, name: str | None = None) -> DataReference:
    address, _, fragment = mask_text(text).partition("#")
    parts = (
        re.sub("%25(?=[0-9A-Fa-f]{2})", "%", quote(part, ":/?@!$&'()*+,;=")) for part in (address, fragment)
    )
    return DataReference(uri="#".join(filter(None, parts)), name=name)


def _pixel_fields(path: Path) -> dict[str, Any]:
    """What a microscope file's pixels add to its reference. No one code stands for several scenes."""
    try:
        codes = [scene.iscc for scene in identify_scenes(path)]
    except ZarrtrailError as error:
        logger.warning("%s is recorded with its checksum alone: %s", path.name, error)
        return {}
    return {"type": _TYPES["image"]} | ({"id": codes[0]} if len(codes) == 1 else {"zarrtrail:scenes": codes})


def file_reference(path: Path, name: str | None = None) -> DataReference:
    """With a checksum, unless it is a folder or a pipe. A microscope file also gets its ISCC."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    checksum = None
    if path.is_file():
        with path.open("rb") as file:
            checksum = "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
    pixels = _pixel_fields(path) if is_microscope_file(path) else {}
    return DataReference(uri=real(path).as_uri(), name=name or path.name, checksum=checksum, **pixels)


def input_reference(store: StoreSnapshot, node: NodeSnapshot | None = None) -> DataReference:
    if node is None:
        return DataReference(uri=Path(store.path).as_uri(), name=store.name)
    return DataReference(
        uri=Path(store.path, node.path).as_uri(),
        id=node.identity.iscc,
        name=Path(store.name, node.path).as_posix(),
        type=_TYPES[node.identity.role],
    )


def output_reference(location: Path, path: str, node: NodeSnapshot | None = None) -> DataReference:
    known = {"id": node.identity.iscc, "type": _TYPES[node.identity.role]} if node else {}
    return DataReference(path=path, uri=(location / path).as_uri()).model_copy(update=known)
