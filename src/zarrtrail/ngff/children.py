"""What a group's attributes say that it holds, by NGFF and by the conventions for tables."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from zarrtrail.files.documents import Json
from zarrtrail.files.names import split
from zarrtrail.ngff.attributes import ngff_in

_USUAL = ("labels", "tables")
# The members of AnnData's kinds of group. A data frame names its own.
_BY_ENCODING = {
    "anndata": ("X", "obs", "var", "obsm", "varm", "obsp", "varp", "layers", "uns", "raw"),
    "categorical": ("codes", "categories"),
    "csr_matrix": ("data", "indices", "indptr"),
    "csc_matrix": ("data", "indices", "indptr"),
    "nullable-integer": ("values", "mask"),
    "nullable-boolean": ("values", "mask"),
    "nullable-string-array": ("values", "mask"),
}


def paths_in(value: Any) -> Iterator[Any]:
    """Whatever has the key `path`, at any depth. So NGFF names levels, wells, fields and a scene's parts."""
    if isinstance(value, dict):
        yield from [value["path"]] if "path" in value else ()
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from paths_in(item)


def named_children(group: str, attributes: Json, numbered: Callable[[], Iterable[str]]) -> Iterator[Any]:
    """The paths of the nodes that may lie below a group. `numbered` gives its children 0, 1 and so on."""
    ngff = ngff_in(attributes)
    yield from paths_in([ngff.get(key) for key in ("multiscales", "plate", "well", "scene")])
    for listed in (ngff.get("labels"), attributes.get("tables"), attributes.get("column-order")):
        yield from listed if isinstance(listed, list) else ()
    yield attributes.get("_index")
    yield from _BY_ENCODING.get(str(attributes.get("encoding-type")), ())
    if "bioformats2raw.layout" in ngff:
        yield "OME"
        yield from () if "plate" in ngff else numbered()
    is_label = "image-label" in ngff or split(split(group)[0])[1] == "labels"
    if not is_label and (group == "." or not ngff.keys().isdisjoint(("multiscales", "zarrtrail", "biomero"))):
        yield from _USUAL


def named_files(group: str, attributes: Json) -> list[str]:
    """The files that may lie in a group, besides its metadata."""
    if split(group)[1] == "OME":
        return ["METADATA.ome.xml"]
    return ["table.parquet", "table.csv"] if "backend" in attributes else []
