"""`dedupe`: storing once the pixels that the stores of a folder have in common."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from zarrtrail.forms.duplicates import Election, Member, elect, gather, saving
from zarrtrail.forms.inputs import Inputs
from zarrtrail.forms.normalize import Normalizer
from zarrtrail.forms.options import Examination, Options, Request, SourcePolicy
from zarrtrail.forms.outcomes import failed_outcome, shown, summarize
from zarrtrail.forms.restore import keeping_node_times
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.identities.matching import Comparison, Finding
from zarrtrail.models.errors import InputError, ZarrtrailError
from zarrtrail.models.outcome import Mode, Outcome, Problem
from zarrtrail.models.status import Deduplication, EqualNodes
from zarrtrail.steps.links import linked_stores
from zarrtrail.store import journal, names, progress
from zarrtrail.store.arguments import existing_folder, stores_at
from zarrtrail.store.files import StrPath, real
from zarrtrail.store.finder import enclosing_store, is_node
from zarrtrail.store.hierarchy import open_hierarchy
from zarrtrail.store.ngff import discover
from zarrtrail.store.workers import Workers

_SAVING_MODES: tuple[Mode, ...] = ("shallow", "smallest", "linked")


def _groups(election: Election, folder: Path) -> list[EqualNodes]:
    copies = defaultdict(list)
    for member, equal in election.items():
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


def _normalize(member: Member, election: Election, options: Options, identifier: Identifier) -> Outcome:
    """Identities only choose the sources. The proof is that of any normalization."""
    store, equal, findings = open_hierarchy(member.root), election.get(member, {}), []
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
    normalizer = Normalizer(Inputs(comparison.inputs, uuid4()), options, identifier)
    with keeping_node_times(member.root, (node.path for node in nodes)):
        return normalizer.normalize(member.root, Request(examination=Examination(nodes, comparison))).outcome


def _apply(
    members: list[Member], election: Election, options: Options, identifier: Identifier
) -> list[Outcome]:
    chosen = set(election)
    if options.mode == "linked":  # a source must be read-only before anything links to it
        chosen |= {
            source for equal in election.values() for source, _ in equal.values() if not source.must_stay
        }
    outcomes = []
    with progress.task("Normalizing", len(chosen), "stores") as task:
        for member in filter(chosen.__contains__, members):
            try:
                outcomes.append(_normalize(member, election, options, identifier))
            except (ZarrtrailError, OSError) as error:
                outcomes.append(failed_outcome(member.root, error))
            task.done += 1
    return outcomes


def dedupe(
    folder: StrPath, *, mode: Mode = "linked", apply: bool = False, threads: int | None = None
) -> Deduplication:
    """Find the equal images and labels among a folder's stores, and what each mode would save.

    Only with `apply` is anything changed. A store that is elected as a source stays full.
    """
    top = existing_folder(folder)
    if holder := enclosing_store(top):
        raise InputError(f"{folder} is or lies in the store {holder}; name a folder of stores")
    policy = SourcePolicy(durability=lambda source: "unknown", pool=top / names.DEFAULT_POOL)
    options, identifier = Options(mode, policy=policy, follows_a_step=False), Identifier(Workers(threads))
    problems: list[Problem] = []
    stores = [store for store in stores_at(top) if is_node(store) and not store.is_symlink()]
    for store in filter(journal.has_leftovers, stores if apply else ()):
        with suppress(ZarrtrailError, OSError), journal.changing(store):  # `gather` names one that stays so
            pass  # taking the claim undoes an interrupted change
    members = gather(
        stores, {store for store, link in linked_stores(top) if real(link) != store}, identifier, problems
    )
    elections = {other: elect(members, other) for other in {*_SAVING_MODES, mode}}
    groups = {other: _groups(election, top) for other, election in elections.items()}
    return Deduplication(
        mode=mode,
        stores=len(stores),
        groups=tuple(groups[mode]),
        could_save={other: sum(group.size for group in groups[other]) for other in _SAVING_MODES},
        problems=tuple(found.model_copy(update={"path": shown(found.path, top)}) for found in problems),
        summary=summarize(_apply(members, elections[mode], options, identifier), top) if apply else None,
    )
