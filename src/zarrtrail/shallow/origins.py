"""Where an input's pixels really are, now."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from zarrtrail.identities.matching import Candidate
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.shallow import Plan
from zarrtrail.models.snapshot import Place
from zarrtrail.shallow.sources import relocator
from zarrtrail.store.arguments import Roots
from zarrtrail.store.files import real
from zarrtrail.store.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.store.ngff import read_node


class Home(NamedTuple):
    origin: Place  # the node that first held the pixels
    arrays: tuple[Place, ...] = ()
    problem: str | None = None


class _Opened(NamedTuple):
    store: Hierarchy
    plan: Plan | None
    current: Callable[[Place], Place]


class Homes:
    """`pending` holds the plans of inputs that are full now but will be made shallow."""

    def __init__(self, pending: Mapping[Path, Plan] | None = None, roots: Roots | None = None) -> None:
        self._pending, self._roots = pending or {}, roots or {}
        self._open = cache(self._open_input)

    def _open_input(self, store: str, root: str | None) -> _Opened | str:
        if root is not None and root not in self._roots:
            return (
                f"BIOMERO's storage root {root!r} is not here; give --root {root}=PATH, or --trust-snapshot"
            )
        path = real(self._roots[root] / store) if root else Path(store)
        try:
            opened = open_hierarchy(path)
        except (ZarrtrailError, OSError) as error:
            return describe(error)
        plan = opened.sidecar.plan if opened.sidecar else self._pending.get(opened.root)
        return _Opened(opened, plan, relocator(plan, opened.root) if plan else lambda place: place)

    def can_reach(self, place: Place) -> bool:
        return place.root is None or place.root in self._roots

    def origin(self, candidate: Candidate) -> Place:
        return candidate.node.origin or self.of(candidate).origin

    def of(self, candidate: Candidate) -> Home:
        given = candidate.node.origin or Place(store=candidate.store.path, path=candidate.node.path)
        opened = self._open(given.store, given.root)
        if isinstance(opened, str):
            return Home(given, problem=opened)
        store, plan, current = opened
        try:
            levels = read_node(store, given.path, candidate.node.image).arrays
        except (ZarrtrailError, OSError) as error:
            return Home(given, problem=describe(error))
        own = tuple(Place(store=str(store.root), path=path) for path in levels if path not in store.dropped)
        planned = plan.by_path.get(given.path) if plan else None
        if not (planned and planned.arrays and planned.origin):
            return Home(given, own)
        if planned.identity.instance_code != candidate.node.identity.instance_code:
            return Home(given, own)
        # A level that the plan drops has its source; any other is the input's own.
        return Home(current(planned.origin), (*(current(array.source) for array in planned.arrays), *own))
