"""The metadata that a shallow store has once it is full again. `restore` writes it, and `verify` tries it."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from zarrtrail.files import names
from zarrtrail.files.documents import Json, parse, serialize
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import DataError, RefusedError
from zarrtrail.ngff.attributes import ngff_in, reveal_image, with_attributes, without_levels
from zarrtrail.ngff.discovery import discover
from zarrtrail.ngff.edit import Edits
from zarrtrail.ngff.hierarchy import Hierarchy
from zarrtrail.ngff.tree import Tree
from zarrtrail.provenance import history
from zarrtrail.provenance.declaration import with_steps
from zarrtrail.provenance.statements import Statements
from zarrtrail.provenance.tallies import Level, Tally, level_of, rewriting_step, tally_of


def changed_tallies(
    store: Hierarchy,
    rebuilt: Callable[[str], Level | None],
    identifier: Identifier,
    is_wanted: Callable[[str], bool] = lambda node: True,
) -> dict[str, Tally]:
    """The new tallies of the nodes whose chunks come back with other bytes than their history has.

    `rebuilt` gives such a level as it comes back, or None if it is left out.
    """
    rewritten = {path for path, array in store.dropped.items() if array.values}
    if not rewritten:
        return {}
    concerned = [node for node in discover(store) if not rewritten.isdisjoint(node.arrays)]
    concerned = [node for node in concerned if is_wanted(node.path)]
    try:
        statements = Statements(store, [node.path for node in concerned])
    except DataError:  # what is no history has no tallies
        return {}
    tallies = {}
    for node in concerned:
        # A node that differed from its tally before the restore must go on differing.
        if statements.tally(node.path) != tally_of(store, node, identifier):
            continue
        levels = [
            rebuilt(path) if path in rewritten else level_of(store, path, identifier) for path in node.arrays
        ]
        tally = Tally.of([level for level in levels if level])
        if tally != statements.tally(node.path):
            tallies[node.path] = tally
    return tallies


def with_rewriting_step(attributes: Json, tallies: Mapping[str, Tally], root: Path) -> Json:
    """A root's attributes, with the step that notes new tallies if there are any."""
    if not tallies:
        return attributes
    return with_steps(attributes, [*history.steps_in(attributes, root), rewriting_step(tallies)], root)


def restored_documents(
    store: Hierarchy, tree: Tree, lacking: Collection[str] = (), tallies: Mapping[str, Tally] | None = None
) -> dict[str, bytes]:
    """The documents to write into `tree`, the store's or a copy's, besides those that the sidecar holds.

    `lacking` are the pyramid levels that do not come back, and `tallies` are those that change.
    """
    assert store.sidecar
    edits = Edits(tree)
    rewritten = {}
    plan = store.sidecar.plan
    for group, taken in store.hidden.items():
        if group in plan.by_path and "multiscales" not in ngff_in(store.attributes(group)):
            raise RefusedError(f"{store.root / names.SHALLOW} lacks the multiscales of the image {group}")
        edits.set_attributes(group, reveal_image(edits.attributes(group), taken))
    returning: dict[str, Json] = {}
    for path, data in store.absent.items():
        if names.split(path)[0] not in lacking and path not in store.sidecar.unreadable:
            returning[path] = parse(data, f"{path} in {store.root / names.SHALLOW}")
    for node in plan.nodes if lacking else ():
        gone = {os.path.relpath(array.path, node.path) for array in node.arrays if array.path in lacking}
        if gone:
            if node.path in store.hidden:
                edits.set_attributes(node.path, without_levels(edits.attributes(node.path), gone))
            else:
                path = store.attributes_path(node.path)
                kept = without_levels(store.attributes(node.path), gone)
                returning[path] = with_attributes(path, returning[path], kept)
                rewritten[path] = serialize(returning[path])
    edits.set_attributes(".", with_rewriting_step(edits.attributes("."), tallies or {}, store.root))
    edits.consolidate(returning=returning, deviations=store.sidecar.consolidated)
    return rewritten | edits.files()
