"""Normalizing a store: discover, identify, decide, prove, apply."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from zarrtrail.files import journal
from zarrtrail.files.paths import real
from zarrtrail.forms.apply import apply
from zarrtrail.forms.changes import preview
from zarrtrail.forms.context import Context, Stopwatch
from zarrtrail.forms.inputs import Inputs
from zarrtrail.forms.options import Examination, Normalized, Options, Request
from zarrtrail.forms.origins import Origins
from zarrtrail.forms.outcomes import full_outcome
from zarrtrail.forms.partner import Partner
from zarrtrail.forms.plan import Planner
from zarrtrail.forms.private import make_private
from zarrtrail.forms.proof import Doubt
from zarrtrail.forms.restore import restore_arrays
from zarrtrail.forms.screening import OUT_OF_DATE, outcome_if_still_shallow, screen
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.identities.matching import Comparison, compare
from zarrtrail.models.errors import DataError, ZarrtrailError, describe
from zarrtrail.models.shallow import Plan
from zarrtrail.ngff.discovery import discover, only_decodable
from zarrtrail.ngff.finder import is_linked, is_shallow
from zarrtrail.ngff.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.ngff.parts import is_annotation
from zarrtrail.ngff.tree import Tree


class Normalizer:
    """Normalizes stores against one set of inputs.

    `held` has the plans of inputs that are in use, and so still full.
    """

    def __init__(
        self,
        inputs: Inputs,
        options: Options,
        identifier: Identifier,
        held: Mapping[Path, Plan] | None = None,
        partner: Partner | None = None,
    ) -> None:
        self.inputs = inputs
        self.identifier = identifier
        self._dry_run = options.dry_run
        self._context = Context(inputs, options, identifier, Origins(held, inputs.roots), partner)
        identifier.learn(node for store in inputs.stores for node in store.nodes)

    def examine(self, store: Hierarchy, name: str) -> Examination:
        """Discover a store's images and labels, identify them, and decide which equal an input."""
        candidates = self.inputs.candidates_for(store.root)
        nodes = only_decodable(store, discover(store))
        identified = ShallowStore(store, self.identifier).identify(nodes)
        comparison = compare(identified, name, candidates, self._context.origins.origin)
        # A label that cannot be decoded simply stays. Such an image may have been changed.
        doubt = next((why for path, why in store.undecodable.items() if not is_annotation(path)), None)
        if doubt:
            comparison = Comparison(comparison.findings, doubt, attention=True)
        return Examination(nodes, comparison, store.tree)

    def _normalize_full(self, root: Path, request: Request) -> Normalized:
        context = self._context
        watch = Stopwatch()
        store = Hierarchy(_tree_for(root, request), None)
        apply_or_preview = preview if self._dry_run else apply
        examination = Examination([], Comparison([], None))
        try:
            examination = request.examination or self.examine(store, (request.location or root).name)
            watch.lap("identity")
            plan = Planner(context, store, examination, request).plan()
            watch.lap("proof")
            return apply_or_preview(plan, context, watch)
        except (Doubt, DataError) as doubt:
            planner = Planner(context, Hierarchy(Tree(root), None), examination, request)
            return apply_or_preview(planner.keep_full(str(doubt), attention=True), context, watch)

    def normalize(self, path: Path, request: Request) -> Normalized:
        """Give a store the form that is asked for.

        A full store for which that fails stays full, and its outcome says why. Only a shallow one raises.
        """
        root = real(path)
        try:
            untouched = screen(path, self.inputs)
            if untouched:
                return Normalized(untouched)
            with nullcontext() if self._dry_run else journal.changing(root):
                journal.refuse_if_interrupted(root)
                if is_shallow(root):
                    store = ShallowStore(open_hierarchy(root), self.identifier, roots=self.inputs.roots)
                    outcome = outcome_if_still_shallow(store, self._context, request)
                    if outcome:
                        return Normalized(outcome)
                    if self._dry_run:
                        return Normalized(full_outcome(root, OUT_OF_DATE, attention=True).as_shallow())
                    restore_arrays(store)
                    request = replace(request, examination=None)
                if request.mode == "full" and is_linked(root) and not self._dry_run:
                    make_private(root, self.identifier.workers)
                return self._normalize_full(root, request)
        except (ZarrtrailError, OSError) as error:
            if is_shallow(root):
                raise
            return Normalized(full_outcome(root, describe(error), attention=True, failed=True))


def _tree_for(root: Path, request: Request) -> Tree:
    """A store's files. If none is going to be dropped or linked, the examined arrays are not listed again."""
    tree, examined = Tree(root), request.examination
    if examined and examined.tree and (request.mode == "full" or request.goal == "in use"):
        tree.take_over(examined.tree, {array for node in examined.nodes for array in node.arrays})
    return tree
