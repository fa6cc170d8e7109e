"""Identities by iscc-bio itself. Importing it takes seconds, so that happens only here, on demand."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from zarrtrail.identities.codes import BITS, Codes, iscc_bio_version, pixel_identity
from zarrtrail.models.errors import (
    DataError,
    InputError,
    RefusedError,
    UnsupportedError,
    ZarrtrailError,
    describe,
)
from zarrtrail.models.identity import PixelIdentity
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.multiscales import Node


def revision() -> str:
    return f"iscc-bio/{iscc_bio_version()}"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except ZarrtrailError:
        raise
    except Exception as error:  # each reader fails in a way of its own
        raise DataError(f"iscc-bio cannot read {path}: {describe(error)}") from None


def _reader_module(path: Path, extra: str) -> str:
    """The name of an installed reader. BioIO would report a missing one like a damaged file."""
    module = "bioio_" + extra.replace("-", "_")
    if not find_spec(module):
        raise InputError(f"the reader for {path} is not installed; run: pip install 'zarrtrail[{extra}]'")
    return module


def open_image(path: Path, extra: str) -> Any:
    """A `BioImage`. `extra` is the zarrtrail extra that holds the format's reader."""
    reader = import_module(_reader_module(path, extra)).Reader
    from bioio import BioImage

    return BioImage(path.absolute(), reader=reader, reconstruct_mosaic=False)


def first_scene_codes(image: Any) -> Codes:
    """The codes of a path that BioIO opens, or of a lazy TCZYX array."""
    from iscc_bio.biocode import generate_biocode
    from iscc_bio.imagewalk import iter_planes_bioio
    from loguru import logger

    logger.disable("iscc_bio")
    # iscc-bio's one-call API would also hash every raw byte, and hides a failure to decode.
    first = generate_biocode(iter_planes_bioio(image), bits=BITS)[0]
    return Codes(first["iscc_code"], *first["units"])


def identify_node(store: Hierarchy, node: Node) -> PixelIdentity:
    folder = store.root / node.path
    if node.arrays[0] in store.dropped:
        raise RefusedError(f"{folder} is shallow, which iscc-bio cannot read; use --engine native")
    if not folder.is_dir():
        raise UnsupportedError(f"{store.root} is zipped, which iscc-bio cannot read; use --engine native")
    unknown = [name for name in node.axes.names if name.lower() not in tuple("tczyx")]
    if unknown:
        raise UnsupportedError(
            f"iscc-bio reads only index 0 of the axis {unknown[0]!r} of {folder}; use --engine native"
        )
    _reader_module(folder, "ome-zarr")
    with tempfile.TemporaryDirectory() as scratch, reading(folder):
        alias = Path(scratch, "node.zarr")  # the reader is chosen by this ending
        alias.symlink_to(folder)
        codes = first_scene_codes(str(alias))
    return pixel_identity(node, store.layout(node.arrays[0]), codes, revision())
