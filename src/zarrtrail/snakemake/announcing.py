"""The main process reads the DAG, and briefs each waiting job about the stores that it will meet."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from zarrtrail.snakemake.facts import File, JobFacts
from zarrtrail.snakemake.settings import Settings
from zarrtrail.steps.ledger import Briefing
from zarrtrail.steps.scopes import root_of
from zarrtrail.store import names
from zarrtrail.store.files import real

# With more jobs of one rule on one store, they share one listing of what they only read.
_CROWD = 3


def as_texts(paths: Iterable[Path]) -> tuple[str, ...]:
    return tuple(sorted(set(map(str, paths))))


class Dag:
    """The places of all jobs. A place is a store, which may not exist yet, or a folder of stores."""

    def __init__(self, jobs: Sequence[JobFacts], settings: Settings, workdir: Path) -> None:
        self._settings = settings
        self._workdir, self._real = workdir, cache(real)
        self._resolve, self._root, self._place = (
            cache(self._find),
            cache(self._find_root),
            cache(self._find_place),
        )
        self._output_around = cache(self._find_output_around)
        self._named: dict[str, set[Path]] = {}
        self._awaited: dict[str, set[Path]] = {}
        self._makers = {output.path: job for job in jobs for output in job.outputs}
        self._outputs = {spelled: self._find(spelled, follow=False) for spelled in self._makers}
        self._folders = {self._outputs[file.path] for job in jobs for file in job.outputs if file.directory}
        documents = {path.parent for path in self._outputs.values() if path.name in names.METADATA}
        self._roots = {folder for folder in documents if documents.isdisjoint(folder.parents)}
        self._holders = {folder for path in self._outputs.values() for folder in path.parents}
        self.produced = self._folders | set(filter(None, map(self._root, self._outputs.values())))
        self._declared = self._places(spelled for job in jobs for spelled in self._modified(job))
        self._below: dict[Path, list[Path]] = defaultdict(list)
        for place in self.produced | self._declared:
            for folder in (place, *place.parents):
                self._below[folder].append(place)
        self._inner: dict[Path, set[Path]] = defaultdict(set)
        for path in {
            *self._outputs.values(),
            *(self._resolve(file.path) for job in jobs for file in job.inputs),
        }:
            if (root := self._place(path)) and root != path:
                for folder in self._folders.intersection(root.parents) | {root}:
                    self._inner[folder].add(path)

    def _modified(self, job: JobFacts) -> list[str]:
        updated = [output.path for output in job.outputs if output.update]
        return [*job.declared(self._settings.step(job.rule).in_place), *updated]

    def _find(self, spelled: str, *, follow: bool = True) -> Path:
        """Thousands of samples share their folders, so here and below each folder is looked at once."""
        path = self._workdir / spelled
        if path.name == ".." or (follow and os.path.islink(path)):
            return real(path)
        return self._real(path.parent) / path.name

    def _find_root(self, path: Path) -> Path | None:
        if path.parent != path and not self._root(path.parent):
            if path.suffix == ".zarr":
                return path
            if not (
                path.suffix.lower() in (".zarr", ".zip", ".ozx") or path in self._roots or os.path.isdir(path)
            ):
                return path.parent if path.name in names.METADATA else None
        return root_of(path, self._roots)

    def _find_place(self, path: Path) -> Path | None:
        with suppress(OSError):  # most params are no paths
            if root := self._root(path):
                return root
            output = path if path in self._folders else self._output_around(path.parent)
            return output or (path if path in self._holders or path.is_dir() else None)
        return None

    def _find_output_around(self, folder: Path) -> Path | None:
        return next((output for output in (folder, *folder.parents) if output in self._folders), None)

    def _places(self, spellings: Iterable[str]) -> set[Path]:
        return set(filter(None, (self._place(self._resolve(spelled)) for spelled in spellings)))

    def named(self, job: JobFacts) -> set[Path]:
        """The places that a job's inputs, outputs, params, command and settings name."""
        if job.key not in self._named:
            outputs = [self._outputs[output.path] for output in job.outputs]
            spelled = [*(file.path for file in job.inputs), *self._modified(job), *job.in_command()]
            found = self._places([*spelled, *job.scope(self._settings.step(job.rule).scope)])
            found.update(filter(None, map(self._place, outputs)))
            # A folder that all jobs of a rule write to is not one that each of them reads.
            folders = {folder for path in outputs for folder in path.parents} if found else set()
            texts = (t for t in job.in_params() if not (job.is_shared(t) and self._resolve(t) in folders))
            self._named[job.key] = found | self._places(texts)
        return self._named[job.key]

    def _is_flag(self, file: File, maker: JobFacts) -> bool:
        with suppress(OSError):
            return file.path in maker.flags or self._resolve(file.path).stat().st_size == 0
        return False

    def awaited(self, job: JobFacts) -> set[Path]:
        """The places of the jobs whose flags this one waits on; if it names none itself, of theirs too.

        A job whose params are not known yet is taken to wait on all its inputs.
        """
        if job.key not in self._awaited:
            found = self._awaited[job.key] = set()
            for file in job.inputs:
                if (maker := self._makers.get(file.path)) and (
                    job.lacks_params or self._is_flag(file, maker)
                ):
                    found.update(self.named(maker), self._places(maker.beside_flags()))
                    found.update(() if self.named(job) else self.awaited(maker))
        return self._awaited[job.key]

    def has_store_output(self, job: JobFacts) -> bool:
        return any(self._place(self._outputs[output.path]) for output in job.outputs)

    def modifies_foreign_store(self, job: JobFacts) -> bool:
        places = self._places(self._modified(job))
        return any(self.produced.isdisjoint((place, *place.parents)) for place in places)

    def briefings(self, waiting: Sequence[JobFacts]) -> Iterator[tuple[JobFacts, Briefing]]:
        places = {job.key: self.named(job) | self.awaited(job) for job in waiting}
        readers = Counter((job.rule, place) for job in waiting for place in places[job.key])
        for job in waiting:
            own = places[job.key]
            near = {found for place in own for found in (*self._below.get(place, ()), *place.parents)}
            outputs = [
                (path, self._place(path)) for path in (self._outputs[file.path] for file in job.outputs)
            ]
            made = {
                place
                for path, place in outputs
                if place and not job.is_specific(str(path.relative_to(place)))
            }
            yield (
                job,
                Briefing(
                    places=as_texts(own),
                    roots=as_texts(own & self._roots),
                    crowded=as_texts(place for place in own if readers[job.rule, place] > _CROWD),
                    awaited=as_texts(self.awaited(job)),
                    produced=as_texts(near & self.produced),
                    declared=as_texts(near & self._declared),
                    inner=as_texts(path for place in made for path in self._inner.get(place, ())),
                ),
            )
