"""One command as a pipeline of one job. It knows no later job, so its outputs rest at once."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from zarrtrail.files import names
from zarrtrail.files.addresses import is_sealed
from zarrtrail.files.paths import StrPath, as_path, real, real_up_to_last_name
from zarrtrail.forms.outcomes import own_outcome
from zarrtrail.forms.ownership import Ownership
from zarrtrail.forms.sources import sources_of
from zarrtrail.forms.store import ShallowStore
from zarrtrail.models.errors import RefusedError, ZarrtrailError
from zarrtrail.models.outcome import Mode
from zarrtrail.ngff.finder import enclosing_store, is_linked, is_pool, is_shallow
from zarrtrail.pool.keeping import Folders, Keeping, keeping_for
from zarrtrail.provenance.logbook import Logbook
from zarrtrail.provenance.plain_files import is_image_store
from zarrtrail.steps.job import Use
from zarrtrail.steps.ledger import Ledger
from zarrtrail.steps.project import Project, Recording, Wish
from zarrtrail.steps.roster import RosterOfCommands
from zarrtrail.steps.runs import Runs
from zarrtrail.steps.scopes import Scope, scope_of, stores_in
from zarrtrail.steps.workdir import Workdir


def reading(given: Path) -> Use:
    """The use of an input that is a store, or a part of one."""
    path = real(given)
    root = path if is_sealed(path) else enclosing_store(path) or path
    name = Path(os.path.abspath(given)).name if root == path else None
    return Use(scope_of(path, root), name=name)


def writing(output: Path, *, in_place: bool = False) -> list[Use]:
    """The uses of the stores that are in or around an output already."""
    path = real(output)
    around = enclosing_store(path)
    if around and around != path:
        return [
            Use(scope_of(path, around, will_be_node=not path.is_file()), writes=True, with_surroundings=True)
        ]
    if output.is_symlink() and not around:
        return []
    stores = [around] if around else stores_in(output)
    return [
        Use(Scope(real(store)), writes=True, makes=not in_place) for store in stores if not store.is_symlink()
    ]


def refuse_overlap(inputs: Sequence[Path], outputs: Sequence[Path]) -> None:
    """Refuse an output that lies in an input or in its sources, or that holds their pixels."""
    stores = {real(path) for path in inputs if is_image_store(path)}
    pixels = stores.union(*map(sources_of, stores))
    for read in sorted(pixels.union(map(real, inputs))):
        for output in outputs:
            holds_pixels = read in pixels and real(output) in read.parents and not is_pool(read)
            if real(output).is_relative_to(read) or holds_pixels:
                raise RefusedError(
                    f"the output {output} overlaps {read}, which the step reads, and inputs are never "
                    "changed. Write to a new path, or name the same path as input and output to work in place"
                )


def logbook_beside(result: Path) -> Logbook:
    path = real_up_to_last_name(result)
    return Logbook((enclosing_store(path) or path).parent / names.LOGBOOK)


class EarlierForm(NamedTuple):
    """What a shallow or linked store in or around an output was before the command."""

    mode: Mode
    pool: Path | None
    stable: set[Path]


def _earlier_form(store: Path) -> EarlierForm:
    outcome = own_outcome(store)
    usual: Mode = "shallow" if is_shallow(store) else "linked"
    stable = set()
    with suppress(ZarrtrailError):  # restoring it says what is wrong
        needs = ShallowStore.for_listing(store).needs()
        stable = {
            as_path(need.source) for need in needs if not (need.pinned or need.unprotected or need.missing)
        }
    pools = sorted(filter(is_pool, sources_of(store)))
    return EarlierForm((outcome and outcome.mode) or usual, pools[0] if pools else None, stable)


@dataclass
class CommandEngine:
    """What the options of `run` say. A store that the command leaves untouched gets its earlier form back."""

    mode: Mode
    outputs: Sequence[Path]
    pool: StrPath | None
    stable: Folders
    volatile: Folders
    in_place: Collection[Path] = ()  # the outputs that are inputs too, and may be raw data
    earlier: dict[Path, EarlierForm] = field(default_factory=dict)
    modified_inputs: Callable[[], set[Path]] = set  # which are not stable, whatever was declared

    def note_earlier_forms(self, stores: Iterable[Path]) -> None:
        self.earlier = {
            store: _earlier_form(store) for store in stores if is_shallow(store) or is_linked(store)
        }

    @cached_property
    def ownership(self) -> Ownership:
        outputs = [real(output) for output in self.outputs if not output.is_symlink()]
        around = filter(None, (enclosing_store(real(output)) for output in self.outputs))
        made = {*outputs}.difference(self.in_place)
        return Ownership(made={*made, *self.earlier}, edited={*around, *self.in_place})

    def logbook(self, output: Path) -> Logbook:
        """The logbook of an output: beside the pool that was named, or else beside the output."""
        if self.pool and real(self.pool).match(names.DEFAULT_POOL):
            return Logbook(real(self.pool).parent)
        return logbook_beside(output)

    def _is_bystander(self, store: Path) -> bool:
        return store in self.earlier and store not in map(real, self.outputs)

    def wish(self, store: Path, rule: str | None) -> Wish:
        is_untouched = rule is None and self._is_bystander(store)
        return Wish(self.earlier[store].mode if is_untouched else self.mode, knows_later_jobs=False)

    def keeping(self, store: Path) -> Keeping:
        named = next((path for path in map(real, self.outputs) if store.is_relative_to(path)), store)
        keeping = keeping_for(named, self.pool, self.stable, self.volatile)
        keeping = replace(keeping, volatile=(*keeping.volatile, *self.modified_inputs()))
        if not self._is_bystander(store):
            return keeping
        earlier = self.earlier[store]
        pool = keeping.pool if self.pool else earlier.pool or keeping.pool
        return replace(keeping, pool=pool, stable=(*keeping.stable, *earlier.stable))

    def named_by_a_rule(self, store: Path) -> Callable[[str], str | None]:
        return lambda path: None

    def stores_in(self, folder: Path) -> list[Path]:
        return stores_in(folder)


@contextmanager
def project_of_one_job(engine: CommandEngine, recording: Recording) -> Iterator[Project]:
    """A project whose notes last only as long as the command."""
    with TemporaryDirectory(prefix="zarrtrail-") as scratch:
        workdir = Workdir(real("."), real(scratch))
        runs = Runs(workdir)
        run = runs.start()
        ledger = Ledger(workdir, workdir.folder)
        logbook = engine.logbook(engine.outputs[0])
        try:
            yield Project(engine, recording, workdir, ledger, runs, run, RosterOfCommands(runs, run), logbook)
        finally:
            runs.end()
