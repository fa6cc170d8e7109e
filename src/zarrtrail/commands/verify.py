"""`verify`: whether a store can still be restored, and is what its history and its receipt say."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from zarrtrail.biomero.adoption import adopt
from zarrtrail.biomero.receipts import Handoff
from zarrtrail.biomero.reports import sidecar_problems
from zarrtrail.forms.recorded import check_recorded
from zarrtrail.forms.sources import Search, SourceError
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.outcome import Verdict, Verification
from zarrtrail.store import progress
from zarrtrail.store.arguments import Roots, as_roots, search_places, stores_at
from zarrtrail.store.files import StrPath
from zarrtrail.store.finder import find_stores, is_node, is_shallow, is_shallow_zip, is_zipped
from zarrtrail.store.hierarchy import open_hierarchy
from zarrtrail.store.ngff import discover
from zarrtrail.store.workers import Workers


def _pixel_problems(store: ShallowStore) -> Iterator[str]:
    planned = store.hierarchy.sidecar.plan.by_path if store.hierarchy.sidecar else {}
    for node in store.identify(discover(store.hierarchy)):
        where = store.root / node.path
        if node.path in planned and (keys := node.identity.differences(planned[node.path].identity)):
            yield f"{where} differs from its recorded identity in {', '.join(keys)}"
        claim = store.hierarchy.attributes(node.path).get("iscc")
        if isinstance(claim, dict) and claim.get("iscc") not in (None, node.identity.iscc):
            yield f"{where} carries a stale ISCC: its pixels give {node.identity.iscc}, not {claim['iscc']}"


@dataclass(frozen=True)
class _Verifier:
    workers: Workers
    search: Sequence[Path]
    roots: Roots
    deep: bool
    recorded: bool
    handoff: Handoff | None

    def verdict(self, path: Path) -> Verdict:
        problems: list[str] = []
        notes: list[str] = []
        shallow = is_shallow(path)
        try:
            shallow |= is_shallow_zip(path)
            if self.handoff and not (problems := self.handoff.problems(path)):
                notes += self.handoff.remarks(path)
            if not problems:
                self._check(path, problems, notes)
        except (ZarrtrailError, OSError) as error:
            problems.append(describe(error))
        return Verdict(
            path=str(path),
            shallow=shallow,
            ok=not problems,
            problems=tuple(problems),
            notes=tuple(notes),
        )

    def _check(self, path: Path, problems: list[str], notes: list[str]) -> None:
        if not (is_node(path) or is_zipped(path)):
            notes.append("not a Zarr store, so not checked")
            return
        with_sources = bool(not self.handoff or self.deep or self.recorded or self.roots or self.search)
        if not with_sources and is_shallow(path) and not open_hierarchy(path).sidecar:
            return  # BIOMERO's own, of which only the sources could tell more than the receipt has
        # A new identifier, so that nothing is taken from a sidecar.
        store = ShallowStore.open(path, Identifier(self.workers), self.search, self.roots, adopt)
        notes += [*store.warnings, *(store.listed_though_dropped() if store.warnings else ())]
        problems += [
            *store.problems(deep=self.deep, sources=with_sources),
            *sidecar_problems(store.hierarchy),
        ]
        for array, found in store.sources(self.deep).items() if with_sources else ():
            if isinstance(found, SourceError) and store.is_dispensable(array, deep=self.deep):
                notes.append(
                    f"{store.root / array} would be left out of a restore: its source lacks this level"
                )
        if self.deep and not problems:
            problems += _pixel_problems(store)
        if self.recorded and not problems:
            differing, unrecorded = check_recorded(store)
            problems += differing
            notes += [
                f"{store.root / node} has no recorded identity, so it was not checked" for node in unrecorded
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
    """Check a store, or each store in a folder: its sidecars, and that its sources are in place.

    `deep` also reads every source, and recomputes every identity. `recorded` checks that each image and
    label, of a full store too, has the pixels that its last step recorded.

    `receipts` is a trusted batch report or
    import envelope, which must vouch for every shallow store; the sources are then checked only with `deep`,
    `source` or `roots`.
    """
    handoff = None if receipts is None else Handoff(Path(receipts), Path(path))
    if handoff and handoff.stores:
        stores = list(dict.fromkeys([*find_stores(Path(path)), *handoff.stores]))
    else:
        stores = stores_at(path)
    search = Search(search_places(source))
    verifier, verdicts = _Verifier(Workers(threads), search, as_roots(roots), deep, recorded, handoff), []
    with progress.task("Verifying", len(stores), "stores") as task:
        for store in stores:
            verdicts.append(verifier.verdict(store))
            task.done += 1
    return Verification(ok=all(verdict.ok for verdict in verdicts), deep=deep, stores=tuple(verdicts))
