"""Identities by iscc-bio itself. Importing it takes seconds, so that happens only here, on demand."""

import tempfile
from pathlib import Path
from typing import Any

from zarrtrail.domain.identity.codes import BITS, Codes, iscc_bio_version, pixel_identity
from zarrtrail.records.errors import DataError, InputError, RefusedError, UnsupportedError, describe
from zarrtrail.records.identity import PixelIdentity
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.ngff import Node


def revision() -> str:
    return f"iscc-bio/{iscc_bio_version()}"


def scene_codes(path: Path, extra: str) -> list[Codes]:
    """The codes of each scene. `extra` is the zarrtrail extra that holds the format's reader."""
    from bioio_base.exceptions import UnsupportedFileFormatError
    from iscc_bio.biocode import generate_biocode
    from iscc_bio.imagewalk import iter_planes_bioio
    from loguru import logger

    logger.disable("iscc_bio")
    try:
        # iscc-bio's one-call API would also hash every raw byte, and hides a failure to decode.
        parts: list[dict[str, Any]] = generate_biocode(iter_planes_bioio(str(path)), bits=BITS)
    except UnsupportedFileFormatError:
        raise InputError(f"no installed reader opens {path}; install zarrtrail's extra [{extra}]") from None
    except Exception as error:  # each reader fails in a way of its own
        raise DataError(f"iscc-bio cannot read {path}: {describe(error)}") from None
    return [Codes(part["iscc_code"], *part["units"]) for part in parts]


def identify_node(store: Hierarchy, node: Node) -> PixelIdentity:
    folder = store.root / node.path
    if node.arrays[0] in store.omitted:
        raise RefusedError(f"{folder} is shallow, which iscc-bio cannot read; use --engine native")
    if node.axes.custom:
        raise UnsupportedError(f"iscc-bio reads only index 0 of the axis {node.axes.custom[0]!r} of {folder}")
    with tempfile.TemporaryDirectory() as scratch:
        alias = Path(scratch, "node.zarr")  # the reader is chosen by this ending
        alias.symlink_to(folder)
        try:
            codes = scene_codes(alias, "ome-zarr")[0]
        except (DataError, InputError) as error:
            raise type(error)(str(error).replace(str(alias), str(folder))) from None
    return pixel_identity(node, store.layout(node.arrays[0]), codes, revision())
