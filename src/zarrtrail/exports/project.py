"""The export of a whole project: its results, their logbook, the code, a README and one RO-Crate."""

import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from zarrtrail.exports.archive import is_zip_name, write_copy
from zarrtrail.exports.code import ProjectCode, project_code
from zarrtrail.exports.contents import (
    publish,
    some,
    tell_of_input_names,
    warn_of_names_elsewhere,
)
from zarrtrail.exports.crate import Contents, crate_of_project
from zarrtrail.exports.logbook import LogbookCopy
from zarrtrail.exports.publisher import Publisher
from zarrtrail.exports.readme import readme
from zarrtrail.exports.store import Exporting, add_crate
from zarrtrail.exports.terms import set_crates_aside
from zarrtrail.files import names, progress
from zarrtrail.files.documents import Json
from zarrtrail.files.durable import write_new
from zarrtrail.files.paths import is_in_any, real
from zarrtrail.files.volumes import read_blocks
from zarrtrail.forms.recorded_files import plain_verdict
from zarrtrail.models.errors import InputError, RefusedError
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.ngff.parts import groups_in, is_annotation
from zarrtrail.provenance.ancestry import standing
from zarrtrail.provenance.logbook import Logbook, Logbooks
from zarrtrail.provenance.pages import joined, pages_behind, steps_of
from zarrtrail.provenance.plain_files import plain_files
from zarrtrail.provenance.results import Results, results_in, whole_history
from zarrtrail.provenance.steps import RecordedStep
from zarrtrail.view.copies import new_copy

logger = logging.getLogger(__name__)

# Writes the page about some stores in a folder, with the steps that wrote no store.
Reporter = Callable[[list[Path], Path, list[Json]], None]


def _write(path: Path, blocks: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_new(path, blocks)


class _Project:
    """A folder of results, and all the steps behind them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        finder = Logbooks()
        self.results: Results = results_in(folder, finder)
        if not (self.results.stores or self.results.noted):
            raise InputError(f"{folder} holds no store, and no file that a step is known to have written")
        noted = self.results.noted.values()
        around = [logbook for store in self.results.stores for logbook in finder.around(real(store).parent)]
        found = (*finder.around(folder), *around, *(each.logbook for each in noted))
        self.logbooks = list({logbook.folder: logbook for logbook in found}.values())
        self.noted = {path: each for path, each in self.results.noted.items() if path.exists()}
        self.pages = list(pages_behind((each.note.page or "" for each in self.noted.values()), self.logbooks))
        self.labels: set[str] = set()
        self.steps = standing(joined([*self._histories_of_stores(), *map(steps_of, self.pages)]))

    def _histories_of_stores(self) -> Iterator[list[Json]]:
        for store in map(open_hierarchy, self.results.stores):
            self.labels.update(names.split(group)[1] for group in groups_in(store) if is_annotation(group))
            yield whole_history(store, ".", self.logbooks)

    def plain_files(self) -> Iterator[Path]:
        """The files outside the stores. A job's log is not among them."""
        for path in (*self.noted, *self.results.others):
            if not is_in_any(path, self.results.stores):
                yield from plain_files(path) if path.is_dir() else [path]

    def warn_of_changed_files(self) -> None:
        for path, noted in self.results.noted.items():
            if path.exists() or not noted.note.is_temporary:
                for problem in plain_verdict(path, noted, read_all=False).problems:
                    logger.warning("%s", problem)


def _write_stores(
    project: _Project, results: Path, scratch: Path, how: Exporting, publisher: Publisher
) -> list[Path]:
    written = []
    with progress.task("Exporting", len(project.results.stores), "stores") as task:
        for store in project.results.stores:
            subset, histories = how.choose(how.files_of(store), scratch)
            travelling = publish(subset, histories, publisher)
            own_terms = set_crates_aside(subset)
            if how.is_anonymous:
                warn_of_names_elsewhere(subset, travelling)
            if any(own_terms):  # else the project's crate is the only one
                add_crate(subset, store.name, travelling, publisher, own_terms)
            written.append(results / store.relative_to(project.folder))
            written[-1].parent.mkdir(parents=True, exist_ok=True)
            write_copy(subset, written[-1], store.name, how.workers)
            shutil.rmtree(scratch, ignore_errors=True)
            task.done += 1
    return written


def _tell_what_it_holds(project: _Project, code: ProjectCode, how: Exporting) -> None:
    def named(paths: Iterable[Path]) -> list[str]:
        return [str(path.relative_to(project.folder)) for path in paths]

    kinds = {
        "stores": named(project.results.stores),
        "files that steps wrote": named(project.noted),
        "files that no step is known to have written": named(project.results.others),
        "code and config": list(code.files),
    }
    for kind, paths in kinds.items():
        if paths:
            logger.info("it includes these %s: %s", kind, some(paths))
    if code.lacking:
        logger.warning("no copy was kept of this code, so it is not included: %s", some(code.lacking))
    if not how.is_anonymous:
        tell_of_input_names(project.steps)


def export_project(folder: Path, destination: Path, how: Exporting, write_report: Reporter) -> None:
    """Write all that a stranger needs to read the results in a folder, and to make them again."""
    if is_zip_name(destination.name):
        raise InputError(f"a folder of results is exported as a folder; zip {destination.stem} afterwards")
    if real(destination).is_relative_to(real(folder)):
        raise RefusedError(f"{destination} lies in {folder}; choose a path outside the results")
    project = _Project(real(folder))
    project.warn_of_changed_files()
    publisher = Publisher(
        project.folder / names.LOGBOOK, project.steps, project.labels, anonymous=how.is_anonymous
    )
    projects = publisher.relocation.projects or [str(project.folder.parent)]
    code = project_code(project.steps, project.logbooks, projects, with_config=not how.is_anonymous)

    with new_copy(None, destination, is_repeatable=False) as (partial, scratch):
        results = partial / "results"

        def in_copy(path: Path) -> Path:
            return results / path.relative_to(project.folder)

        logbook = LogbookCopy(Logbook(results / names.LOGBOOK), project.logbooks, publisher)
        publisher.page_name = logbook.page
        stores = _write_stores(project, results, scratch, how, publisher)
        for file in dict.fromkeys(project.plain_files()):
            _write(in_copy(file), read_blocks(str(file), file.stat().st_size))
        logbook.add_notes({in_copy(path): noted for path, noted in project.noted.items()})
        logbook.add_lists(project.steps)
        without_a_store = [page.step for page in project.pages if page.step and not page.is_in_a_store]
        write_report(stores, results, list(map(publisher.step, without_a_store)))

        steps = [RecordedStep(publisher.step(step)) for step in project.steps]
        documents = code.files | {"README.md": readme(steps, code)}
        for path, content in documents.items():
            _write(partial / path, [content])
        listed = map(in_copy, (*project.results.stores, *project.noted, *project.results.others))
        contents = Contents(
            results={str(path.relative_to(partial)): path.is_dir() for path in listed if path.exists()},
            others=[*(path for path in documents if path != code.snakefile), "results/zarrtrail/report.html"],
            workflow=code.snakefile,
            snakemake_version=code.run.snakemake_version if code.run else "",
        )
        _write(partial / names.CRATE, [crate_of_project(destination.name, steps, how.terms, contents)])
    _tell_what_it_holds(project, code, how)
