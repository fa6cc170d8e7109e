"""Which stores a job works on, and on which part of each."""

import os
import stat
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from zarrtrail.models.errors import InputError
from zarrtrail.provenance.references import is_uri, uri_reference
from zarrtrail.snakemake.facts import File
from zarrtrail.snakemake.project import Project
from zarrtrail.steps.preparing import Work
from zarrtrail.steps.scopes import Scope, deepest, lies_in, place_of, root_of, scope_of, stores_in
from zarrtrail.store import names
from zarrtrail.store.files import real
from zarrtrail.store.finder import is_node, is_zipped


class Scoping(Work):
    """A job's paths, sorted by what they are, before it runs."""

    def __init__(self, project: Project) -> None:
        super().__init__()
        self._project, self._job, self._resolve = project, project.job, project.ledger.resolve
        self._roots = set(map(Path, project.briefing.roots))
        self._named: dict[Path, list[Scope]] = defaultdict(list)
        self._outputs = {file: place_of(project.ledger.workdir / file.path) for file in self._job.outputs}
        self._written: set[Path] = set()
        self.files: dict[Path, str | None] = {}  # the inputs that are no stores -> their remote URI
        self.folders: list[File] = []  # the outputs that are stores, or may hold some
        self.names_output = False  # whether an output is a store, or lies in one
        self._add_outputs()
        self._add_params()
        self._add_inputs()
        self._add_declared()
        self._add_unnamed()
        for root, scopes in self._named.items():
            self._choose(root, scopes)

    def _scopes_at(self, path: Path, *, will_be_node: bool = False) -> list[Scope]:
        if root := root_of(path, self._roots):
            return [scope_of(path, root, will_be_node=will_be_node)]
        return [Scope(real(store)) for store in stores_in(path)]

    def _name(self, scopes: list[Scope], spelled: str | None = None) -> None:
        for scope in scopes:
            self._named[scope.root].append(scope)
            self.held.add(scope.root)
            if spelled:
                self.required.setdefault(scope.root, spelled)

    def _is_specific(self, scope: Scope) -> bool:
        return self._job.is_specific(scope.node)

    def _add_outputs(self) -> None:
        for file, path in self._outputs.items():
            root = root_of(path, self._roots)
            self.names_output |= bool(root)
            if root == path or (not root and file.path not in self._job.flags):
                self.folders.append(file)
            elif root:
                scope = scope_of(path, root, will_be_node=file.directory)
                # The job that makes a store may name any one file of it.
                self._name([scope if is_node(root) or self._is_specific(scope) else Scope(root)])
                self._written.add(root)

    def _is_own(self, path: Path) -> bool:
        """Whether a path lies in an output that the job makes anew."""
        return any(path.is_relative_to(self._outputs[file]) for file in self.folders if not file.update)

    def _add_params(self) -> None:
        project, inputs = self._project, {file.path for file in self._job.inputs}
        for spelled in self._job.in_params():
            with suppress(OSError):  # most params are no paths
                if spelled in inputs or "://" in spelled or self._is_own(path := self._resolve(spelled)):
                    continue
                if root_of(path, self._roots):
                    self._name(self._scopes_at(path), spelled)
                elif str(path) in project.briefing.places or not project.briefing.places:
                    self._add_folder(path, spelled)

    def _add_folder(self, path: Path, spelled: str) -> None:
        """A param may name a folder of any size, so only one of the project's is searched."""
        workdir, outputs = self._project.ledger.workdir, self._project.workspace.outputs
        folder = workdir if workdir.is_relative_to(path) else path
        if workdir in path.parents and not self._job.is_shared(spelled):
            self._name([scope for scope in self._scopes_at(path) if not self._is_own(scope.root)])
        elif outputs.rules_near(folder):
            self.held.update(map(real, stores_in(folder)))

    def _add_inputs(self) -> None:
        named = {root: list(scopes) for root, scopes in self._named.items()}
        for file in self._job.inputs:
            scopes = self._scopes_at(path := self._resolve(file.path))
            is_plain = path.is_file() and not (path.name in names.METADATA or is_zipped(path))
            if (is_plain and path.stat().st_size) or (not scopes and path.is_dir()):
                self.files[path] = remote_of(file, path, path)
            for scope in scopes:
                # Such an input only says when the job may start, if the job also names the store around it.
                around = any(other.holds(scope) for other in named.get(scope.root, ()))
                self._name([] if around and not self._is_specific(scope) else [scope])
                self.required.setdefault(scope.root, file.path)
                if scope.root.is_relative_to(self._project.workspace.copies) and (
                    uri := remote_of(file, path, scope.root)
                ):
                    self.fetched[scope.root] = uri

    def _add_declared(self) -> None:
        job = self._job
        settings, key = self._project.settings.step(job.rule), f"wrong config: zarrtrail.steps.{job.rule}"
        for spelled in job.declared(settings.in_place):
            if not (scopes := self._scopes_at(self._resolve(spelled))):
                raise InputError(f"{key}.in_place: {spelled!r} is no store, and names no input or param")
            self._name(scopes, spelled)
            self._written.update(scope.root for scope in scopes)
        for path in (path for file, path in self._outputs.items() if file.update):
            self._name(scopes := [scope for scope in self._scopes_at(path) if is_node(scope.root)])
            self._written.update(scope.root for scope in scopes)
        for spelled in job.scope(settings.scope):
            if not (root := root_of(path := self._resolve(spelled), self._roots)):
                raise InputError(f"{key}.scope: {spelled!r} lies in no store")
            self._name([scope := Scope(root, path.relative_to(root).as_posix())], spelled)
            self._named[root] = [scope]

    def _add_unnamed(self) -> None:
        """The stores that only its command or its flags point to. It is not known what it does with them."""
        job, names_none = self._job, not self._named
        hinted = set()
        for path in map(self._resolve, (*job.in_command(), *job.beside_flags())):
            with suppress(OSError):
                hinted |= {root} if (root := root_of(path, self._roots)) and not self._is_own(root) else set()
        awaited = {
            real(store) for place in self._project.briefing.awaited for store in stores_in(Path(place))
        }
        self.held |= hinted | awaited
        guessed = hinted | awaited if names_none and not any(map(is_node, hinted)) else hinted
        for root in guessed - self._named.keys():
            if not os.path.exists(root) or self._may_write_unasked(root):
                self._name([Scope(root)])

    def _may_write_unasked(self, root: Path) -> bool:
        """A job with only flags as outputs has its results elsewhere. So has a store's maker, run again."""
        project, job = self._project, self._job
        if not (os.access(root, os.W_OK) and root.stat().st_mode & stat.S_IWUSR):
            return False
        if job.only_flags:
            return project.is_produced(root)
        note = None if lies_in(root, project.briefing.produced) else project.notes.written(root)
        return bool(
            note
            and note.maker
            and (note.rule == job.rule or not project.workspace.outputs.has_rule(note.rule))
        )

    def _choose(self, root: Path, scopes: list[Scope]) -> None:
        project, chosen = self._project, deepest(scopes)
        if not os.path.exists(root):  # the job may make it, unless another job does
            if root in self._written or not lies_in(root, project.briefing.produced):
                self.writes += chosen if root in self._written else [Scope(root)]
        elif not is_zipped(root) and (root in self._written or self._may_write_unasked(root)):
            self.writes += chosen
            if not all(map(self._is_specific, chosen)) and not project.settings.step(self._job.rule).scope:
                self.widest[root] = min(scopes, key=lambda scope: len(scope.path.parts))
        else:
            self.reads += chosen


def remote_of(file: File, copy: Path, path: Path) -> str | None:
    """The URI of a path that is, holds or lies in a storage plugin's copy of a file."""
    if not file.remote:
        return None
    # The `fs` plugin's queries are plain paths.
    uri = (
        str(uri_reference(file.remote).uri)
        if is_uri(file.remote)
        else Path(os.path.abspath(file.remote)).as_uri()
    )
    if path.is_relative_to(copy):
        return "/".join((uri.rstrip("/"), *map(quote, path.relative_to(copy).parts)))
    return uri.rstrip("/").rsplit("/", len(copy.relative_to(path).parts))[0]
