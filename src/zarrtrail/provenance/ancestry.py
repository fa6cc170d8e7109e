"""Which steps of a store's history lie behind a part of it, and which a rerun has replaced."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import product

from zarrtrail.files.documents import Json
from zarrtrail.files.names import folders_above
from zarrtrail.ngff.parts import annotated, is_annotation
from zarrtrail.provenance import history
from zarrtrail.provenance.references import lies_in
from zarrtrail.provenance.steps import RecordedStep


def _locations_read(step: RecordedStep) -> set[str]:
    return {found.location for found in step.references("inputs")}


def _without_these_and_their_ancestors(steps: Sequence[Json], dropped: Collection[int]) -> list[Json]:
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


def _labels_written(step: RecordedStep) -> set[str]:
    """The places and the codes of the labels that a step wrote. A short entry names only its scopes."""
    written = [found for found in step.references("outputs") if is_annotation(found.node)]
    in_scope = (f"{store}/{scope}" for store in step.outputs[:1] for scope in step.scopes)
    return {*in_scope, *(found.place for found in written), *(found.code for found in written)} - {""}


def _wrote_a_table(step: RecordedStep) -> bool:
    return step.works_in_place and any(found.name == "table" for found in step.references("outputs"))


def _may_have_measured(table_maker: RecordedStep, run: RecordedStep) -> bool:
    """Whether a step that wrote a table was given the part of the store that a run had worked on."""
    ours, theirs = (map(annotated, step.scopes or ["."]) for step in (table_maker, run))
    overlap = any(lies_in(a, b) or lies_in(b, a) for a, b in product(ours, theirs))
    return overlap and table_maker.outputs[:1] == run.outputs[:1]


def standing(steps: Sequence[Json]) -> list[Json]:
    """The steps without the runs that a rerun has replaced.

    Such a run stays if a label or table was made from its label meanwhile, and has not been made again.
    """
    if not any(history.REPLACES in step for step in steps):
        return list(steps)
    dropped = set()
    labels_in_use: dict[str, str] = {}  # the place of each, by its code
    table_makers: list[RecordedStep] = []
    replaced: dict[str, int] = {}  # each run's time, with the number of table makers after its rerun
    for place in reversed(range(len(steps))):
        step = RecordedStep(steps[place])
        made = _labels_written(step)
        later = replaced.get(str(step.raw.get(history.RECORDED)))
        if later is not None:
            is_measured = any(_may_have_measured(maker, step) for maker in table_makers[later:])
            if made.isdisjoint(labels_in_use) and not is_measured:
                dropped.add(place)
        if place not in dropped:
            read = (found for found in step.references("inputs") if is_annotation(found.node))
            labels_in_use |= {found.code: found.place for found in read}
            labels_in_use = {code: at for code, at in labels_in_use.items() if made.isdisjoint((code, at))}
            table_makers += [step] if _wrote_a_table(step) else []
        for time in step.replaces:
            replaced.setdefault(str(time), len(table_makers))
    return _without_these_and_their_ancestors(steps, dropped)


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
        return _without_these_and_their_ancestors(steps, dropped)

    def in_copy(self, steps: Sequence[Json]) -> list[Json]:
        """The steps of a group above the wanted nodes, without the inherited ones of other wells."""
        return [
            step
            for step in steps
            if history.is_own(step) or any(annotated(part) in self for part in history.bears_on(step))
        ]
