"""The outcomes of many stores added up, with what other settings would save."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from zarrtrail._version import __version__
from zarrtrail.files import names
from zarrtrail.files.documents import read_model
from zarrtrail.forms.outcomes import shown
from zarrtrail.forms.private import shared_files
from zarrtrail.models.errors import ZarrtrailError
from zarrtrail.models.outcome import SAVING_MODES, Mode, Outcome, Problem, Summary
from zarrtrail.models.shallow import PoolNote
from zarrtrail.ngff.finder import is_linked, is_pool
from zarrtrail.pool.pins import Pool
from zarrtrail.pool.space import bytes_held, bytes_reflinked


def pins_of(outcomes: Iterable[Outcome]) -> set[Path]:
    """The pins of these stores alone, whose number does not grow with the pool."""
    found = set()
    for outcome in outcomes:
        with suppress(ZarrtrailError, OSError):  # it has none
            pins = read_model(PoolNote, Path(outcome.path, names.PINS)).pins
            found |= {Path(source, pin) for source in outcome.sources for pin in pins}
    return found


def with_links_counted(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """The outcomes with the hard links on disk now. A shared file counts for its first store alone."""
    counted = []
    seen = set[int]()
    for outcome in outcomes:
        if is_linked(Path(outcome.path)):
            files = shared_files(Path(outcome.path)).values()
            saved = sum(status.st_size for status in files if status.st_ino in seen)
            seen.update(status.st_ino for status in files)
            outcome = outcome.model_copy(update={"bytes_linked": saved})
        counted.append(outcome)
    return counted


def with_sharing_counted(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """As `with_links_counted`, and with no more blocks counted as shared than still are."""
    counted = with_links_counted(outcomes)
    for number, outcome in enumerate(counted):
        root = Path(outcome.path)
        if outcome.bytes_linked and not is_linked(root):
            shared = min(outcome.bytes_linked, bytes_reflinked(root))
            counted[number] = outcome.model_copy(update={"bytes_linked": shared})
    return counted


def _first_copies(outcomes: Iterable[Outcome]) -> int:
    """The size of the unchanged pixels that came from no other result. The pool keeps one copy of those."""
    is_result = cache(lambda store: os.path.exists(f"{store}/{names.OUTCOME}"))
    sizes: dict[str, int] = {}
    for outcome in outcomes:
        if not any(map(is_result, outcome.inputs)):
            sizes |= outcome.unchanged
    return sum(sizes.values())


def _could_save(outcomes: Sequence[Outcome]) -> dict[Mode, int]:
    saved = {}
    for mode in SAVING_MODES:
        concerned = [outcome for outcome in outcomes if mode in outcome.could_save]
        copies = sum(max(0, outcome.could_save[mode] - outcome.bytes_linked) for outcome in concerned)
        saved[mode] = copies - _first_copies(concerned)
    if saved["smallest"] <= saved["shallow"]:
        del saved["smallest"]
    return {mode: size for mode, size in saved.items() if size > 0}


def _is_a_pool(source: str) -> bool:
    """Whether a source is a pool. In a dry run, that may not exist yet."""
    return is_pool(Path(source)) or not os.path.exists(source)


def _stable_could_save(outcomes: Sequence[Outcome]) -> int:
    """What a mode that drops pixels would save more, if results could refer to their raw data."""
    has_inputs = (
        outcome for outcome in outcomes if outcome.inputs and all(map(os.path.isdir, outcome.inputs))
    )
    return _first_copies(
        outcome
        for outcome in has_inputs
        if "smallest" in outcome.could_save or (not outcome.trusted and any(map(_is_a_pool, outcome.sources)))
    )


def summarize(
    outcomes: Sequence[Outcome],
    folder: Path | None,
    problems: Iterable[Problem] = (),
    *,
    pins: Iterable[Path] | None = None,
    pins_to_come: Mapping[str, int] | None = None,
) -> Summary:
    """The outcomes added up, net of the space that `pins` hold: by default, those of whole pools.

    A dry run gives `pins_to_come`, the size of each pin that a real run would make.
    """
    if pins is None:
        pools = {Path(source) for outcome in outcomes for source in outcome.sources}
        pools |= {folder / names.DEFAULT_POOL} if folder else set()
        pins = [pin for pool in sorted(pools) if is_pool(pool) for pin in Pool(pool).pins()]
    pinned = bytes_held(pins) + sum((pins_to_come or {}).values())
    linked = sum(outcome.bytes_linked for outcome in outcomes)
    before = sum(outcome.bytes_before for outcome in outcomes)
    after = sum(outcome.bytes_after for outcome in outcomes)
    flagged = (
        Problem(path=outcome.path, message=outcome.reason) for outcome in outcomes if outcome.attention
    )
    distinct = dict.fromkeys((*problems, *flagged))
    return Summary(
        tool_version=__version__,
        dry_run=pins_to_come is not None,
        artifacts=tuple(found.model_copy(update={"path": shown(found.path, folder)}) for found in outcomes),
        problems=tuple(found.model_copy(update={"path": shown(found.path, folder)}) for found in distinct),
        bytes_before=before,
        bytes_after=after,
        bytes_pinned=pinned,
        bytes_saved=before - after - pinned + linked,
        bytes_linked=linked,
        could_save=_could_save(outcomes),
        stable_could_save=_stable_could_save(outcomes),
    )
