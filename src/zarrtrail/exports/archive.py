"""A store as one zip file. An `.ozx` is laid out as NGFF's RFC-9 asks."""

import json
import time
import zipfile
from pathlib import Path

from zarrtrail.files import names, progress
from zarrtrail.models.errors import InputError
from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.view.subset import Subset


def _order(path: str) -> tuple[bool, int, bool, str]:
    """A member's rank in the zip. Metadata comes first, so that a reader need not list the chunks."""
    name = names.split(path)[1]
    is_metadata = name in names.METADATA
    return not is_metadata, path.count("/") * is_metadata, name != names.V3, path


def write_zip(subset: Subset, file: Path, *, as_ozx: bool) -> None:
    paths = subset.names_in_copy()
    with (
        zipfile.ZipFile(file, "x") as archive,
        progress.task(f"Zipping {subset.store.root.name}", len(paths), "files") as task,
    ):
        for path in sorted(paths, key=_order):
            if not path.isprintable():
                raise InputError(f"a zip cannot hold the name of {subset.store.root / path!r}; rename it")
            member = zipfile.ZipInfo(path, time.localtime()[:6])
            member.external_attr = 0o100644 << 16
            with archive.open(member, "w", force_zip64=True) as target:
                target.writelines(subset.blocks(paths[path]))
            task.done += 1
        if as_ozx:
            version = ngff_in(subset.store.attributes(subset.root)).get("version", "0.5")
            layout = {"version": version, "zipFile": {"centralDirectory": {"jsonFirst": True}}}
            archive.comment = json.dumps({"ome": layout}).encode()
