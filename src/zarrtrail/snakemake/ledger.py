"""What the jobs of a run tell each other, under `.snakemake/zarrtrail/`.

Jobs on a cluster do not see the whole DAG, so the main process writes down who will read what. All of it is
advice: if it is lost or wrong, stores are refilled, hashed again or left full, and no data is at risk.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from zarrtrail.snakemake.facts import JobFacts
from zarrtrail.snakemake.settings import Settings


def _touch(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


class Ledger:
    def __init__(self, workdir: Path) -> None:
        self.workdir = Path(os.path.realpath(workdir))
        self.folder = self.workdir / ".snakemake" / "zarrtrail"
        self._run = self.folder / "run"
        self._announced = False

    def resolve(self, path: str) -> Path:
        return Path(os.path.realpath(self.workdir / path))

    def key(self, store: Path) -> str:
        """Stays the same when the whole project moves."""
        return hashlib.sha256(os.fsencode(os.path.relpath(store, self.workdir))).hexdigest()[:32]

    def file(self, kind: str, store: Path) -> Path:
        """Where something of this kind is kept about a store."""
        (self.folder / kind).mkdir(parents=True, exist_ok=True)
        return self.folder / kind / self.key(store)

    def announce(
        self, jobs: Sequence[JobFacts], readers: Iterable[JobFacts], settings: Settings, *, undecided: bool
    ) -> None:
        """`undecided` says that a checkpoint may still add readers."""
        if not self._announced:
            shutil.rmtree(self._run, ignore_errors=True)
            self._announced = True
        _touch(self._run / "undecided")
        for job in jobs:
            for path in job.modified(settings.step(job.rule).in_place):
                self.note_modified(self.resolve(path))
        produced = {self.resolve(output.path) for job in jobs for output in job.outputs if output.directory}
        for job in readers if produced else ():
            named = (*job.inputs, *job.texts_in_params(), *job.modified(settings.step(job.rule).in_place))
            for read in map(self.resolve, named):
                for folder in produced.intersection((read, *read.parents)):
                    _touch(self._run / "readers" / self.key(folder) / job.key)
        if not undecided:
            (self._run / "undecided").unlink()

    def note_modified(self, store: Path) -> None:
        _touch(self._run / "modified" / self.key(store))

    def is_modified(self, store: Path) -> bool:
        return any((self._run / "modified" / self.key(folder)).exists() for folder in (store, *store.parents))

    @contextmanager
    def writing(self, store: Path, job: JobFacts) -> Iterator[Callable[[], bool]]:
        """Yields a test of whether no other job has modified the store in place at the same time."""
        folder = self._run / "writers" / self.key(store)
        _touch(folder / job.key)
        overlapping = [other for other in folder.iterdir() if other.name != job.key and not other.suffix]
        for other in overlapping:
            other.with_suffix(".shared").touch()
        try:
            yield lambda: not overlapping and not (folder / f"{job.key}.shared").exists()
        finally:
            (folder / job.key).unlink(missing_ok=True)

    def _reader_folders(self, store: Path) -> list[Path]:
        return [self._run / "readers" / self.key(folder) for folder in (store, *store.parents)]

    def has_readers(self, store: Path) -> bool:
        undecided = (self._run / "undecided").exists()
        return undecided or any(
            folder.is_dir() and os.listdir(folder) for folder in self._reader_folders(store)
        )

    def has_finished_reading(self, job: JobFacts, store: Path) -> None:
        for folder in self._reader_folders(store):
            (folder / job.key).unlink(missing_ok=True)
