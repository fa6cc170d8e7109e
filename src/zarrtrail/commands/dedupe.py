"""`dedupe`: storing once the pixels that the stores of a folder have in common."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

from zarrtrail.arguments import existing_folder
from zarrtrail.files import journal, progress
from zarrtrail.files.paths import StrPath, real
from zarrtrail.files.workers import Workers
from zarrtrail.forms.duplicates import Duplicates, Member, find_duplicates, gather, saving, sources_among
from zarrtrail.forms.inputs import Inputs
from zarrtrail.forms.normalize import Normalizer
from zarrtrail.forms.options import Examination, Options, Request
from zarrtrail.forms.outcomes import failed_outcome, shown
from zarrtrail.forms.ownership import Ownership
from zarrtrail.forms.restore import keeping_node_times
from zarrtrail.forms.sharing import share_store
from zarrtrail.forms.store import ShallowStore
from zarrtrail.forms.summary import summarize
from zarrtrail.identities.identifier import Identifier
from zarrtrail.identities.matching import Comparison, Finding
from zarrtrail.models.errors import InputError, ZarrtrailError
from zarrtrail.models.outcome import SAVING_MODES, Mode, Outcome, Problem
from zarrtrail.models.shallow import Sharing
from zarrtrail.models.status import Deduplication, EqualNodes
from zarrtrail.ngff.array import list_array
from zarrtrail.ngff.discovery import discover
from zarrtrail.ngff.finder import enclosing_store, find_stores, is_node
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.pool.keeping import Keeping, keeping_for
from zarrtrail.steps.symlinks import linked_stores


def _groups(duplicates: Duplicates, folder: Path) -> list[EqualNodes]:
    copies = defaultdict(list)
    for member, equal in duplicates.items():
        for path, source in equal.items():
            copies[source].append((shown(str(member.root / path), folder), saving(member, path, *source)))
    return [
        EqualNodes(
            role=source.identified[path].identity.role,
            source=shown(str(source.root / path), folder),
            copies=tuple(name for name, _ in found),
            size=sum(size for _, size in found),
        )
        for (source, path), found in copies.items()
    ]


def _normalize(member: Member, duplicates: Duplicates, request: Request, identifier: Identifier) -> Outcome:
    """Normalize a store against its sources. Identities only choose those, and the proof is as usual."""
    store = open_hierarchy(member.root)
    equal = duplicates.get(member, {})
    findings = []
    nodes = discover(store)
    identifier.remember(member.identified.values())
    for node in ShallowStore(store, identifier).identify(nodes):
        match = equal[node.path][0].candidate(equal[node.path][1]) if node.path in equal else None
        if match and match.node.identity.matches(node.identity):
            findings.append(
                Finding(node, "unchanged" if node.identity.role == "image" else "inherited", match)
            )
        else:
            findings.append(Finding(node, "new"))
    has_own = any(found.status == "new" and found.node.identity.role == "image" for found in findings)
    comparison = Comparison(findings, "it has images that no other store holds" if has_own else None)
    normalizer = Normalizer(Inputs(comparison.inputs, uuid4()), Options(follows_a_step=False), identifier)
    with keeping_node_times(member.root, (node.path for node in nodes)):
        request = replace(request, examination=Examination(nodes, comparison))
        return normalizer.normalize(member.root, request).outcome


def _wanted_nodes(duplicates: Duplicates) -> dict[Member, set[str]]:
    """The images and labels that each source is to give to the pool."""
    wanted = defaultdict(set)
    for equal in duplicates.values():
        for source, path in equal.values():
            if not source.is_stable:
                wanted[source].add(path)
    return wanted


def _digests(member: Member, nodes: set[str], identifier: Identifier) -> set[str]:
    tree = open_hierarchy(member.root).tree
    arrays = (path for node in member.nodes if node.path in nodes for path in node.arrays)
    return {identifier.digest(list_array(tree, path)) for path in arrays}


def _apply(
    members: list[Member], duplicates: Duplicates, request: Request, identifier: Identifier
) -> list[Outcome]:
    """Normalize the stores with duplicates. A source comes first, so the pool has what its copies need."""
    wanted = _wanted_nodes(duplicates)
    chosen = [member for member in members if member in duplicates or member in wanted]
    outcomes = []
    with progress.task("Normalizing", len(chosen), "stores") as task:
        for member in chosen:
            try:
                giving = replace(request, wanted=_digests(member, wanted[member], identifier))
                if member in duplicates:
                    outcomes.append(_normalize(member, duplicates, giving, identifier))
                else:
                    share_store(member.root, giving, Sharing(), identifier)
            except (ZarrtrailError, OSError) as error:
                outcomes.append(failed_outcome(member.root, error))
            task.done += 1
    return outcomes


def _stores_in(folder: Path) -> list[Path]:
    """The stores in a folder, but not in hidden ones, which may be snapshots or a trash can."""
    return [store for store in find_stores(folder, hidden=False) if is_node(store) and not store.is_symlink()]


def _changeable(stores: list[Path], top: Path, keeping: Keeping) -> list[Path]:
    """The stores that may get another form. Not those that a symbolic link or a shallow store leads into."""
    ownership = Ownership(made={top}, is_stable=keeping.is_stable)
    needed = {store for store, link in linked_stores(top, hidden=False) if real(link) != store}
    needed |= sources_among(stores)
    return [store for store in stores if ownership.may_change_form(store) and store not in needed]


def dedupe(
    folder: StrPath,
    *,
    mode: Mode = "linked",
    apply: bool = False,
    stable: StrPath | Iterable[StrPath] = (),
    threads: int | None = None,
) -> Deduplication:
    """Find the equal images and labels among a folder's stores, and what each mode would save.

    Only with `apply` is anything changed. One of each set of equal stores stays full. Stores in a `stable`
    place are never changed, and others may come to refer to them.
    """
    top = existing_folder(folder)
    holder = enclosing_store(top)
    if holder:
        raise InputError(f"{folder} is or lies in the store {holder}; name a folder of stores")
    request = Request(mode, keeping_for(top, None, stable))
    stores = _stores_in(top)
    if not stores:
        raise InputError(f"{folder} is not a Zarr store, and holds none")
    changeable = _changeable(stores, top, request.keeping)
    if apply:
        for store in changeable:
            with suppress(ZarrtrailError, OSError):  # `gather` names one that stays so
                journal.undo_interrupted(store)

    identifier = Identifier(Workers(threads))
    problems = list[Problem]()
    sources = {store for place in request.keeping.stable for store in _stores_in(place)}
    members = gather([*sorted(sources), *changeable], sources, identifier, problems)
    by_mode = {other: find_duplicates(members, other) for other in {*SAVING_MODES, mode}}
    groups = {other: _groups(duplicates, top) for other, duplicates in by_mode.items()}
    return Deduplication(
        mode=mode,
        stores=len(sources.union(stores)),
        groups=tuple(groups[mode]),
        could_save={other: sum(group.size for group in groups[other]) for other in SAVING_MODES},
        problems=tuple(found.model_copy(update={"path": shown(found.path, top)}) for found in problems),
        summary=summarize(_apply(members, by_mode[mode], request, identifier), top) if apply else None,
    )
