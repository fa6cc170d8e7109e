"""Identities of microscope files, read by iscc-bio through an optional reader."""

_EXTRAS = {".ome.tif": "ome-tiff", ".ome.tiff": "ome-tiff", ".czi": "czi", ".lif": "lif", ".nd2": "nd2"}


def microscope_extra(name: str) -> str | None:
    """The zarrtrail extra that reads files of this name, if they are microscope files."""
    return next((extra for ending, extra in _EXTRAS.items() if name.lower().endswith(ending)), None)
