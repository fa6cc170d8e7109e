"""The places that a workflow's jobs name. A place is a present or future store, or a folder of stores."""

import fnmatch
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from zarrtrail.files import names
from zarrtrail.files.paths import real
from zarrtrail.ngff.finder import is_node
from zarrtrail.snakemake.facts import JobFacts
from zarrtrail.snakemake.settings import Settings
from zarrtrail.snakemake.words import is_glob
from zarrtrail.steps.scopes import root_of


class Places:
    """The places of some jobs. Thousands of samples share their folders, so each path is looked at once."""

    def __init__(self, jobs: Sequence[JobFacts], settings: Settings, workdir: Path) -> None:
        self._jobs = jobs
        self._settings = settings
        self._workdir = workdir
        self._real = cache(real)
        self._is_node = cache(is_node)
        self.resolve = cache(self._resolve)
        self._root = cache(self._find_root)
        self.place_of = cache(self._find_place)
        self._output_around = cache(self._find_output_around)
        self._matches = cache(self._find_matches)
        self._children = cache(self._list_children)
        self._named: dict[str, set[Path]] = {}

    @cached_property
    def outputs(self) -> dict[str, Path]:
        """Where each output lies, by its spelling."""
        files = (file for job in self._jobs for file in job.outputs)
        return {file.path: self._resolve(file.path, follow=False) for file in files}

    @cached_property
    def roots(self) -> set[Path]:
        """The stores whose root document is an output."""
        nodes = {path.parent for path in self.outputs.values() if path.name in names.METADATA}
        outermost = (folder for folder in nodes if nodes.isdisjoint(folder.parents))
        # A plate's fields may be written before its root, and are no stores of their own.
        return {
            folder
            for folder in outermost
            if folder.suffix.lower() == ".zarr"
            or not any(above.suffix.lower() == ".zarr" for above in folder.parents)
        }

    @cached_property
    def _folders(self) -> set[Path]:
        """The `directory()` outputs."""
        return {self.outputs[file.path] for job in self._jobs for file in job.outputs if file.directory}

    @cached_property
    def _holders(self) -> set[Path]:
        """The folders that an output lies in."""
        return {folder for path in self.outputs.values() for folder in path.parents}

    @cached_property
    def made(self) -> set[Path]:
        """The places that an output is or holds. A store's root document stands for the store."""
        found = set()
        for file in (file for job in self._jobs for file in job.outputs if not file.update):
            path = self.outputs[file.path]
            root = self._root(path)
            if root is None and file.directory:
                found.add(path)
            elif root and (root == path or (root == path.parent and path.name in names.METADATA)):
                found.add(root)
        return found

    @cached_property
    def declared(self) -> set[Path]:
        """The places that a job is declared to modify."""
        return self._places(spelled for job in self._jobs for spelled in self.modified_by(job))

    @cached_property
    def around_outputs(self) -> set[Path]:
        """The stores that an output lies in."""
        return set(filter(None, map(self._root, self.outputs.values())))

    @cached_property
    def edited(self) -> set[Path]:
        """The places that jobs write to, and that no output is or holds."""
        return (self.declared | self.around_outputs) - self.made

    def modified_by(self, job: JobFacts) -> list[str]:
        updated = [output.path for output in job.outputs if output.update]
        return [*job.declared(self._settings.step(job.rule).in_place), *updated]

    def named(self, job: JobFacts) -> set[Path]:
        """The places that a job's inputs, outputs, params, command and settings name."""
        if job.key not in self._named:
            self._named[job.key] = self._named_without_globs(job) | self.matched_by_globs(job)
        return self._named[job.key]

    def matched_by_globs(self, job: JobFacts) -> set[Path]:
        matches = (path for word in filter(is_glob, job.words) for path in self._matches(word))
        return set(filter(None, map(self.place_of, matches)))

    def _named_without_globs(self, job: JobFacts) -> set[Path]:
        scope = job.scope(self._settings.step(job.rule).scope)
        inputs = (file.path for file in job.inputs)
        outputs = {file.path for file in job.outputs}
        words = (word for word in (*job.in_params(), *job.words) if word not in outputs)
        found = self._places([*inputs, *self.modified_by(job), *scope, *words])
        return found.union(filter(None, (self.place_of(self.outputs[path]) for path in outputs)))

    def _places(self, spellings: Iterable[str]) -> set[Path]:
        return set(filter(None, (self.place_of(self.resolve(spelled)) for spelled in spellings)))

    def _resolve(self, spelled: str, *, follow: bool = True) -> Path:
        path = self._workdir / os.path.expanduser(spelled)
        if path.name == ".." or (follow and os.path.islink(path)):
            return real(path)
        return self._real(path.parent) / path.name

    def _find_root(self, path: Path) -> Path | None:
        if path.parent != path and not self._root(path.parent):
            if path.suffix == ".zarr":
                return path
            is_named_like_a_store = path.suffix.lower() in (".zarr", ".zip", ".ozx")
            if not (is_named_like_a_store or path in self.roots or os.path.isdir(path)):
                return None
        return root_of(path, self.roots, self._is_node)

    def _find_place(self, path: Path) -> Path | None:
        if is_glob(path.name) and not os.path.lexists(path) and path not in self.outputs.values():
            return None
        with suppress(OSError):  # most words are no paths
            root = self._root(path)
            if root:
                return root
            output = path if path in self._folders else self._output_around(path.parent)
            return output or (path if path in self._holders or path.is_dir() else None)
        return None

    def _find_output_around(self, folder: Path) -> Path | None:
        return next((output for output in (folder, *folder.parents) if output in self._folders), None)

    @cached_property
    def _children_to_come(self) -> dict[Path, set[str]]:
        """For each folder, the names in it that lead to an output, or to a place that a job names."""
        children = defaultdict(set)
        named = (place for job in self._jobs for place in self._named_without_globs(job))
        for path in {*self.outputs.values(), *named}:
            for child in (path, *path.parents):
                children[child.parent].add(child.name)
        return children

    def _list_children(self, folder: Path) -> list[str]:
        found = set(self._children_to_come.get(folder, ()))
        with suppress(OSError):
            found.update(os.listdir(folder))
        return [name for name in found if name and not name.startswith(".")]

    def _find_matches(self, pattern: str) -> list[Path]:
        """What a glob matches, now or once the jobs have run. A store stands for all that lies in it."""
        return list(self._matches_below(self._workdir, Path(os.path.expanduser(pattern)).parts))

    def _matches_below(self, folder: Path, parts: Sequence[str]) -> Iterator[Path]:
        if not parts or parts[0] == "**" or folder in self._folders or self._root(folder):
            yield folder
            return
        children = fnmatch.filter(self._children(folder), parts[0]) if is_glob(parts[0]) else [parts[0]]
        for name in children:
            yield from self._matches_below(self.resolve(str(folder / name)), parts[1:])
