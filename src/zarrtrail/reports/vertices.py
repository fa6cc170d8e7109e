"""What the lineage drawing shows of each dataset: its kind, its steps, and where its pixels are."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from zarrtrail.provenance.images_read import place_when_made, places_now
from zarrtrail.provenance.lineage import Dataset, Lineage
from zarrtrail.reports.effects import OTHER_PIXELS
from zarrtrail.reports.facts import StoreFacts
from zarrtrail.steps.job_notes import FailedJob

_MOST_MOVES = 4


@dataclass(eq=False)
class Vertex:
    """A store of the report, or something outside it: an input, an intermediate or a file."""

    location: str
    kind: str  # a store's form, or else input, absent, file or failed
    depth: int = 0
    store: int | None = None
    steps: dict[str, bool] = field(default_factory=dict)  # each title, and whether that step changed pixels
    parents: list["Vertex"] = field(default_factory=list)
    sources: list["Vertex"] = field(default_factory=list)  # of its images
    label_sources: list["Vertex"] = field(default_factory=list)
    only_pinned: bool = False  # results take its pixels from a pin, as it is none of them


def _moves(stores: Sequence[StoreFacts]) -> list[tuple[Path, str]]:
    """Where some stores that have moved are now, and where they were made."""
    places = ((facts.root, place_when_made(facts.makers)) for facts in stores)
    by_folder = {root.parent: (root, made_at) for root, made_at in places if made_at and made_at != str(root)}
    return list(by_folder.values())[:_MOST_MOVES]


def _place_now(location: str, moves: Sequence[tuple[Path, str]]) -> str | None:
    """Where something that a history names is now, if that is anywhere."""
    if not os.path.isabs(location):
        return location
    moved = (str(place) for root, made_at in moves for place in places_now(location, root, made_at))
    # Unlike Path.exists, this also answers for a name that is too long or may not be looked at.
    return next(filter(os.path.exists, [*moved, location]), None)


def _vertex(dataset: Dataset, moves: Sequence[tuple[Path, str]]) -> Vertex:
    place = _place_now(dataset.location, moves)
    written = (output for step in dataset.steps[:1] for output in step.references("outputs"))
    is_file = any(output.location == dataset.location and not output.has_pixels for output in written)
    kind = "file" if is_file else "input" if place else "absent"
    vertex = Vertex(place or dataset.location, kind, dataset.depth)
    for step in dataset.steps:
        changed = step.effects is not None and not step.effects.images.keys().isdisjoint(OTHER_PIXELS)
        vertex.steps[step.title] = vertex.steps.get(step.title) or (changed and kind != "file")
    return vertex


def _failed(job: FailedJob, at: Mapping[str, Vertex]) -> Vertex:
    """The result that a failed job would have made, after those of its inputs that are drawn."""
    around = (str(place) for path in map(Path, job.inputs) for place in (path, *path.parents))
    parents = list(dict.fromkeys(at[place] for place in around if place in at))
    depth = max((parent.depth + 1 for parent in parents), default=0)
    location = job.outputs[0] if job.outputs else job.rule
    return Vertex(location, "failed", depth, steps={job.rule: False}, parents=parents)


def _namesake(vertex: Vertex, location: str) -> Vertex | None:
    """The first input of a store, if the store comes from one alone and that has this location's name."""
    while len(vertex.parents) == 1 and vertex.parents[0].depth < vertex.depth:
        vertex = vertex.parents[0]
    is_alike = os.path.basename(vertex.location) == os.path.basename(location)
    return vertex if is_alike and vertex.store is None else None


def trace(lineage: Lineage, stores: Sequence[StoreFacts], failures: Sequence[FailedJob]) -> list[Vertex]:
    """A vertex for each dataset in the lineage, and for each source or input that no history names."""
    moves = _moves(stores)
    at = {location: _vertex(dataset, moves) for location, dataset in lineage.datasets.items()}
    moved_to = {vertex.location: vertex for vertex in at.values()}
    for location, dataset in lineage.datasets.items():
        at[location].parents = [at[parent.location] for parent in dataset.parents]

    def find(location: str) -> Vertex:
        dataset = lineage.find(location) or Dataset(location)
        known = at.get(dataset.location) or moved_to.get(location)
        return known or at.setdefault(dataset.location, _vertex(dataset, moves))

    for number, facts in enumerate(stores):
        vertex = at[str(facts.root)]
        vertex.location = facts.outcome.path
        vertex.kind = facts.form
        vertex.store = number
        if len(vertex.steps) == 1 and facts.effects[0] in OTHER_PIXELS:
            vertex.steps = dict.fromkeys(vertex.steps, True)
        if not vertex.parents:  # it was normalized, but its step was not recorded
            # BIOMERO's inputs are numbered, as in ROOT:PATH#0.
            inputs = (p if os.path.isabs(p) else p.rpartition("#")[0] or p for p in facts.outcome.inputs)
            vertex.parents = [found for found in map(find, inputs) if found is not vertex]
            vertex.depth = max((parent.depth + 1 for parent in vertex.parents), default=0)
        for need in facts.needs:
            origin = need.origin or need.source
            # Histories name a remote input, and pins the engine's local copy of it.
            remote = _namesake(vertex, origin) if need.pinned and not lineage.find(origin) else None
            source = remote or find(origin)
            source.only_pinned |= need.pinned and not need.missing and source.store is None
            (vertex.sources if need.role == "image" else vertex.label_sources).append(source)
    return [*at.values(), *(_failed(job, moved_to) for job in failures)]
