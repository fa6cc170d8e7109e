"""A mask that is a store of its own, as a label of the image that it was made from."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from zarrtrail.files import names
from zarrtrail.files.documents import Json, serialize_readable
from zarrtrail.files.paths import as_path
from zarrtrail.files.urls import TypedUrl
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, InputError, RefusedError
from zarrtrail.ngff.attributes import attributes_in, ngff_in, with_attributes
from zarrtrail.ngff.discovery import discover
from zarrtrail.ngff.finder import find_stores
from zarrtrail.ngff.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.ngff.multiscales import read_node
from zarrtrail.provenance import history
from zarrtrail.provenance.images_read import images_read, place_when_made, places_now
from zarrtrail.provenance.reading import node_steps
from zarrtrail.provenance.steps import RecordedStep, Reference, entries, read_reference, store_name
from zarrtrail.steps.remote_inputs import etag_of_store
from zarrtrail.view.subset import Subset

logger = logging.getLogger(__name__)


def _require_a_mask(mask: Hierarchy) -> None:
    if "multiscales" not in ngff_in(mask.attributes(".")):
        raise InputError(f"{mask.root} is not one mask; --with-image takes a store that holds only a mask")
    dtype = mask.layout(read_node(mask, ".").arrays[0]).dtype
    if dtype.kind not in "biu":
        raise InputError(f"{mask.root} has values of the type {dtype.name}, and a label has whole numbers")


def _image_in_history(mask: Hierarchy) -> tuple[Reference, str]:
    """The image that a mask was made from, perhaps by way of other masks, and where the mask then lay."""
    steps = [step for step in map(RecordedStep, node_steps(mask, ".")) if not step.is_check]
    for step in reversed(steps):
        images = images_read(step)
        if images[1:] or any(found.images > 1 for found in images):
            raise InputError(f"the step {step.title} read several images, so {mask.root} belongs to no one")
        if images:
            return images[0], place_when_made(steps)
    raise InputError(f"the history of {mask.root} names no image that it was made from")


def _has_its_etag(image: Reference, mask: Hierarchy) -> bool:
    """Whether a remote image's metadata is still that which the step saw. No more is known of it."""
    read = (entry for step in node_steps(mask, ".") for entry in entries(step.get("inputs")))
    recorded = {entry.get(history.ETAG) for entry in read if read_reference(entry).place == image.place}
    if recorded - {None} and etag_of_store(TypedUrl(image.place).url) not in recorded:
        return False
    logger.warning("the step did not fetch %s, so its pixels are not proved to be the same", image.place)
    return True


def find_image(mask: Hierarchy, search: Sequence[Path], identifier: Identifier) -> tuple[Path, str]:
    """The store and the path in it of a mask's image, which must still have the pixels that the step read."""
    _require_a_mask(mask)
    image, made_at = _image_in_history(mask)
    node = image.node or "."
    searched = (store for place in search for store in find_stores(place))
    for place in dict.fromkeys([*places_now(image.location, mask.root, made_at), *searched]):
        with suppress(InputError, DataError, OSError):
            store = ShallowStore(open_hierarchy(place), identifier, search)
            found = [each for each in discover(store.hierarchy, node) if each.path == node]
            if not image.code.startswith("ISCC:"):  # a remote image whose pixels the step did not fetch
                is_the_image = bool(found) and place.as_uri() == image.location and _has_its_etag(image, mask)
            else:
                is_the_image = [each.identity.iscc for each in store.identify(found)] == [image.code]
            if is_the_image:
                return store.root, node
    where = as_path(image.place)
    raise RefusedError(
        f"{mask.root} was made from {where}, which is missing, has changed, or is remote; "
        "give its store as --source"
    )


def _with_ngff(attributes: Json, zarr_format: int, **keys: object) -> Json:
    if zarr_format == 2:
        return attributes | keys
    return attributes | {"ome": {"version": "0.5"} | attributes.get("ome", {}) | keys}


def add_as_label(image: Subset, mask: Subset) -> None:
    """Put a mask among the labels of an image. Both have their exports' histories already."""
    zarr_format = image.store.zarr_format(image.root)
    if mask.store.zarr_format(".") != zarr_format:
        raise InputError(f"{mask.store.root} and its image are in different versions of Zarr; convert one")
    name = store_name(str(mask.store.root))
    group = names.join(image.root, "labels")
    listed = ngff_in(image.store.attributes(group)).get("labels") or []
    if name in listed or image.store.is_node(f"{group}/{name}"):
        raise InputError(
            f"the image has a label {name!r} already; export a copy of the mask with another name"
        )

    def as_label(_node: str, attributes: Json) -> Json:
        version = {"version": "0.4"} if zarr_format == 2 else {}
        described = version | ngff_in(attributes).get("image-label", {}) | {"source": {"image": "../../"}}
        return _with_ngff(attributes, zarr_format, **{"image-label": described})

    mask.edit(".", as_label)
    for copy in names.CONSOLIDATED:
        mask.paths.pop(copy, None)
    image.borrow(f"{group}/{name}", mask)
    path = names.join(group, names.V3 if zarr_format == 3 else ".zattrs")
    blank = {"zarr_format": 3, "node_type": "group"} if zarr_format == 3 else {}
    document = image.document(path) if path in image.paths else blank
    attributes = _with_ngff(attributes_in(path, document), zarr_format, labels=[*listed, name])
    image.add(path, serialize_readable(with_attributes(path, document, attributes)))
    if zarr_format == 2:
        image.add(names.join(group, ".zgroup"), serialize_readable({"zarr_format": 2}))
