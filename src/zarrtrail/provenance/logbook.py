"""The logbook: the folder `zarrtrail/` beside the results, with what does not fit in attributes.

It holds the steps of plain results, the full lists behind folded references, and copies of code. All of
these are named by their content, so jobs can add them at the same time.
"""

import hashlib
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from zarrtrail.files import names
from zarrtrail.files.access import make_folder, permissions_in
from zarrtrail.files.documents import Json, read_json, read_model, serialize, write_note
from zarrtrail.files.durable import write_atomic
from zarrtrail.files.urls import is_remote
from zarrtrail.models.base import Model
from zarrtrail.models.errors import ZarrtrailError, describe
from zarrtrail.models.logbook import FailedAttempt, FileNote, FullList, Page, WorkflowRun
from zarrtrail.provenance.references import digest

logger = logging.getLogger(__name__)

M = TypeVar("M", bound=Model)

# In a Snakemake project, this file holds the path of the logbook.
SIGNPOST = ".snakemake/zarrtrail/logbook"
_SHA256 = re.compile(r"(?:sha256:)?([0-9a-f]{64})")


def _hashed(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()


def _read(model: type[M], file: Path | None) -> M | None:
    with suppress(ZarrtrailError, OSError):
        return read_model(model, file) if file else None
    return None


@contextmanager
def _warning_of_failure(what: str) -> Iterator[None]:
    """Go on without something that only adds to a history."""
    try:
        yield
    except OSError as error:
        logger.warning("%s could not be kept: %s", what, describe(error))


class Logbook:
    """One logbook. Its folder is made by the first write."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._home = str(folder.parent)

    def _file(self, kind: str, checksum: str) -> Path | None:
        """Where something of this kind lies. The checksum may come from anyone's history."""
        found = _SHA256.fullmatch(checksum)
        return self.folder / kind / found[1] if found else None

    def add_page(self, page: Page) -> str:
        """Keep a page, and return its name."""
        name = hashlib.sha256(serialize(page.to_dict())).hexdigest()
        write_note(self.folder / "steps" / name, page)
        return name

    def page(self, name: str) -> Page | None:
        return _read(Page, self._file("steps", name))

    def add_list(self, entries: Mapping[str, str]) -> str:
        """Keep a list, and return the checksum that stands for it."""
        checksum = digest(entries)
        if not self.has_list(checksum):
            with _warning_of_failure("a full list"):
                write_note(
                    self.folder / "lists" / checksum.removeprefix("sha256:"), FullList(entries=dict(entries))
                )
        return checksum

    def has_list(self, checksum: str) -> bool:
        file = self._file("lists", checksum)
        return bool(file and file.exists())

    def full_list(self, checksum: str) -> dict[str, str] | None:
        found = _read(FullList, self._file("lists", checksum))
        return found.entries if found else None

    def has_code(self, checksum: str) -> bool:
        file = self._file("code", checksum)
        return bool(file and file.exists())

    def add_code(self, checksum: str, content: bytes, mode: int = 0o666) -> None:
        """Keep a copy of some code. Nobody gets more access to it than `mode` gives."""
        file = self._file("code", checksum)
        if file and not file.exists():
            with _warning_of_failure("a copy of the code"):
                make_folder(file.parent)
                usual = permissions_in(file.parent)
                write_atomic(file, content, mode=usual.mode & mode)
                usual._replace(mode=usual.mode & mode).give_to(file)

    def code(self, checksum: str) -> bytes | None:
        file = self._file("code", checksum)
        return file.read_bytes() if file and file.exists() else None

    def add_run(self, run: WorkflowRun) -> None:
        with _warning_of_failure("the list of the workflow's files"):
            write_note(self.folder / "runs" / _hashed(run.started), run)

    def runs(self) -> list[WorkflowRun]:
        return list(filter(None, (_read(WorkflowRun, file) for file in self.folder.glob("runs/[0-9a-f]*"))))

    def config(self, checksum: str) -> Json:
        """The config values that a step refers to, where they were too many for it to hold."""
        file = self._file("config", checksum)
        with suppress(ZarrtrailError, OSError):
            return read_json(file.with_suffix(".json")) if file else {}
        return {}

    def take_over(self, other: "Logbook", checksum: str) -> None:
        """Copy from another logbook the list or the code behind a checksum, and all that the list names."""
        code = other._file("code", checksum)
        if code and code.exists():
            self.add_code(checksum, code.read_bytes(), code.stat().st_mode)
        entries = other.full_list(checksum)
        if entries is not None and not self.has_list(checksum):
            for listed in entries.values():
                self.take_over(other, listed)
            self.add_list(entries)

    def path_of(self, note: FileNote) -> Path:
        return Path(os.path.normpath(os.path.join(self._home, note.path)))

    def relative(self, path: Path) -> str:
        """A path as notes hold it, so that the project can move."""
        return os.path.relpath(path, self._home)

    def _namesakes(self, name: str) -> tuple[Path, str]:
        """The folder of the notes on all files of one name, and how the names of these notes start."""
        hashed = _hashed(name)
        return self.folder / "files" / hashed[:2], hashed[2:12]

    def note_file(self, path: Path) -> Path:
        folder, start = self._namesakes(path.name)
        return folder / f"{start}-{_hashed(self.relative(path))[:24]}"

    def note(self, path: Path) -> FileNote | None:
        return _read(FileNote, self.note_file(path))

    def set_note(self, note: FileNote) -> None:
        write_note(self.note_file(self.path_of(note)), note)

    def forget(self, path: Path) -> None:
        self.note_file(path).unlink(missing_ok=True)

    def notes(self, name: str | None = None) -> Iterator[FileNote]:
        """The notes on all plain results, or on those of one name."""
        if name is None:
            files = self.folder.glob("files/*/[0-9a-f]*")
        else:
            folder, start = self._namesakes(name)
            files = folder.glob(f"{start}-*")
        return filter(None, (_read(FileNote, file) for file in files))

    def failed_attempt(self, about: str) -> FailedAttempt | None:
        return _read(FailedAttempt, self.folder / "attempts" / _hashed(about))

    def set_failed_attempt(self, about: str, attempt: FailedAttempt | None) -> None:
        file = self.folder / "attempts" / _hashed(about)
        if attempt:
            write_note(file, attempt)
        else:
            file.unlink(missing_ok=True)


def is_logbook(folder: Path) -> bool:
    kinds = (
        "steps",
        "files",
        "lists",
        "code",
        "config",
        "ledger",
        "sources",
        "attempts",
        "identities",
        "report.html",
    )
    is_named_so = folder.name == names.LOGBOOK and os.path.isdir(folder)
    return is_named_so and any(os.path.exists(folder / kind) for kind in kinds)


class Logbooks:
    """Finds the logbooks that may know a result. Each folder is looked at once.

    `own` is asked first, wherever the result lies.
    """

    def __init__(self, own: Logbook | None = None) -> None:
        self._own = [own] if own else []
        self._around: dict[Path, list[Logbook]] = {}

    def around(self, path: Path) -> list[Logbook]:
        """The logbooks in a folder and above it, and that of the Snakemake project that it lies in."""
        if is_remote(path):
            return self._own
        if path not in self._around:
            above = self._own if path == path.parent else self.around(path.parent)
            known = {logbook.folder for logbook in above}
            here = (folder for folder in dict.fromkeys(_places(path)) if folder not in known)
            self._around[path] = [*above, *(Logbook(folder) for folder in here if is_logbook(folder))]
        return self._around[path]


def _places(folder: Path) -> Iterator[Path]:
    yield folder / names.LOGBOOK
    # Where a rule's output is the results folder itself, Snakemake allows no other file in it.
    yield Path(f"{folder}-zarrtrail", names.LOGBOOK)
    if any(os.path.exists(folder / mark) for mark in (".snakemake", "Snakefile", "workflow")):
        yield folder / "results" / names.LOGBOOK
        with suppress(OSError):
            yield Path(os.path.normpath(folder / os.fsdecode((folder / SIGNPOST).read_bytes())))


def page_in(logbooks: Iterable[Logbook], name: str) -> Page | None:
    return next(filter(None, (logbook.page(name) for logbook in logbooks)), None)


def list_in(logbooks: Iterable[Logbook], checksum: str) -> dict[str, str]:
    return next(filter(None, (logbook.full_list(checksum) for logbook in logbooks)), {})
