"""Locks that hold across nodes and outlive no holder. They are claims, kept alive by one thread."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from zarrtrail.files import claims
from zarrtrail.files.claims import Claim, LostClaimError

_CHECKED = 8

_beating: set[Claim] = set()
_own: ContextVar[tuple[Claim, ...]] = ContextVar("claims", default=())


@cache
def _start_beating() -> None:
    def beat() -> None:
        while True:
            time.sleep(claims.BEAT_SECONDS)
            for claim in _beating.copy():
                with suppress(OSError, LostClaimError):  # the holder finds out when it checks
                    claim.check()

    threading.Thread(target=beat, name="zarrtrail-claims", daemon=True).start()


os.register_at_fork(after_in_child=_start_beating.cache_clear)
os.register_at_fork(after_in_child=_beating.clear)


@contextmanager
def _holding(claim: Claim, *, wait: bool = True) -> Iterator[Claim | None]:
    try:
        if not claim.acquire(wait=wait):
            yield None
            return
        _beating.add(claim)
        _own.set((*_own.get(), claim))
        _start_beating()
        yield claim
        claim.check()
    finally:
        _beating.discard(claim)
        _own.set(tuple(other for other in _own.get() if other is not claim))
        claim.release()


def is_leased(path: Path) -> bool:
    """Whether somebody who may be alive holds `lease(path)`. It writes nothing."""
    return claims.is_held(path.with_name(f"{path.name}-claims"))


def check_own_claims() -> None:
    """Raise if this thread has lost a claim.

    A job may hold thousands, so for all but the latest few, a recent beat is proof enough.
    """
    for number, claim in enumerate(reversed(own_claims())):
        if number < _CHECKED or abs(time.time() - claim.confirmed) > 2 * claims.BEAT_SECONDS:
            claim.check()


def own_claims() -> list[Claim]:
    """The claims of the calling thread, and of the thread that it works for."""
    return [claim for claim in _own.get() if claim in _beating]


@contextmanager
def exclusive(path: Path) -> Iterator[Claim]:
    """Wait until the name `path` is ours alone. Nothing is left behind."""
    claim = Claim(path)
    with _holding(claim):
        yield claim


@contextmanager
def lease(path: Path, *, alone: bool = False, wait: bool = True) -> Iterator[bool]:
    """Hold a claim that others may share, or hold it `alone`. Yields whether it was granted.

    The claims lie in the folder `path-claims`, which goes with the last of them.
    """
    with _holding(Claim(path.with_name(f"{path.name}-claims"), shared=not alone), wait=wait) as claim:
        yield claim is not None
