"""Private, filled copies of shallow inputs, for the time that a command runs."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from zarrtrail.domain.identity.identifier import Identifier
from zarrtrail.domain.sources import Locator
from zarrtrail.operations.restore import restore_copy
from zarrtrail.store.hierarchy import open_hierarchy


def _private_folder(given: Path) -> Path:
    return given.with_name(f".{given.name}.zarrtrail-staged")


def put_back(link: Path) -> None:
    """Undo `in_place_of_link`, also after a crash."""
    private = _private_folder(link)
    if (private / "link").is_symlink():
        if os.path.lexists(link):
            os.rename(link, private / "used")
        os.rename(private / "link", link)
    shutil.rmtree(private, ignore_errors=True)


@contextmanager
def filled_copy(store: Path, folder: Path, identifier: Identifier) -> Iterator[Path]:
    """A full copy of the store under its own name, in a hidden folder that goes afterwards."""
    opened = open_hierarchy(store)
    shutil.rmtree(folder, ignore_errors=True)
    try:
        restore_copy(opened, folder / store.name, Locator(opened, identifier), identifier)
        yield folder / store.name
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def in_place_of_link(link: Path, identifier: Identifier) -> Iterator[None]:
    """The staged link gives way to a full copy. The store that it points at is only read."""
    private = _private_folder(link)
    try:
        with filled_copy(link, private / "copy", identifier) as copy:
            os.rename(link, private / "link")
            os.rename(copy, link)
        yield
    finally:
        put_back(link)
