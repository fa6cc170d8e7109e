"""Which steps of a store's history lie behind a part of it, and which a rerun has replaced."""

from collections.abc import Callable, Collection, Iterable, Sequence

from zarrtrail.files.documents import Json
from zarrtrail.files.names import folders_above
from zarrtrail.ngff.parts import annotated, is_annotation
from zarrtrail.provenance import history
from zarrtrail.provenance.steps import RecordedStep


def _locations_read(step: RecordedStep) -> set[str]:
    return {found.location for found in step.references("inputs")}


def _without(steps: Sequence[Json], dropped: Collection[int]) -> list[Json]:
    """The steps without those at these places, and without the inherited ones that only led to them."""
    if not dropped or all(map(history.is_own, steps)):
        return [step for place, step in enumerate(steps) if place not in dropped]
    kept = []
    needed: set[str] = set()
    unneeded: set[str] = set()
    for place in reversed(range(len(steps))):
        step = RecordedStep(steps[place])
        written = set(step.outputs)
        led_nowhere = written and not written.isdisjoint(unneeded) and written.isdisjoint(needed)
        if place in dropped or (led_nowhere and not history.is_own(step.raw)):
            unneeded |= _locations_read(step)
            continue
        if not (step.scopes or step.is_check):
            needed -= written  # what lay there before is needed only if this step read it
        needed |= _locations_read(step)
        kept.append(step.raw)
    return kept[::-1]


def standing(steps: Sequence[Json]) -> list[Json]:
    """The steps without the runs of which nothing is left, because a rerun has written it all again."""
    replaced = {str(time) for step in steps for time in RecordedStep(step).replaces}
    if not replaced:
        return list(steps)
    dropped = set()
    read_since: set[str] = set()
    for place in reversed(range(len(steps))):
        step = RecordedStep(steps[place])
        made = {found.code for found in step.references("outputs") if is_annotation(found.node)}
        if step.raw.get(history.RECORDED) in replaced and made.isdisjoint(read_since):
            dropped.add(place)
        else:
            # Another label may have been made from the replaced one, and not have been made again.
            read_since -= made
            read = (found for found in step.references("inputs") if is_annotation(found.node))
            read_since |= {found.code for found in read} - made
    return _without(steps, dropped)


def annotations_written(step: RecordedStep) -> list[str] | None:
    """The labels and tables that a step wrote in place, if it lists them all and changed no image."""
    if step.scopes and all(map(is_annotation, step.scopes)):
        return step.scopes
    effects = step.effects
    if not (effects and step.works_in_place) or effects.images.keys() - {"unchanged"}:
        return None
    outputs = step.references("outputs")
    paths = [
        found.node for found in outputs if found.location == step.outputs[0] and is_annotation(found.node)
    ]
    labels = sum(sum(named.values()) for effect, named in effects.labels.items() if effect != "unchanged")
    is_cut_short = labels > sum(found.name != "table" for found in outputs if found.node in paths)
    return paths if paths and not is_cut_short and not any(found.is_folded for found in outputs) else None


class Ancestry:
    """The past of some wanted nodes of one store. What their steps read in that store becomes wanted too.

    A group is wanted with all that lies in it, except the labels and tables that `is_given` denies.
    """

    def __init__(
        self, groups: Iterable[str], alone: Iterable[str], is_given: Callable[[str], bool] = lambda path: True
    ) -> None:
        self._given_groups = set(groups)
        self._is_given = is_given
        self._whole_groups: set[str] = set()
        self.on_the_way: dict[str, None] = {}  # the wanted nodes, and the groups above them
        for path in (*self._given_groups, *alone):
            self._add(path)

    def _add(self, path: str) -> None:
        self.on_the_way |= dict.fromkeys([*reversed(folders_above(path)), path])

    def __contains__(self, path: str) -> bool:
        if path in self.on_the_way:
            return True
        above = folders_above(path)
        if not self._whole_groups.isdisjoint(above):
            return True
        return not self._given_groups.isdisjoint(above) and (not is_annotation(path) or self._is_given(path))

    def _follow(self, step: RecordedStep, written: Sequence[str]) -> None:
        """Want what a step read in order to write these nodes."""
        if not (step.scopes and all(map(is_annotation, step.scopes))):
            self._whole_groups.update(annotated(path) for path in written if is_annotation(path))
        for found in step.references("inputs") if step.scopes else ():
            if found.node and [found.location] == step.outputs[:1]:
                self._add(found.node)

    def behind(self, steps: Sequence[Json]) -> list[Json]:
        """The steps without this store's jobs on other wells, labels and tables."""
        dropped = set()
        for place in reversed(range(len(steps))):
            if not history.is_own(steps[place]):
                continue
            step = RecordedStep(steps[place])
            is_near = not step.scopes or any(scope in self for scope in step.scopes)
            written = (annotations_written(step) or step.scopes or ["."]) if is_near else []
            wanted = [path for path in written if path in self]
            if wanted:
                self._follow(step, wanted)
            else:
                dropped.add(place)
        return _without(steps, dropped)

    def in_copy(self, steps: Sequence[Json]) -> list[Json]:
        """The steps of a group above the wanted nodes, without the inherited ones of other wells."""
        return [
            step
            for step in steps
            if history.is_own(step) or any(annotated(part) in self for part in history.bears_on(step))
        ]
