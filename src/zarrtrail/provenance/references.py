"""Data references for the things that a step read and wrote."""

import hashlib
import json
import logging
import posixpath
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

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


def file_reference(path: Path, name: str | None = None) -> DataReference:
    """The reference to a file, with its checksum, or to a folder. A microscope file also gets its ISCC."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    checksum = None
    if path.is_file():
        with path.open("rb") as file:
            checksum = "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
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


def lies_in(node: str, top: str) -> bool:
    return top == "." or f"{node}/".startswith(f"{top}/")


def relative(node: str, top: str) -> str:
    return node if top == "." else node[len(top) + 1 :] or "."


def folded_files(references: list[Json], most: int) -> list[Json]:
    """References with more than `most` files folded into one digest. A `script` or the like is kept."""
    files = {
        reference["uri"]: reference["checksum"]
        for reference in references
        if "checksum" in reference
        and reference.get("uri", "").startswith("file:///")
        and unquote(reference["uri"]).endswith(f"/{reference.get('name')}")
    }
    if len(files) <= most:
        return references
    folder = posixpath.commonpath([uri.removeprefix("file://") for uri in files])
    listed = {unquote(uri.removeprefix(f"file://{folder}").lstrip("/")): files[uri] for uri in files}
    folded = {"uri": f"file://{folder}", "name": f"{len(files)} files", "checksum": digest(listed)}
    return [*(reference for reference in references if reference.get("uri") not in files), folded]
