"""Data references for the things that a step read and wrote."""

import hashlib
import json
import logging
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from zarrtrail.files.documents import Json
from zarrtrail.files.paths import real
from zarrtrail.identities.microscope import identify_scenes, is_microscope_file
from zarrtrail.models.errors import InputError, ZarrtrailError
from zarrtrail.models.provenance import DataReference, Term
from zarrtrail.models.snapshot import NodeSnapshot
from zarrtrail.provenance.secrets import mask_uri, warn_of_masking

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
    masked = mask_uri(text)
    warn_of_masking(text, masked, f"the address {masked}")
    address, _, fragment = masked.partition("#")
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


def file_checksum(file: Path) -> str:
    with file.open("rb") as opened:
        return "sha256:" + hashlib.file_digest(opened, "sha256").hexdigest()


def file_reference(path: Path, name: str | None = None) -> DataReference:
    """The reference to a file, with its checksum, or to a folder. A microscope file also gets its ISCC."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    checksum = file_checksum(path) if path.is_file() else None
    pixels = _pixel_fields(path) if is_microscope_file(path) else {}
    return DataReference(uri=real(path).as_uri(), name=name or path.name, checksum=checksum, **pixels)


def identities_of(nodes: Iterable[NodeSnapshot], top: str = ".") -> dict[str, str]:
    """The ISCC of each node, by its path from `top`."""
    return {relative(node.path, top): node.identity.iscc for node in nodes if lies_in(node.path, top)}


def digest(listed: Mapping[str, str]) -> str:
    """One checksum over the identities of many nodes, or the checksums of many files."""
    text = json.dumps(listed, sort_keys=True, separators=(",", ":"))
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def identified(node: NodeSnapshot) -> Json:
    return {"id": node.identity.iscc, "type": _TYPES[node.identity.role].to_dict()}


def is_a_label(reference: Json) -> bool:
    return reference.get("type") == _TYPES["label"].to_dict()


def lies_in(node: str, top: str) -> bool:
    return top == "." or f"{node}/".startswith(f"{top}/")


def relative(node: str, top: str) -> str:
    return node if top == "." else node[len(top) + 1 :] or "."
