"""Where an input's pixels came from, and where they are now."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files.paths import real
from zarrtrail.forms.sources import relocator
from zarrtrail.identities.matching import Candidate
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.shallow import DroppedArray, Plan
from zarrtrail.models.snapshot import Place, Roots
from zarrtrail.ngff.hierarchy import Hierarchy, open_hierarchy
from zarrtrail.ngff.multiscales import read_node


class Trace(NamedTuple):
    """What is known about one image or label of an input."""

    origin: Place  # the node that first held its pixels
    on_disk: tuple[Place, ...] = ()  # the levels that the input holds
    planned: tuple[DroppedArray, ...] = ()  # the levels that it has dropped, or is to drop
    problem: str | None = None


class _Opened(NamedTuple):
    store: Hierarchy
    plan: Plan | None
    current: Callable[[Place], Place]


class Origins:
    """Follows inputs to their sources. `held` has the plans of inputs that are in use, and so still full."""

    def __init__(self, held: Mapping[Path, Plan] | None = None, roots: Roots | None = None) -> None:
        self._held = held or {}
        self._roots = roots or {}
        self._open = cache(self._open_input)
        self._trace = cache(self._trace_node)

    def _open_input(self, store: str, root: str | None) -> _Opened | str:
        if root is not None and root not in self._roots:
            return f"the storage root {root!r} is not here; give --root {root}=PATH, or --trust-snapshot"
        try:
            opened = open_hierarchy(real(self._roots[root] / store) if root else store)
        except (ZarrtrailError, OSError) as error:
            return describe(error)
        plan = opened.sidecar.plan if opened.sidecar else self._held.get(opened.root)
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
        on_disk = tuple(
            Place(store=str(store.root), path=path) for path in levels if path not in store.dropped
        )
        node = plan.by_path.get(given.path) if plan else None
        if not (node and node.arrays and node.origin and node.identity.instance_code == code):
            return Trace(given, on_disk)
        planned = tuple(array.model_copy(update={"source": current(array.source)}) for array in node.arrays)
        return Trace(current(node.origin), on_disk, planned)
