"""`verify`: whether a store is intact, can still be restored, and is what its receipt says."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from zarrtrail.arguments import as_roots, search_places, stores_at
from zarrtrail.biomero.adoption import adopt
from zarrtrail.biomero.receipts import Handoff
from zarrtrail.biomero.reports import sidecar_problems
from zarrtrail.files import progress
from zarrtrail.files.addresses import given
from zarrtrail.files.paths import StrPath
from zarrtrail.files.workers import Workers
from zarrtrail.forms.intact import has_inputs_history, inspect_chunks
from zarrtrail.forms.overwritten import overwritten_arrays
from zarrtrail.forms.recorded import check_recorded
from zarrtrail.forms.recorded_files import inspect_tables, plain_verdict
from zarrtrail.forms.sources import Search, SourceError
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.outcome import Verdict, Verification
from zarrtrail.models.snapshot import Roots
from zarrtrail.ngff.discovery import discover, only_decodable, with_unlisted_labels
from zarrtrail.ngff.finder import (
    awaits_its_root,
    find_stores,
    holds_zarr,
    is_shallow,
    is_shallow_on_any_volume,
    nodes_without_a_root,
)
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.ngff.parts import tables_in
from zarrtrail.provenance.logbook import Logbooks
from zarrtrail.provenance.results import is_plain, note_on, results_in


def _pixel_problems(store: ShallowStore) -> Iterator[str]:
    planned = store.hierarchy.sidecar.plan.by_path if store.hierarchy.sidecar else {}
    for node in store.identify(only_decodable(store.hierarchy, discover(store.hierarchy))):
        where = store.root / node.path
        keys = node.identity.differences(planned[node.path].identity) if node.path in planned else []
        if keys:
            yield f"{where} differs from its recorded identity in {', '.join(keys)}"
        claim = store.hierarchy.attributes(node.path).get("iscc")
        if isinstance(claim, dict) and claim.get("iscc") not in (None, node.identity.iscc):
            yield f"{where} carries a stale ISCC: its pixels give {node.identity.iscc}, not {claim['iscc']}"


@dataclass
class _Found:
    """What has been found in one store so far."""

    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    checked: bool = False  # something in it was compared with a record


@dataclass(frozen=True)
class _Verifier:
    workers: Workers
    search: Sequence[Path]
    roots: Roots
    deep: bool
    recorded: bool
    handoff: Handoff | None

    def verdict(self, path: Path) -> Verdict:
        found = _Found()
        shallow = is_shallow(path)
        try:
            shallow = is_shallow_on_any_volume(path)
            if self.handoff:
                found.problems += self.handoff.problems(path)
                found.notes += [] if found.problems else self.handoff.remarks(path)
            if not found.problems:
                self._check(path, found)
        except (ZarrtrailError, OSError) as error:
            found.problems.append(describe(error))
        return Verdict(
            path=str(path),
            shallow=shallow,
            ok=not found.problems,
            checked=found.checked or shallow or bool(found.problems),
            problems=tuple(dict.fromkeys(found.problems)),
            notes=tuple(found.notes),
        )

    def _check(self, path: Path, found: _Found) -> None:
        if not (holds_zarr(path) or awaits_its_root(path)):
            found.notes.append(f"{path} is not a Zarr store")
            return
        with_sources = bool(not self.handoff or self.deep or self.recorded or self.roots or self.search)
        if not with_sources and is_shallow(path) and not open_hierarchy(path).sidecar:
            return  # BIOMERO's own, of which only the sources could tell more than the receipt has
        # A new identifier, so that nothing is taken from a sidecar.
        store = ShallowStore.open(path, Identifier(self.workers), self.search, self.roots, adopt)
        self._check_restorable(store, found, with_sources=with_sources)
        if self.deep and not found.problems:
            found.problems += overwritten_arrays(store.root, self.workers)
        if self.deep and not found.problems:
            found.problems += _pixel_problems(store)
        if found.problems:
            return
        if self.recorded or (self.deep and not has_inputs_history(store.hierarchy)):
            _check_identities(store, found, is_asked=self.recorded)
        if not found.problems:
            nodes = with_unlisted_labels(store.hierarchy)
            inspections = [inspect_chunks(store.hierarchy, nodes, store.identifier if self.deep else None)]
            found.notes += [f"{why}, so it was not checked" for why in store.hierarchy.undecodable.values()]
            if not store.hierarchy.tree.volume.lists_folders:
                if tables_in(store.hierarchy):
                    found.notes.append(f"the tables of {path} were not checked: its server lists no folders")
            elif not has_inputs_history(store.hierarchy):
                inspections.append(
                    inspect_tables(store.hierarchy, nodes, read_all=self.deep or self.recorded)
                )
            for inspection in inspections:
                found.problems += inspection.problems
                found.checked |= inspection.checked

    def _check_restorable(self, store: ShallowStore, found: _Found, *, with_sources: bool) -> None:
        found.notes += [*store.warnings, *(store.listed_though_dropped() if store.warnings else ())]
        found.problems += store.problems(deep=self.deep, sources=with_sources)
        found.problems += sidecar_problems(store.hierarchy)
        if not with_sources:
            return
        for url in () if self.deep else sorted(store.unasked_sources()):
            found.notes.append(f"its source {url} was not checked; give it as --source to have it contacted")
        for array, source in store.sources(self.deep).items():
            if isinstance(source, SourceError) and store.is_dispensable(array, deep=self.deep):
                found.notes.append(
                    f"{store.root / array} would be left out of a restore: its source lacks this level"
                )


def _check_identities(store: ShallowStore, found: _Found, *, is_asked: bool) -> None:
    recorded = check_recorded(store)
    found.problems += recorded.problems
    found.checked |= recorded.checked
    if is_asked or recorded.checked:
        for node in (node for node in recorded.unrecorded if node not in store.hierarchy.undecodable):
            found.notes.append(f"{store.root / node} has no recorded identity, so it was not checked")


def _plain_verdicts(path: Path, *, read_all: bool) -> list[Verdict]:
    """The verdict on a plain result, or on each below a path. Temporary ones may be gone."""
    finder = Logbooks()
    noted = None if path.is_dir() or not is_plain(path) else note_on(path, finder)
    if noted:
        return [plain_verdict(path, noted, read_all=True)]
    if not path.exists():
        return []
    results = results_in(path, finder)
    return [
        plain_verdict(file, noted, read_all=read_all)
        for file, noted in (results.noted | results.changed_copies).items()
        if file.exists() or not noted.note.is_temporary
    ]


def verify(
    path: StrPath,
    *,
    deep: bool = False,
    recorded: bool = False,
    receipts: StrPath | None = None,
    source: StrPath | Iterable[StrPath] = (),
    roots: Mapping[str, StrPath] | None = None,
    threads: int | None = None,
) -> Verification:
    """Check a result, or each in a folder: chunk files, sidecars, sources, tables and plain files.

    Pixels are checked from listings, and so is a table or file of over 32 MiB.
    `recorded` reads each image and label, and compares it with what its last step recorded. `deep` does that
    too, and reads every pyramid level and every source.

    `receipts` is a trusted batch report or import envelope, which must vouch for every shallow store. The
    sources are then checked only with `deep`, `source` or `roots`.
    """
    path = given(path)
    handoff = None if receipts is None else Handoff(Path(receipts), path)
    files = [] if handoff else _plain_verdicts(path, read_all=deep or recorded)
    if handoff and handoff.stores:
        stores = list(dict.fromkeys([*find_stores(path), *handoff.stores]))
    elif files:
        plain = {verdict.path for verdict in files}
        stores = [store for store in (find_stores(path) if path.exists() else ()) if str(store) not in plain]
    else:
        stores = stores_at(path)
    stores += [node for store in stores if not awaits_its_root(store) for node in nodes_without_a_root(store)]
    search = Search(search_places(source))
    verifier = _Verifier(Workers(threads), search, as_roots(roots), deep, recorded, handoff)
    verdicts = []
    with progress.task("Verifying", len(stores), "stores") as task:
        for store in stores:
            verdicts.append(verifier.verdict(store))
            task.done += 1
    is_ok = all(verdict.ok for verdict in (*verdicts, *files))
    return Verification(ok=is_ok, deep=deep, stores=tuple(verdicts), files=tuple(files))
