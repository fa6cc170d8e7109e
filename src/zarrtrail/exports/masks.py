"""A mask that is a store of its own, as a label of the image that it was made from."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from zarrtrail.files import names
from zarrtrail.files.addresses import is_given
from zarrtrail.files.documents import Json, serialize_readable
from zarrtrail.files.paths import as_path
from zarrtrail.files.urls import TypedUrl, is_remote
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, InputError, RefusedError
from zarrtrail.ngff.attributes import attributes_in, ngff_in, with_attributes
from zarrtrail.ngff.discovery import discover
from zarrtrail.ngff.finder import find_stores
from zarrtrail.ngff.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.ngff.multiscales import read_node
from zarrtrail.provenance import history
from zarrtrail.provenance.reading import node_steps
from zarrtrail.provenance.references import is_a_label
from zarrtrail.provenance.steps import RecordedStep, Reference, entries, read_reference, store_name
from zarrtrail.view.subset import Subset


def _require_a_mask(mask: Hierarchy) -> None:
    if "multiscales" not in ngff_in(mask.attributes(".")):
        raise InputError(f"{mask.root} is not one mask; --with-image takes a store that holds only a mask")
    dtype = mask.layout(read_node(mask, ".").arrays[0]).dtype
    if dtype.kind not in "biu":
        raise InputError(f"{mask.root} has values of the type {dtype.name}, and a label has whole numbers")


def _images_read(step: RecordedStep) -> list[Reference]:
    """The stores that a step read, without those that it knew to be labels and without the mask itself."""
    listed = (entry for entry in entries(step.raw.get("inputs")) if not is_a_label(entry))
    read = (found for found in map(read_reference, listed) if found.has_pixels and not found.is_file)
    return list({found.place: found for found in read if found.location not in step.outputs[:1]}.values())


def _image_in_history(mask: Hierarchy) -> tuple[Reference, str]:
    """The image that a mask was made from, perhaps by way of other masks, and where the mask then lay."""
    steps = [step for step in map(RecordedStep, node_steps(mask, ".")) if not step.is_check]
    made_at = next((step.outputs[0] for step in steps if history.is_own(step.raw) and step.outputs), "")
    for step in reversed(steps):
        images = _images_read(step)
        if images[1:] or any(found.images > 1 for found in images):
            raise InputError(f"the step {step.title} read several images, so {mask.root} belongs to no one")
        if images:
            return images[0], made_at
    raise InputError(f"the history of {mask.root} names no image that it was made from")


def _places(image: Reference, mask: Path, made_at: str, search: Sequence[Path]) -> Iterator[Path]:
    """Where the image's store may be now."""
    if is_remote(image.location):
        url = TypedUrl(image.location).url
        yield from [url] if is_given(url) else ()
    else:
        if made_at.startswith("/") and image.location.startswith("/"):  # the project may have moved
            yield Path(os.path.normpath(mask / os.path.relpath(image.location, made_at)))
        yield Path(image.location)
    for place in search:
        yield from find_stores(place)


def find_image(mask: Hierarchy, search: Sequence[Path], identifier: Identifier) -> tuple[Path, str]:
    """The store and the path in it of a mask's image, which must still have the pixels that the step read."""
    _require_a_mask(mask)
    image, made_at = _image_in_history(mask)
    node = image.node or "."
    for place in dict.fromkeys(_places(image, mask.root, made_at, search)):
        with suppress(InputError, DataError, OSError):
            store = ShallowStore(open_hierarchy(place), identifier, search)
            found = [each for each in discover(store.hierarchy, node) if each.path == node]
            if not image.code.startswith("ISCC:"):  # a remote image whose pixels the step did not fetch
                is_the_image = bool(found) and place.as_uri() == image.location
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
