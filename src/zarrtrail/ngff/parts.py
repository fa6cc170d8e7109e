"""The groups of a store that can hold a history, found from names and attributes alone.

A part of a store is an image, a label or a table.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

from zarrtrail.files.names import folders_above, join, split
from zarrtrail.models.errors import DataError
from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.ngff.hierarchy import Hierarchy

_TABLE_GROUPS = ("tables", "shapes", "points")  # as ngio, Fractal and SpatialData name them
_ANNOTATION_GROUPS = ("labels", *_TABLE_GROUPS)


def _group_name(path: str) -> str:
    return split(split(path)[0])[1]


def is_table(path: str) -> bool:
    return _group_name(path) in _TABLE_GROUPS


def is_annotation(path: str) -> bool:
    """Whether a path is that of a label or a table."""
    return _group_name(path) in _ANNOTATION_GROUPS


def annotated(path: str) -> str:
    """The image or group that a label or table belongs to. Any other path stands for itself."""
    return split(split(path)[0])[0] if is_annotation(path) else path


def table_around(path: str) -> str | None:
    """The table that a path is or lies in."""
    return next(filter(is_table, reversed([path, *folders_above(path)])), None)


def _children(store: Hierarchy, group: str) -> list[str]:
    names = {name for name in store.tree.folder(group).folders if not name.startswith(".")}
    if "multiscales" in ngff_in(store.attributes(group)):
        names.intersection_update(_ANNOTATION_GROUPS)
    children = (join(group, name) for name in sorted(names))
    return [
        path for path in children if not (store.tree.is_behind_link(path) and store.tree.leads_back(path))
    ]


def groups_in(
    store: Hierarchy, top: str = ".", on_damage: Callable[[DataError], object] = lambda error: None
) -> Iterator[str]:
    """Each group at or below `top`, down to the labels and tables. One that is damaged is passed over."""
    if is_table(top):
        yield top
        return
    try:
        if store.is_array(top):
            return
        children = _children(store, top)
    except DataError as error:
        on_damage(error)
        return
    yield top
    for child in children:
        yield from groups_in(store, child, on_damage)


def tables_in(store: Hierarchy, top: str = ".") -> list[str]:
    """The tables at or below `top`."""
    return [path for path in groups_in(store, top) if is_table(path) and _is_table(store, path)]


def _is_table(store: Hierarchy, path: str) -> bool:
    """Whether a folder in a group of tables exists, and is no image."""
    with suppress(DataError):
        folder = store.tree.folder(path)
        return bool(folder.files or folder.folders) and "multiscales" not in ngff_in(store.attributes(path))
    return True


def first_level(store: Hierarchy, group: str) -> str | None:
    """The full-resolution array of an image or label. None for any other group."""
    with suppress(DataError, LookupError, TypeError):
        return join(group, str(ngff_in(store.attributes(group))["multiscales"][0]["datasets"][0]["path"]))
    return None
