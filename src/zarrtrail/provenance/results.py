"""The results in a folder, and the whole history of each."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from zarrtrail.files import names
from zarrtrail.files.addresses import is_sealed
from zarrtrail.files.documents import Json
from zarrtrail.files.paths import real
from zarrtrail.files.urls import is_remote
from zarrtrail.models.errors import InputError
from zarrtrail.ngff.finder import enclosing_store, is_pool, is_store, stores_in_one
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.parts import groups_in, is_annotation
from zarrtrail.provenance import history
from zarrtrail.provenance.ancestry import Ancestry, standing
from zarrtrail.provenance.logbook import Logbook, Logbooks, is_logbook
from zarrtrail.provenance.pages import completed
from zarrtrail.provenance.plain_files import checksum_of, is_image_store, plain_files
from zarrtrail.provenance.plain_results import Noted, note_at, note_of_copy
from zarrtrail.provenance.reading import node_steps, store_steps, with_ancestors
from zarrtrail.provenance.zipped import HISTORY_ENDING


@dataclass
class Results:
    """What lies in a folder. The paths start with the folder as it was given."""

    stores: list[Path] = field(default_factory=list)
    noted: dict[Path, Noted] = field(default_factory=dict)  # the plain results, which may be gone
    others: list[Path] = field(default_factory=list)  # the files that no step is known to have written
    changed_copies: dict[Path, Noted] = field(default_factory=dict)  # published files that equal no result


def _walk(folder: Path, found: Results, logbooks: list[Logbook]) -> None:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = folder / entry.name
        is_ours = ".zarrtrail-" in entry.name or entry.name.endswith(HISTORY_ENDING)
        if entry.name.startswith(".") or is_ours or names.is_litter(entry.name):
            continue
        if not entry.is_dir():
            (found.stores if is_sealed(path) else found.others).append(path)
        elif is_store(path):
            found.stores += stores_in_one(path)
        elif is_logbook(path):
            logbooks.append(Logbook(real(path)))
        elif not (entry.is_symlink() or is_pool(path)) and os.access(path, os.R_OK):
            _walk(path, found, logbooks)


def _all_notes(logbooks: Sequence[Logbook]) -> Iterator[Noted]:
    """The notes of these logbooks, the latest last."""
    distinct = {logbook.folder: logbook for logbook in logbooks}.values()
    notes = (Noted(logbook, note) for logbook in distinct for note in logbook.notes())
    return iter(sorted(notes, key=lambda noted: noted.time))


def results_in(given: Path, finder: Logbooks) -> Results:
    """The stores and the plain results at or below a path."""
    if not given.exists():
        raise InputError(f"{given} does not exist")
    found = Results()
    top = real(given)
    logbooks = list(finder.around(top))
    if is_store(given):
        found.stores += stores_in_one(given)
    elif given.is_dir():
        _walk(given, found, logbooks)
    else:
        found.others.append(given)

    published: dict[str, Noted] = {}
    inside = os.path.join(top, "")
    for noted in _all_notes(logbooks):
        place = str(noted.logbook.path_of(noted.note))
        if place.startswith(inside) or place == str(top):
            found.noted[given / place[len(inside) :]] = noted
        elif noted.note.is_published:
            published[os.path.basename(place)] = noted
    others = [path for path in found.others if found.noted.keys().isdisjoint((path, *path.parents))]
    found.others = []
    for path in others:
        _place_other(path, found, finder, published.get(path.name))
    _follow_renames(found)
    found.noted = {path: noted for path, noted in sorted(found.noted.items()) if noted.note.page}
    found.stores = [store for store in found.stores if store not in found.noted]
    return found


def _place_other(path: Path, found: Results, finder: Logbooks, namesake: Noted | None) -> None:
    """Find the note on a file that an engine has published, as a link or as a copy."""
    noted = None
    if path.is_symlink() and path.exists():
        noted = note_at(real(path), finder.around(real(path).parent))
    if namesake and not noted:
        checksum = checksum_of(path)
        noted = note_of_copy(checksum, [namesake.logbook], path.name)
        if not any(note.checksum == checksum for note in namesake.logbook.notes(path.name)):
            found.changed_copies[path] = namesake
    if noted:
        found.noted[path] = noted
    else:
        found.others.append(path)


def _follow_renames(found: Results) -> None:
    """Give the note of each missing file to the one file without a note that has its content."""
    missing = defaultdict(list)
    for path, noted in found.noted.items() if found.others else ():
        if noted.note.size and not (noted.note.is_temporary or path.exists()):
            missing[noted.note.size].append(path)
    for other in [path for path in found.others if missing and path.is_file()]:
        as_large = missing.get(other.stat().st_size, [])
        checksum = checksum_of(other) if as_large else None
        equal = [path for path in as_large if found.noted[path].note.checksum == checksum]
        if len(equal) == 1:
            as_large.remove(equal[0])
            found.noted[other] = found.noted.pop(equal[0])
            found.others.remove(other)


def note_on(given: Path, finder: Logbooks) -> Noted | None:
    """The note on a plain result: by its path, or else by its content, as after a copy or a rename."""
    path = real(given)
    logbooks = finder.around(path.parent)
    noted = note_at(path, logbooks)
    if noted or not logbooks or not path.exists():
        return noted
    checksum = checksum_of(path)
    by_name = note_of_copy(checksum, logbooks, path.name)
    return by_name or note_of_copy(checksum, logbooks, None)


def is_plain(given: Path) -> bool:
    """Whether a path is no store of images, and no group or array in one."""
    path = real(given)
    if is_remote(path) or is_image_store(path) or any(map(is_sealed, path.parents)):
        return False
    root = enclosing_store(path)
    if not (root and is_image_store(root)):
        return True
    # A shallow store has dropped the folders of some of its groups, or their files.
    return path.is_file() or (path.is_dir() and not is_store(path) and any(plain_files(path)))


def whole_history(store: Hierarchy, top: str, logbooks: Sequence[Logbook]) -> list[Json]:
    """The steps that made a store, or a group in one, without the runs that a rerun has replaced."""
    below = [step.raw for step in store_steps(store, groups_in(store, top), top)]
    if top != ".":
        above = with_ancestors([top])[:-1]
        wanted = Ancestry([] if is_annotation(top) else [top], [top])
        # The entries above come first, as they tell all that a step wrote.
        own = history.merged([*(wanted.in_copy(node_steps(store, group)) for group in above), below])
        behind = wanted.behind(own)
        if is_annotation(top) and below:  # later copies of the store have not made it
            behind = [step for step in behind if history.time_of(step) <= history.time_of(below[-1])]
        below = history.merged([below, behind])
    return standing(completed(below, logbooks))
