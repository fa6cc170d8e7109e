"""The inputs and outputs of a job that are no stores of images: tables, models, scans and folders of them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from zarrtrail.files import names
from zarrtrail.files.volumes import FileInfo
from zarrtrail.models.logbook import FileNote
from zarrtrail.models.provenance import DataReference
from zarrtrail.ngff.finder import enclosing_store, is_node
from zarrtrail.provenance import history
from zarrtrail.provenance.logbook import Logbook
from zarrtrail.provenance.pages import take_over
from zarrtrail.provenance.plain_files import is_image_store, plain_files, size_of
from zarrtrail.provenance.references import file_checksum
from zarrtrail.provenance.upstream import Upstream
from zarrtrail.steps.job import Job, Output
from zarrtrail.steps.project import Project


class PlainOutput(NamedTuple):
    output: Output
    reference: DataReference


def _reference(path: Path, uri: str | None, project: Project) -> DataReference:
    if not path.exists():  # the job reads it from where it is
        return DataReference(uri=uri or path.as_uri(), name=path.name)
    cache = project.cache
    found = cache.folder_reference(path, project.logbook) if path.is_dir() else cache.reference(path)
    return found.model_copy(update={"uri": uri}) if uri else found


def _is_empty(path: Path) -> bool:
    return path.is_file() and not path.stat().st_size


def read_plain_inputs(job: Job, project: Project, upstream: Upstream) -> Iterator[DataReference]:
    """The reference to each plain input, whose history `upstream` gets. An empty one without is a flag."""
    for path, uri in job.files.items():
        reference = _reference(path, uri, project)
        has_history = upstream.add_file(path, reference)
        if has_history or not _is_empty(path):
            yield reference


def _is_plain_result(output: Output, *, wrote_a_store: bool) -> bool:
    path = output.written
    if path.name in names.METADATA or is_image_store(path):
        return False
    if not path.is_dir():
        is_flag = _is_empty(path) and (output.is_flag or wrote_a_store)
        return path.is_file() and not is_flag
    root = enclosing_store(path)
    is_in_a_history = root is not None and is_node(path) and is_image_store(root)
    return not is_in_a_history and next(plain_files(path), None) is not None


def plain_output(output: Output, project: Project, *, wrote_a_store: bool) -> PlainOutput | None:
    """An output with its reference, unless it is a store of images, a part of one, or a flag."""
    if not _is_plain_result(output, wrote_a_store=wrote_a_store):
        return None
    reference = _reference(output.written, output.uri_of(output.written) or output.final.as_uri(), project)
    return PlainOutput(output, reference.model_copy(update={"name": output.final.name}))


def note_result(own: Logbook, result: PlainOutput, page: str, recorded: str) -> None:
    """Note that the step on a page of the job's `own` logbook has written a result."""
    output = result.output
    logbook = output.logbook or own
    if logbook.folder != own.folder:
        take_over(logbook, own, (), [page])
    note = FileNote(
        path=logbook.relative(output.final),
        recorded=recorded,
        page=page,
        checksum=result.reference.checksum,
        size=size_of(output.written) if result.reference.checksum else 0,
        is_temporary=output.is_temporary or bool(output.uri_of(output.written)),
        is_published=output.is_published,
    )
    logbook.set_note(note)


def note_logs(logbook: Logbook, job: Job) -> None:
    """Mark a job's logs, so that `diff` and `export` pass them over, also if the job fails."""
    outputs = {output.final for output in job.outputs}
    for log in set(job.logs) - outputs:
        logbook.set_note(FileNote(path=logbook.relative(log), recorded=history.now().isoformat()))


def expect_no_outputs(job: Job, logbook: Logbook) -> None:
    """Note that the plain outputs of a failed job may be gone, as an engine deletes those."""
    for output in job.outputs:
        holder = output.logbook or logbook
        note = holder.note(output.final)
        if note:
            holder.set_note(note.model_copy(update={"is_temporary": True}))


def states_of_results(job: Job, upstream: Upstream) -> dict[Path, FileInfo]:
    """What a stat says of each input file that an earlier step wrote."""
    known = (path for path, uri in job.files.items() if not uri and path.as_uri() in upstream.pages)
    return {path: FileInfo.of(path.stat()) for path in known if path.is_file()}


def changed_inputs(job: Job, before: Mapping[Path, FileInfo], logbook: Logbook) -> Iterator[Output]:
    """The results that a job has changed without naming them as outputs. Deleted ones were temporary."""
    outputs = {output.final for output in job.outputs}
    for path, state in before.items():
        note = logbook.note(path)
        if note and not path.exists():
            logbook.set_note(note.model_copy(update={"is_temporary": True}))
        elif note and path not in outputs:
            is_touched = not state.same_content(FileInfo.of(path.stat()))
            if is_touched and file_checksum(path) != note.checksum:
                yield Output(path, path, is_temporary=note.is_temporary)
