"""Which of a job's inputs one store comes from.

A store that was there before comes from other results only if the job wrote pixels or tables into it, and
never from another store that the job wrote such things into.
"""

from collections.abc import Sequence
from typing import NamedTuple

from zarrtrail.files.documents import Json
from zarrtrail.models.snapshot import StoreSnapshot
from zarrtrail.provenance import history
from zarrtrail.provenance.folding import FullLists, at_most
from zarrtrail.provenance.observed import Observed, Target
from zarrtrail.provenance.step_input import StepInput, references_to
from zarrtrail.provenance.upstream import Upstream

_LISTED_AS_ALSO_GIVEN = 4


class Derivation(NamedTuple):
    """What one store was made from."""

    step: Json  # as this store has it
    stores: list[StepInput]
    steps_of_files: list[Json]  # those behind the plain results that it comes from


def _comes_from(item: StepInput, target: Target, *, was_there: bool, has_new_data: bool) -> bool:
    if item.root in target.places:
        return True
    is_edited_alongside = was_there and item.root in target.also_edited
    return has_new_data and not is_edited_alongside


def derivation(
    step: Json, upstream: Upstream, target: Target, scopes: Sequence[Observed], lists: FullLists
) -> Derivation:
    """Sort a job's inputs into those that a store comes from, and those that the job was also given."""
    was_there = all(scope.was_there for scope in scopes)
    has_new_data = not was_there or any(scope.may_have_new_data for scope in scopes)
    stores = [
        item
        for item in upstream.stores
        if _comes_from(item, target, was_there=was_there, has_new_data=has_new_data)
    ]
    also_given = references_to([item for item in upstream.stores if item not in stores], 1, lists)

    step = dict(step)
    if not has_new_data:
        files = step.get("inputs", [])
        also_given += filter(upstream.is_result, files)
        step["inputs"] = [file for file in files if not upstream.is_result(file)]
    elif upstream.page_of_files:
        step[history.EARLIER] = upstream.page_of_files
    if also_given:
        step[history.ALSO_GIVEN] = at_most(also_given, _LISTED_AS_ALSO_GIVEN, "inputs", lists)

    if was_there and not any(item.root in target.places for item in stores):
        itself = StoreSnapshot(path=str(target.root), name=target.root.name)
        stores.insert(0, StepInput(itself))
    steps_of_files = upstream.steps_of_files if has_new_data else None
    return Derivation(step, stores, steps_of_files or [])
