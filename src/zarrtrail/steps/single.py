"""A job that no engine runs: a command, or a block of Python. Its inputs are never changed."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from zarrtrail.files.paths import StrPath, is_in_any, real, real_up_to_last_name
from zarrtrail.files.urls import is_remote
from zarrtrail.forms import unprotected
from zarrtrail.forms.private import make_private
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import InputError
from zarrtrail.models.provenance import UNKNOWN_VERSION, Software, Step
from zarrtrail.ngff.finder import enclosing_store, is_node
from zarrtrail.provenance import history
from zarrtrail.provenance.plain_files import is_image_store, plain_files
from zarrtrail.provenance.references import is_uri, uri_reference
from zarrtrail.provenance.software.tools import Tools
from zarrtrail.steps.command import CommandEngine, project_of_one_job, reading, refuse_overlap, writing
from zarrtrail.steps.course import carrying_out
from zarrtrail.steps.job import Job, Output, RemoteInput
from zarrtrail.steps.private_inputs import PrivateInput
from zarrtrail.steps.project import Project, Recording
from zarrtrail.steps.scopes import stores_in
from zarrtrail.steps.symlinks import replace_links
from zarrtrail.steps.visit import Visit

logger = logging.getLogger(__name__)


def _with_their_stores(inputs: list[str]) -> list[str]:
    """Each input once, and after a folder the stores that it holds."""
    found: dict[Path, str] = {}
    for given in inputs:
        for path in (given, *map(str, stores_in(Path(given)))):
            found.setdefault(real(path), path)
    return list(found.values())


def _outermost(inputs: list[str]) -> list[Path]:
    """Each path once, and none that is staged with its folder. Sorted, so that two runs lock in one order."""
    paths = {Path(os.path.abspath(path)): Path(path) for path in inputs}
    return sorted(given for path, given in paths.items() if paths.keys().isdisjoint(path.parents))


def _is_in_a_store(path: Path) -> bool:
    """Whether an input is a store of images, or a group in one."""
    return is_image_store(path) or (is_node(path) and is_image_store(enclosing_store(real(path)) or path))


def _has_plain_files(path: Path) -> bool:
    return not _is_in_a_store(path) and (not stores_in(path) or next(plain_files(path), None) is not None)


def as_inputs(inputs: StrPath | Iterable[StrPath]) -> list[str]:
    """A user's inputs as text, which a URI must stay."""
    given = [os.fspath(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    if "" in given:
        raise InputError("an input's path is empty")
    return given


def software_of(tools: Tools, name: str | None, version: str | None, otherwise: Software) -> Software:
    """The software that the user has named, completed from what the step runs."""
    if name:
        return Software(name=name, version=version or tools.version_of(name) or UNKNOWN_VERSION)
    found = tools.main(otherwise.entry_point) or otherwise
    return found.model_copy(update={"version": version}) if version else found


@dataclass
class SingleJob:
    """One job with its own project. `step` lacks what `tools` and the inputs add to it."""

    title: str
    step: Step
    tools: Tools
    given: list[str]
    engine: CommandEngine
    recording: Recording
    threads: int | None

    def __post_init__(self) -> None:
        if not self.engine.outputs:
            raise InputError("name at least one output")
        for result in map(real, self.engine.outputs):
            self.engine.keeping(result).refuse_stable_result(result)
        self.engine.in_place = set(map(real, self.engine.outputs)).intersection(map(real, self._local))

    @property
    def _local(self) -> list[str]:
        return [path for path in self.given if not (is_uri(path) or is_remote(path))]

    def _is_changed_in_place(self, path: StrPath) -> bool:
        return is_in_any(real(path), self.engine.in_place)

    def _describe(self, project: Project) -> Step:
        named_only = (uri_reference(text) for text in self.given if is_uri(text) and not is_remote(text))
        inputs = (*named_only, *self.step.inputs, *self.tools.references(project.logbook))
        packages = self.tools.packages
        found = (
            {history.PACKAGES: packages} if packages and history.PACKAGES not in self.step.to_dict() else {}
        )
        return self.step.model_copy(update={"inputs": inputs, **found})

    def _output(self, path: Path) -> Output:
        is_inside_a_store = enclosing_store(real(path)) not in (None, real(path))
        place = real_up_to_last_name(path)
        return Output(
            place,
            place,
            may_hold_stores=not is_inside_a_store,
            is_published=self.engine.keeping(place).is_published_by_copy(place),
            logbook=self.engine.logbook(path),
        )

    def _job(self, project: Project) -> Job:
        inputs = list(map(Path, _with_their_stores(self._local)))
        for path in inputs:
            if not path.exists():
                raise InputError(f"{path} does not exist")
        only_read = [path for path in inputs if not self._is_changed_in_place(path)]
        outputs = self.engine.outputs
        refuse_overlap(only_read, outputs)
        uses = (use for path in outputs for use in writing(path, in_place=self._is_changed_in_place(path)))
        written = list(dict.fromkeys(uses))
        return Job(
            rule=self.step.name or self.step.software.name,
            key=uuid4().hex,
            title=self.title,
            uses=[*map(reading, filter(_is_in_a_store, only_read)), *written],
            stores={use.scope.root for use in written},
            files={real(path): None for path in inputs if _has_plain_files(path)},
            remote=[RemoteInput(text) for text in dict.fromkeys(self.given) if is_remote(text)],
            outputs=list(map(self._output, outputs)),
            describe=lambda: self._describe(project),
            threads=self.threads,
        )

    @contextmanager
    def carrying_out(
        self, arguments: list[str], around_the_step: ExitStack, succeeded: Callable[[], None]
    ) -> Iterator[Visit]:
        """Have the step run inside this block, with private copies of its shallow and linked inputs.

        The `arguments` that name such an input are changed to name the copy. `around_the_step` is
        closed when the step has ended, and `succeeded` then raises if it has failed.
        """
        engine = self.engine
        results = list(engine.outputs)
        with project_of_one_job(engine, self.recording) as project, ExitStack() as private_copies:
            only_read = [path for path in self._local if not self._is_changed_in_place(path)]
            staged = [PrivateInput(path, private_copies) for path in _outermost(only_read)]
            for item in staged:
                item.take_links()
            job = self._job(project)
            engine.note_earlier_forms(job.stores)

            @contextmanager
            def stage(visit: Visit) -> Iterator[None]:
                engine.modified_inputs = lambda: visit.changed - set(job.stores)
                with around_the_step, private_copies:
                    for store in job.stores:
                        if unprotected.is_pinned(store, engine.keeping(store).pool):
                            make_private(store, visit.keeper.workers)
                    for item in staged:
                        arguments[:] = item.restore(arguments, results, Identifier(visit.keeper.workers))
                    yield
                    copies = [copy for item in staged for copy in item.copies]
                    for path in results:
                        with visit.keeper.problems.guarded(real(path)):
                            replace_links(path, copies)
                succeeded()
                for path in results:
                    if not path.exists():
                        raise InputError(f"{self.title} succeeded, but did not write the output {path}")

            with carrying_out(job, project, stage) as visit:
                yield visit
            _normalize_untouched(visit, results)


def _normalize_untouched(visit: Visit, outputs: list[Path]) -> None:
    """Normalize the outputs that the command left as they were, as after a killed run. They get no step."""
    keeper = visit.keeper
    made = {use.scope.root for use in visit.job.uses if use.makes and is_image_store(use.scope.root)}
    for store in (
        made.intersection(map(real_up_to_last_name, outputs)) - visit.outcomes.keys() - visit.changed
    ):
        logger.warning("%s left %s as it was, so no step is recorded in it", visit.job.title, store)
        with keeper.problems.guarded(store):
            normalizer = keeper.normalizer([item.snapshot for item in visit.inputs])
            visit.outcomes[store] = keeper.normalize(store, normalizer, keeper.request(store)).outcome
