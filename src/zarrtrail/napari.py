"""The reader plugin for napari. It opens shallow stores, and leaves full ones to napari-ome-zarr."""

from collections.abc import Callable
from typing import Any

from zarrtrail.models.errors import InputError
from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.ngff.discovery import node_above
from zarrtrail.ngff.finder import is_shallow
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.ngff.nodes import root_and_node

Layers = list[tuple[Any, ...]]


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], Layers] | None:
    """The reader for paths that are, or lie in, shallow stores. None for any other."""
    return _read if all(is_shallow(root_and_node(one)[0]) for one in _listed(path)) else None


def _listed(path: str | list[str]) -> list[str]:
    return [path] if isinstance(path, str) else path


def _read(path: str | list[str]) -> Layers:
    from zarrtrail.commands.open import open

    try:
        from napari_ome_zarr.ome_zarr_reader import read_ome_zarr
    except ImportError:
        raise InputError("napari-ome-zarr is not installed; run: pip install 'zarrtrail[napari]'") from None
    layers: Layers = []
    for root, node in map(root_and_node, _listed(path)):
        store = open_hierarchy(root)
        # A label is shown on its image, as napari-ome-zarr does.
        if not {"image-label", "labels"}.isdisjoint(ngff_in(store.attributes(node))):
            node = node_above(store, node) or node
        layers += read_ome_zarr(open(root / node))()
    return layers
