"""A store as a folder, or as one zip file. An `.ozx` is laid out as NGFF's RFC-9 asks."""

import json
import re
import time
import zipfile
from pathlib import Path

from zarrtrail.files import names, progress
from zarrtrail.files.workers import Workers
from zarrtrail.models.errors import InputError
from zarrtrail.ngff.attributes import ngff_in
from zarrtrail.view.subset import Subset

_NO_UTF_8 = re.compile("[\udc80-\udcff]")  # as Python spells the bytes of a name that it cannot decode


def _order(path: str) -> tuple[bool, bool, int, str]:
    """A member's rank in the zip. Metadata comes first, so that a reader need not list the chunks."""
    name = names.split(path)[1]
    is_metadata = name in names.METADATA
    return name != names.V3, not is_metadata, path.count("/") * is_metadata, path


def _write_zip(subset: Subset, file: Path, *, as_ozx: bool) -> None:
    paths = subset.names_in_copy()
    in_order = sorted(paths, key=_order)
    with (
        zipfile.ZipFile(file, "x") as archive,
        progress.task(f"Zipping {subset.store.root.name}", len(paths), "files") as task,
        subset.files.reading_ahead(paths[name] for name in in_order),
    ):
        for path in in_order:
            if _NO_UTF_8.search(path):
                raise InputError(f"a zip cannot hold the name {path!r}, which is not UTF-8; rename it")
            member = zipfile.ZipInfo(path, time.localtime()[:6])
            member.external_attr = 0o100644 << 16
            with archive.open(member, "w", force_zip64=True) as target:
                target.writelines(subset.blocks(paths[path]))
            task.done += 1
        if as_ozx:
            version = ngff_in(subset.store.attributes(subset.root)).get("version", "0.5")
            layout = {"version": version, "zipFile": {"centralDirectory": {"jsonFirst": True}}}
            archive.comment = json.dumps({"ome": layout}).encode()


def is_zip_name(name: str) -> bool:
    return name.lower().endswith((".ozx", ".zip"))


def write_copy(subset: Subset, path: Path, name: str, workers: Workers) -> None:
    """Write a store as the kind of copy that its final `name` asks for."""
    subset.consolidate()
    if is_zip_name(name):
        _write_zip(subset, path, as_ozx=name.lower().endswith(".ozx"))
    else:
        subset.write_folder(path, workers)
