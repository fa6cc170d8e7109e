"""Checks on a node's Zarr metadata: fields that must be understood, and v2 beside v3."""

from collections.abc import Mapping

from zarrtrail.files import names
from zarrtrail.files.documents import Json, parse
from zarrtrail.models.errors import DataError, UnsupportedError
from zarrtrail.ngff.codecs import native_decoding
from zarrtrail.ngff.layout import Layout, read_layout

_V3_FIELDS = {
    *("zarr_format", "node_type", "attributes", "consolidated_metadata", "shape", "data_type", "chunk_grid"),
    *("chunk_key_encoding", "fill_value", "codecs", "storage_transformers", "dimension_names"),
}


def refuse_unknown_fields(document: Json, where: str) -> None:
    """Refuse a Zarr v3 node with an unknown field, unless the field says that it may be ignored."""
    for field in sorted(document.keys() - _V3_FIELDS) if document.get("zarr_format") == 3 else ():
        if not (isinstance(document[field], dict) and document[field].get("must_understand") is False):
            raise UnsupportedError(
                f"{where} has the field {field!r}, which a reader must understand, and zarrtrail does not"
            )


def _reading(layout: Layout) -> object:
    """A key that two layouts share only if they read the same values from the same files."""
    try:
        decoding = native_decoding(layout) or object()
    except (LookupError, TypeError, AttributeError):
        decoding = object()
    return decoding, layout.shape, layout.key((0,) * len(layout.shape)), layout.fill.tobytes()


def require_agreement(documents: Mapping[str, bytes], where: str) -> None:
    """Refuse a node whose v2 and v3 `documents` differ. A store that was migrated in place has both."""
    v3 = parse(documents[names.V3], f"{where}/{names.V3}")
    if ".zarray" in documents:
        files = (".zarray", names.V3) if v3.get("node_type") == "array" else ()
        readings = [_reading(read_layout(documents[name], f"{where}/{name}")) for name in files]
        agree = bool(readings) and readings[0] == readings[1]
    else:
        v2 = parse(documents.get(".zattrs", b"{}"), f"{where}/.zattrs")
        agree = v3.get("node_type") == "group" and v2 == (v3.get("attributes") or {})
    if not agree:
        raise DataError(
            f"{where} holds both Zarr v2 and v3 metadata, which differ or cannot be compared; "
            "remove the stale one"
        )
