"""A scene of NGFF 0.6, whose transformations say how its images lie to each other."""

import posixpath
from collections.abc import Callable, Iterator
from typing import Any

from zarrtrail.files.documents import Json
from zarrtrail.models.base import stays_inside

_ENDS = ("input", "output")


def _images_of(transformation: Any) -> list[str]:
    ends = (transformation.get(key) for key in _ENDS) if isinstance(transformation, dict) else ()
    paths = (end.get("path") for end in ends if isinstance(end, dict))
    return [posixpath.normpath(path) for path in paths if isinstance(path, str) and path]


def among(scene: Any, is_kept: Callable[[str], bool]) -> Json | None:
    """A scene with only the transformations between some images. None if it has none left."""
    listed = scene.get("coordinateTransformations") if isinstance(scene, dict) else None
    if not isinstance(listed, list):
        return scene if isinstance(scene, dict) else None
    kept = [transformation for transformation in listed if all(map(is_kept, _images_of(transformation)))]
    return scene | {"coordinateTransformations": kept} if kept else None


def parameter_paths(value: Any) -> Iterator[str]:
    """The arrays and fields in which transformations keep their parameters, however they are nested."""
    if isinstance(value, dict):
        path = value.get("path")
        if isinstance(path, str) and stays_inside(posixpath.normpath(path)):
            yield posixpath.normpath(path)
        value = [item for key, item in value.items() if key not in _ENDS]
    for item in value if isinstance(value, list) else ():
        yield from parameter_paths(item)
