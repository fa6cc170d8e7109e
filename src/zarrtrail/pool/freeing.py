"""Removing pins."""

import errno
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import reduce
from pathlib import Path

from zarrtrail.files import lock, names
from zarrtrail.files.access import Readers, readers_of
from zarrtrail.models.errors import RefusedError
from zarrtrail.pool.census import Census
from zarrtrail.pool.pins import ONLY_FULL_STORES, Pool
from zarrtrail.pool.space import wholly_linked

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)


def remove_pin(pin: Path) -> None:
    """Remove a pin. Half of one under its own name would be taken for a changed source, so it is renamed."""
    try:
        pin = pin.rename(pin.with_name(f"{pin.name[:64]}.deleted-{secrets.token_hex(4)}"))
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        for name in names.NODE_FILES:  # without its metadata it is no array either
            (pin / name).unlink(missing_ok=True)
    shutil.rmtree(pin)


@contextmanager
def held_alone(pool: Pool, unneeded: Callable[[], list[Path]]) -> Iterator[bool]:
    """Hold a pool's claim alone. Yields False if there is no room for it, and no pin can go to make some.

    On a full disk no other process can take the claim either, so one `unneeded` pin can go without it.
    """
    with ExitStack() as held:
        while not _take_claim(pool, held):
            pin = _unneeded_while_nobody_works(pool, unneeded)
            if not pin:
                yield False
                return
            remove_pin(pin)
        yield True


def _take_claim(pool: Pool, held: ExitStack) -> bool:
    try:
        return held.enter_context(lock.lease(pool.marker, alone=True))
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        return False


def _unneeded_while_nobody_works(pool: Pool, unneeded: Callable[[], list[Path]]) -> Path | None:
    notes = pool.dependents.notes()
    pins = unneeded()
    if lock.is_leased(pool.marker) or pool.dependents.notes() != notes:
        raise RefusedError(f"the disk is full, and a job is using {pool.folder}; run gc when it has ended")
    return pins[0] if pins else None


def free_pins_of_full_stores(pool: Pool, among: Iterable[str] | None = None) -> None:
    """Remove the pins that only linked stores used, once no store shares all their files.

    A full store keeps its own names of those files, so this cannot lose a pixel.
    """
    pins = pool.pins() if among is None else [pool.folder / digest for digest in among]
    if not any((pin / ONLY_FULL_STORES).exists() for pin in pins):
        return
    with lock.lease(pool.marker, alone=True, wait=False) as is_alone:
        spare = [pin for pin in pins if (pin / ONLY_FULL_STORES).exists()] if is_alone else []
        for pin in set(spare) - wholly_linked(spare):
            with suppress(PermissionError):  # another user's
                remove_pin(pin)


def refresh_notes(pool: Pool, census: Census) -> None:
    """Enter the stores that came by copy, so that they may be moved later, and remove the spent notes."""
    with suppress(OSError):  # the disk may be full, and the old notes then stay
        for note in census.untracked:
            pool.dependents.add_note(note)
        for note in census.spent_notes:
            note.unlink()


def fit_readers(pool: Pool, census: Census) -> None:
    """Make each pin as readable as the stores that need it now, where all of those were found."""
    for digest, stores in census.users.items():
        if digest and digest not in census.needed_elsewhere and pool.find(digest):
            with suppress(OSError):
                files = (root / names.SHALLOW if root.is_dir() else root for root in sorted(stores))
                readers = [readers_of(file, beside=pool.folder) for file in files]
                pool.set_readers(pool.folder / digest, reduce(Readers.joined, readers))
