"""`identity`: the ISCC codes and geometry of each image and label."""

from typing import Literal

from zarrtrail.files.addresses import given
from zarrtrail.files.paths import StrPath, on_disk
from zarrtrail.files.workers import Workers
from zarrtrail.forms.snapshots import snapshot_store
from zarrtrail.identities.identifier import Identifier
from zarrtrail.identities.iscc_bio_engine import identify_node
from zarrtrail.identities.microscope import identify_scenes, is_microscope_file
from zarrtrail.models.errors import InputError
from zarrtrail.models.identity import PixelIdentity
from zarrtrail.ngff.discovery import images_and_labels
from zarrtrail.ngff.hierarchy import open_hierarchy


def identity(
    store: StrPath, *, engine: Literal["native", "iscc-bio"] = "native", threads: int | None = None
) -> list[PixelIdentity]:
    """The identity of each image and label in a store, or of each scene in a microscope file."""
    if engine not in ("native", "iscc-bio"):
        raise InputError(f"engine must be 'native' or 'iscc-bio', not {engine!r}")
    path = given(store)
    if is_microscope_file(path):
        return identify_scenes(path)
    if engine == "native":
        return [node.identity for node in snapshot_store(path, Identifier(Workers(threads))).nodes]
    opened = open_hierarchy(on_disk(store))
    return [identify_node(opened, node) for node in images_and_labels(opened)]
