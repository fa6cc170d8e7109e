"""`verify`: whether a shallow store can still be restored."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from zarrtrail.domain.biomero.adoption import open_any
from zarrtrail.domain.biomero.reports import read_report, read_shallow
from zarrtrail.domain.identity.identifier import Identifier
from zarrtrail.domain.sources import Locator, Roots, SourceError
from zarrtrail.operations.arguments import as_paths, as_roots, existing_folder, stores_at
from zarrtrail.records.errors import ZarrtrailError, describe
from zarrtrail.records.outcome import Verdict, Verification
from zarrtrail.records.shallow import OmittedArray
from zarrtrail.store import consolidated, names, progress
from zarrtrail.store.files import StrPath, real
from zarrtrail.store.finder import is_node, is_shallow
from zarrtrail.store.hierarchy import Hierarchy
from zarrtrail.store.ngff import Node, discover
from zarrtrail.store.workers import Workers


def _record_problems(store: Hierarchy, nodes: list[Node]) -> Iterator[str]:
    assert store.record
    root, tree = store.root, store.tree
    for path in store.record.plan.by_path.keys() - {node.path for node in nodes}:
        yield f"{root / path} was in the store when it was made shallow, and is missing or unlisted now"
    for stray in store.record.strays:
        if not tree.has_file(kept := names.join(names.STRAYS, stray)):
            yield f"{root / kept} is missing"
    for omitted in store.omitted:
        store.layout(omitted)
    if (
        store.record.contract
        and tree.has_file(names.SHALLOW)
        and read_report(root).shallow != read_shallow(root)
    ):
        yield f"{root / names.BIOMERO_SHALLOW} differs from {names.BIOMERO_REPORT}"
    for copy in consolidated.find_copies(tree):
        for key in consolidated.entries_in(copy, tree.document(copy)):
            listed = names.join(names.split(copy)[0], key.removesuffix("/.zarray"))
            if listed in store.omitted:
                yield f"{root / copy} lists the omitted array {listed}, which readers would see as empty"


def _source_problems(store: Hierarchy, locator: Locator, workers: Workers, *, deep: bool) -> list[str]:
    def check(omitted: OmittedArray) -> str | None:
        try:
            locator.find(omitted, locator.holds if deep else locator.looks_intact)
        except SourceError as error:
            return str(error)
        return None

    arrays = list(store.omitted.values())
    with progress.task(f"Checking the sources of {store.root.name}", sum(array.size for array in arrays)):
        found = workers.spread(check, arrays, [array.size if deep else 0 for array in arrays])
    return [problem for problem in found if problem]


def _pixel_problems(
    store: Hierarchy, nodes: list[Node], locator: Locator, identifier: Identifier
) -> Iterator[str]:
    recorded = store.record.plan.by_path if store.record else {}
    for node in identifier.identify(store, nodes, locator):
        where = store.root / node.path
        if node.path in recorded and (keys := node.identity.differences(recorded[node.path].identity)):
            yield f"{where} differs from its recorded identity in {', '.join(keys)}"
        claim = store.attributes(node.path).get("iscc")
        if isinstance(claim, dict) and claim.get("iscc") not in (None, node.identity.iscc):
            yield f"{where} carries a stale ISCC: its pixels give {node.identity.iscc}, not {claim['iscc']}"


def verify_store(
    path: Path, workers: Workers, search: Sequence[Path], roots: Roots, *, deep: bool
) -> Verdict:
    root, identifier = real(path), Identifier(workers)  # a new one, so that nothing is taken from a record
    problems: list[str] = []
    notes: list[str] = []
    try:
        if not is_node(root):
            return Verdict(
                path=str(path), shallow=False, ok=True, notes=("not a Zarr folder, so not checked",)
            )
        store, notes = open_any(path, roots, identifier)
        nodes, locator = discover(store), Locator(store, identifier, search, roots)
        if store.record:
            problems += _record_problems(store, nodes)
            problems += _source_problems(store, locator, workers, deep=deep)
        if deep and not problems:
            problems += _pixel_problems(store, nodes, locator, identifier)
    except (ZarrtrailError, OSError) as error:
        problems.append(describe(error))
    return Verdict(
        path=str(path),
        shallow=is_shallow(root),
        ok=not problems,
        problems=tuple(problems),
        notes=tuple(notes),
    )


def verify(
    path: StrPath,
    *,
    deep: bool = False,
    source: StrPath | Iterable[StrPath] = (),
    roots: Mapping[str, StrPath] | None = None,
    threads: int | None = None,
) -> Verification:
    """Check a store, or each store in a folder: its records, and that its sources are in place.

    `deep` also reads every source, and recomputes every identity.
    """
    stores, workers, known_roots = stores_at(path), Workers(threads), as_roots(roots)
    search, verdicts = [existing_folder(folder) for folder in as_paths(source)], []
    with progress.task("Verifying", len(stores), "stores") as task:
        for store in stores:
            verdicts.append(verify_store(store, workers, search, known_roots, deep=deep))
            task.done += 1
    return Verification(ok=all(verdict.ok for verdict in verdicts), deep=deep, stores=tuple(verdicts))
