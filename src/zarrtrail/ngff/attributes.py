"""Where attributes and NGFF metadata lie in a v2 or v3 document, and how a shallow image's differ."""

import posixpath

from zarrtrail.files import names
from zarrtrail.files.documents import Json

OWN_MARKER: Json = {"zarrtrail": {"shallow": names.SHALLOW}}
_LISTINGS = frozenset({"plate", "well", "bioformats2raw.layout"})


def attributes_in(path: str, document: Json) -> Json:
    found = document.get("attributes") if path.endswith(names.V3) else document
    return found if isinstance(found, dict) else {}


def with_attributes(path: str, document: Json, attributes: Json) -> Json:
    return {**document, "attributes": attributes} if path.endswith(names.V3) else attributes


def ngff_in(attributes: Json) -> Json:
    """The NGFF metadata among a node's attributes. NGFF 0.5 and later keep it under `ome`."""
    nested = attributes.get("ome")
    return (
        nested
        if isinstance(nested, dict) and "multiscales" not in attributes and not _marked(attributes)
        else attributes
    )


def _with_ngff(attributes: Json, ngff: Json) -> Json:
    return ngff if ngff_in(attributes) is attributes else {**attributes, "ome": ngff}


def _marked(ngff: Json) -> list[str]:
    pointers = {"biomero": ("manifest", names.BIOMERO_SHALLOW), "zarrtrail": ("shallow", names.SHALLOW)}
    return [
        marker
        for marker, (key, file) in pointers.items()
        if isinstance(ngff.get(marker), dict) and ngff[marker].get(key) == file
    ]


def marker_of_pixels(iscc: str) -> Json:
    """The marker of an image that says which pixels it has dropped. It moves with the image's folder."""
    return {"zarrtrail": OWN_MARKER["zarrtrail"] | {"pixels": iscc}}


def marked_pixels(attributes: Json) -> object:
    """The ISCC that `marker_of_pixels` has put among these attributes, if any."""
    ngff = ngff_in(attributes)
    return ngff["zarrtrail"].get("pixels") if "zarrtrail" in _marked(ngff) else None


def is_shallow_image(attributes: Json) -> bool:
    ngff = ngff_in(attributes)
    return "multiscales" not in ngff and bool(_marked(ngff))


def lists_images(attributes: Json) -> bool:
    return not _LISTINGS.isdisjoint(ngff_in(attributes))


def hide_image(attributes: Json, marker: Json, *, listing: bool = False) -> tuple[Json, Json]:
    """The attributes of a shallow image, and what was taken off them.

    With `listing`, the keys by which a plate or well lists its images are taken too.
    """
    ngff = ngff_in(attributes)
    hidden = {"multiscales", *marker, *(_LISTINGS if listing else ())}
    taken = {key: value for key, value in ngff.items() if key in hidden}
    kept = {key: value for key, value in ngff.items() if key not in taken}
    return _with_ngff(attributes, kept | marker), taken


def reveal_image(attributes: Json, taken: Json) -> Json:
    """Undo `hide_image`. What was edited since then stays edited."""
    ngff = ngff_in(attributes)
    markers = _marked(ngff)
    return _with_ngff(attributes, taken | {key: value for key, value in ngff.items() if key not in markers})


def without_levels(attributes: Json, levels: set[str]) -> Json:
    ngff = ngff_in(attributes)
    scales = [
        scale | {"datasets": [d for d in scale["datasets"] if posixpath.normpath(d["path"]) not in levels]}
        for scale in ngff["multiscales"]
    ]
    return _with_ngff(attributes, ngff | {"multiscales": scales})
