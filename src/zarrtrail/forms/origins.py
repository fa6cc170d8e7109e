"""Where an input's pixels came from, and where they are now."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from zarrtrail.forms.sources import relocator
from zarrtrail.identities.matching import Candidate
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.shallow import Plan
from zarrtrail.models.snapshot import Place
from zarrtrail.store.arguments import Roots
from zarrtrail.store.files import real
from zarrtrail.store.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.store.ngff import read_node


class Trace(NamedTuple):
    """The node that first held an input's pixels, and the source of each of its levels."""

    origin: Place
    sources: tuple[Place, ...] = ()
    problem: str | None = None


class _Opened(NamedTuple):
    store: Hierarchy
    plan: Plan | None
    current: Callable[[Place], Place]


class Origins:
    """Follows inputs that are shallow to their sources.

    `pending` holds the plans of inputs that are full now but will be made shallow.
    """

    def __init__(self, pending: Mapping[Path, Plan] | None = None, roots: Roots | None = None) -> None:
        self._pending, self._roots = pending or {}, roots or {}
        self._open, self._trace = cache(self._open_input), cache(self._trace_node)

    def _open_input(self, store: str, root: str | None) -> _Opened | str:
        if root is not None and root not in self._roots:
            return f"the storage root {root!r} is not here; give --root {root}=PATH, or --trust-snapshot"
        try:
            opened = open_hierarchy(real(self._roots[root] / store) if root else store)
        except (ZarrtrailError, OSError) as error:
            return describe(error)
        plan = opened.sidecar.plan if opened.sidecar else self._pending.get(opened.root)
        return _Opened(opened, plan, relocator(plan, opened.root) if plan else lambda place: place)

    def can_reach(self, place: Place) -> bool:
        return place.root is None or place.root in self._roots

    def origin(self, candidate: Candidate) -> Place:
        return candidate.node.origin or self.trace(candidate).origin

    def trace(self, candidate: Candidate) -> Trace:
        store, node = candidate
        given = node.origin or Place(store=store.path, path=node.path)
        return self._trace(given, node.image, node.identity.instance_code)

    def _trace_node(self, given: Place, image: str | None, code: str) -> Trace:
        opened = self._open(given.store, given.root)
        if isinstance(opened, str):
            return Trace(given, problem=opened)
        store, plan, current = opened
        try:
            levels = read_node(store, given.path, image).arrays
        except (ZarrtrailError, OSError) as error:
            return Trace(given, problem=describe(error))
        own = tuple(Place(store=str(store.root), path=path) for path in levels if path not in store.dropped)
        planned = plan.by_path.get(given.path) if plan else None
        if not (planned and planned.arrays and planned.origin and planned.identity.instance_code == code):
            return Trace(given, own)
        # A level that the plan drops has its source; any other is the input's own.
        return Trace(current(planned.origin), (*(current(array.source) for array in planned.arrays), *own))
