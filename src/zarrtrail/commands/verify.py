"""`verify`: whether a shallow store can still be restored, and is what its receipt says."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from zarrtrail.biomero.adoption import open_any
from zarrtrail.biomero.receipts import Handoff
from zarrtrail.biomero.reports import read_report, read_shallow
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.outcome import Verdict, Verification
from zarrtrail.models.shallow import DroppedArray
from zarrtrail.shallow.sources import Locator, SourceError
from zarrtrail.shallow.store import ShallowStore
from zarrtrail.store import consolidated, names, progress
from zarrtrail.store.arguments import Roots, as_paths, as_roots, existing_folder, stores_at
from zarrtrail.store.files import StrPath
from zarrtrail.store.finder import find_stores, is_node, is_shallow
from zarrtrail.store.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.store.ngff import Node, discover
from zarrtrail.store.workers import Workers


def _record_problems(store: Hierarchy, nodes: list[Node]) -> Iterator[str]:
    assert store.sidecar
    root, tree = store.root, store.tree
    for path in sorted(store.sidecar.plan.by_path.keys() - {node.path for node in nodes}):
        yield f"{root / path} was in the store when it was made shallow, and is missing or unlisted now"
    yield from store.obstacles()
    for stray in store.sidecar.strays:
        if not tree.has_file(kept := names.join(names.STRAYS, stray)):
            yield f"{root / kept} is missing"
    for omitted in store.dropped:
        store.layout(omitted)
    # BIOMERO's importer makes stores shallow without a report.
    reported = tree.has_file(names.SHALLOW) or tree.has_file(names.BIOMERO_REPORT)
    if store.sidecar.contract and reported and read_report(root).shallow != read_shallow(root):
        yield f"{root / names.BIOMERO_SHALLOW} differs from {names.BIOMERO_REPORT}"


def _listed_though_omitted(store: Hierarchy) -> Iterator[str]:
    for copy in consolidated.find_copies(store.tree):
        for key in consolidated.entries_in(copy, store.tree.document(copy)):
            listed = names.join(names.split(copy)[0], key.removesuffix("/.zarray"))
            if listed in store.dropped:
                where = store.root / copy
                yield f"{where} lists the omitted array {listed}, which readers would see as empty"


def _without_source(store: Hierarchy, locator: Locator, workers: Workers, *, deep: bool) -> dict[str, str]:
    """Each omitted array that cannot come back, and why."""

    def check(omitted: DroppedArray) -> str | None:
        try:
            locator.find(omitted, locator.holds if deep else locator.looks_intact)
        except SourceError as error:
            return str(error)
        return None

    arrays = list(store.dropped.values())
    with progress.task(f"Checking the sources of {store.root.name}", sum(array.size for array in arrays)):
        found = workers.spread(check, arrays, [array.size if deep else 0 for array in arrays])
    return {array.path: problem for array, problem in zip(arrays, found, strict=True) if problem}


def _dispensable(store: Hierarchy, lacking: Mapping[str, str]) -> set[str]:
    """The lower levels that a source taken on trust may lack. A restore leaves them out."""
    assert store.sidecar
    nodes = (node for node in store.sidecar.plan.nodes if node.arrays and node.arrays[0].path not in lacking)
    return {array.path for node in nodes for array in node.arrays[1:] if not array.source_digest}


def _pixel_problems(store: Hierarchy, nodes: list[Node], shallow: ShallowStore) -> Iterator[str]:
    recorded = store.sidecar.plan.by_path if store.sidecar else {}
    for node in shallow.identify(nodes):
        where = store.root / node.path
        if node.path in recorded and (keys := node.identity.differences(recorded[node.path].identity)):
            yield f"{where} differs from its recorded identity in {', '.join(keys)}"
        claim = store.attributes(node.path).get("iscc")
        if isinstance(claim, dict) and claim.get("iscc") not in (None, node.identity.iscc):
            yield f"{where} carries a stale ISCC: its pixels give {node.identity.iscc}, not {claim['iscc']}"


@dataclass(frozen=True)
class _Verifier:
    workers: Workers
    search: Sequence[Path]
    roots: Roots
    deep: bool
    handoff: Handoff | None

    def verdict(self, path: Path) -> Verdict:
        problems: list[str] = []
        notes: list[str] = []
        try:
            if self.handoff and not (problems := self.handoff.problems(path)):
                notes += self.handoff.notes(path)
            if not problems:
                self._check(path, problems, notes)
        except (ZarrtrailError, OSError) as error:
            problems.append(describe(error))
        return Verdict(
            path=str(path),
            shallow=is_shallow(path),
            ok=not problems,
            problems=tuple(problems),
            notes=tuple(notes),
        )

    def _check(self, path: Path, problems: list[str], notes: list[str]) -> None:
        if not is_node(path):
            notes.append("not a Zarr folder, so not checked")
            return
        with_sources = bool(not self.handoff or self.deep or self.roots or self.search)
        identifier = Identifier(self.workers)  # a new one, so that nothing is taken from a record
        store, told = open_any(path, self.roots, identifier) if with_sources else (open_hierarchy(path), [])
        notes += told
        if not store.sidecar and is_shallow(store.root):
            return  # BIOMERO's own, of which only the sources could tell more than the receipt has
        nodes, locator = discover(store), Locator(store, identifier, self.search, self.roots)
        if store.sidecar:
            problems += _record_problems(store, nodes)
            # BIOMERO's helper leaves such a copy as it was, and a restore mends it.
            (problems if store.tree.has_file(names.SHALLOW) else notes).extend(_listed_though_omitted(store))
        if store.sidecar and with_sources:
            lacking = _without_source(store, locator, self.workers, deep=self.deep)
            spare = _dispensable(store, lacking)
            problems += [problem for array, problem in lacking.items() if array not in spare]
            notes += [
                f"{store.root / array} would be left out of a restore: its source lacks this pyramid level"
                for array in lacking
                if array in spare
            ]
        if self.deep and not problems:
            problems += _pixel_problems(
                store, nodes, ShallowStore(store, identifier, self.search, self.roots)
            )


def verify(
    path: StrPath,
    *,
    deep: bool = False,
    receipts: StrPath | None = None,
    source: StrPath | Iterable[StrPath] = (),
    roots: Mapping[str, StrPath] | None = None,
    threads: int | None = None,
) -> Verification:
    """Check a store, or each store in a folder: its records, and that its sources are in place.

    `deep` also reads every source, and recomputes every identity. `receipts` is a trusted batch report or
    import envelope, which must vouch for every shallow store; the sources are then checked only with `deep`,
    `source` or `roots`.
    """
    handoff = None if receipts is None else Handoff(Path(receipts), Path(path))
    if handoff and handoff.stores:
        stores = list(dict.fromkeys([*find_stores(Path(path)), *handoff.stores]))
    else:
        stores = stores_at(path)
    search = [existing_folder(folder) for folder in as_paths(source)]
    verifier, verdicts = _Verifier(Workers(threads), search, as_roots(roots), deep, handoff), []
    with progress.task("Verifying", len(stores), "stores") as task:
        for store in stores:
            verdicts.append(verifier.verdict(store))
            task.done += 1
    return Verification(ok=all(verdict.ok for verdict in verdicts), deep=deep, stores=tuple(verdicts))
