"""Which parts of which stores a job is given. That decides the histories, and no store's safety."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from urllib.parse import quote

from zarrtrail.files import names
from zarrtrail.files.access import is_write_protected
from zarrtrail.files.addresses import is_sealed
from zarrtrail.files.paths import real, real_up_to_last_name
from zarrtrail.files.urls import TypedUrl, is_remote
from zarrtrail.models.errors import InputError
from zarrtrail.ngff.finder import enclosing_store, is_node, nodes_without_a_root
from zarrtrail.ngff.parts import annotated
from zarrtrail.provenance.plain_files import is_image_store, plain_files
from zarrtrail.provenance.references import is_uri, uri_reference
from zarrtrail.snakemake.facts import JobFacts, JobFile
from zarrtrail.snakemake.words import is_glob
from zarrtrail.snakemake.workspace import Workspace
from zarrtrail.steps.briefing import Briefing
from zarrtrail.steps.job import RemoteInput, Use
from zarrtrail.steps.project import Project
from zarrtrail.steps.scopes import Scope, deepest, root_of, scope_of, stores_in

# With more jobs of one rule on one store, they share one listing of what they only read.
_CROWD = 3
_URL = re.compile(r"""\b(?:https?|s3)://[^\s"'<>|;]+""")


class Scoping:
    """A job's paths, sorted by what they are, before it runs. The `roots` may have no metadata yet."""

    def __init__(
        self, job: JobFacts, briefing: Briefing, workspace: Workspace, project: Project, roots: set[Path]
    ) -> None:
        self._job = job
        self._briefing = briefing
        self._workspace = workspace
        self._project = project
        self._settings = workspace.settings.step(job.rule)
        self._resolve = workspace.workdir.resolve
        self._root_of = cache(partial(root_of, known=roots, is_node=cache(is_node)))
        self._outputs = {
            file: real_up_to_last_name(workspace.workdir.path / file.path) for file in job.outputs
        }
        self._named: dict[Path, list[Scope]] = defaultdict(list)
        self._written: set[Path] = set()  # the stores that it is declared to write to
        self._read: set[Scope] = set()  # the scopes that it names as inputs
        self._output_scopes: set[Scope] = set()
        self._by_document: set[Scope] = set()  # those that it knows only by a metadata file among its inputs
        self._fetched: dict[Path, str] = {}  # the engine's copies of remote stores -> their URI
        self.spellings: dict[Path, str] = {}  # the stores among its inputs and params -> how it spells them
        self.files: dict[Path, str | None] = {}  # the inputs that are no stores -> their remote URI
        self.remote: list[RemoteInput] = []
        self.folders: list[JobFile] = []  # the outputs that are stores, or may hold some

    def find_uses(self, awaited: set[Path]) -> list[Use]:
        """The job's uses. If it names no store, it may work on the `awaited` ones behind its empty inputs."""
        self._add_outputs()
        self._add_params()
        self._add_inputs()
        self._add_declared()
        self._add_words()
        self._add_stable_urls()
        if not self._named and self._job.only_touches:
            self._name([Scope(store) for store in sorted(awaited) if self._is_taken_to_write(store)])
        return [use for root, scopes in self._named.items() for use in self._uses(root, deepest(scopes))]

    def _scopes_at(self, path: Path) -> list[Scope]:
        root = self._root_of(path)
        return [scope_of(path, root)] if root else [Scope(real(store)) for store in stores_in(path)]

    def _name(self, scopes: list[Scope], spelled: str | None = None) -> None:
        for scope in scopes:
            self._named[scope.root].append(scope)
            if spelled:
                self.spellings.setdefault(scope.root, spelled)

    def _jobs_on(self, path: Path) -> int:
        """How many jobs of this rule name a place, or a folder around it."""
        counts = self._briefing.jobs_of_its_rule
        return max(counts.get(str(place), 1) for place in (path, *path.parents))

    def _add_outputs(self) -> None:
        for file, path in self._outputs.items():
            root = self._root_of(path)
            if root == path or (not root and file.path not in self._job.touched):
                self.folders.append(file)
            elif root:
                # The job that makes a store may name any one file of it. Jobs that share it differ in theirs.
                has_wildcards = file.fixed_tail != file.path
                differs_by_job = has_wildcards and len(path.relative_to(root).parts) >= len(
                    Path(file.fixed_tail).parts
                )
                is_begun = is_node(root) or bool(nodes_without_a_root(root))
                is_new_or_its_own = not is_begun or self._project.ledger.is_maker(self._job, root)
                makes_it = is_new_or_its_own and not differs_by_job
                scope = Scope(root) if makes_it else scope_of(path, root, will_be_node=file.directory)
                self._name([scope])
                self._output_scopes.add(scope)
                self._written.add(root)

    def is_own(self, path: Path) -> bool:
        """Whether a path lies in an output that the job makes anew."""
        return any(path.is_relative_to(self._outputs[file]) for file in self.folders if not file.update)

    def _add_params(self) -> None:
        inputs = {file.path for file in self._job.inputs}
        for spelled in self._job.in_params():
            with suppress(OSError):  # most params are no paths
                path = self._resolve(spelled)
                if spelled in inputs or "://" in spelled or self.is_own(path) or _is_pattern(path):
                    continue
                if self._root_of(path):
                    self._name(self._scopes_at(path), spelled)
                elif self._is_own_folder(path, spelled):
                    others = (scope for scope in self._scopes_at(path) if not self.is_own(scope.root))
                    self._name([scope for scope in others if is_image_store(scope.root)])

    def _is_own_folder(self, path: Path, spelled: str) -> bool:
        """Whether a folder in the params is this job's alone, and so holds its inputs."""
        is_every_jobs = bool(self._job.wildcards) and spelled in self._job.fixed_params
        is_in_the_project = self._workspace.workdir.path in path.parents
        return is_in_the_project and not is_every_jobs and str(path) not in self._briefing.jobs_of_its_rule

    def _add_inputs(self) -> None:
        named = {root: list(scopes) for root, scopes in self._named.items()}
        for file in self._job.inputs:
            path = self._resolve(file.path)
            scopes = self._scopes_at(path)
            if file.remote and is_remote(file.remote) and not file.has_own_endpoint:
                self.remote.append(RemoteInput(file.remote, has_local_copy=os.path.exists(path)))
                if not os.path.exists(path):
                    continue
            if _is_plain(path):
                self.files[path] = remote_of(file, path, path)
            for scope in scopes if os.path.exists(path) else ():
                self._read.add(scope)
                if path.name in names.METADATA and scope.root not in named:
                    self._by_document.add(scope)
                # Such an input only says when the job may start, if the job also names the store around it.
                is_inside = any(other.holds(scope) for other in named.get(scope.root, ()))
                if not is_inside or file.path in self._briefing.own_inputs:
                    self._name([scope])
                self.spellings.setdefault(scope.root, file.path)
                uri = remote_of(file, path, scope.root)
                if uri and scope.root.is_relative_to(self._workspace.copies):
                    self._fetched[scope.root] = uri

    def _add_declared(self) -> None:
        job = self._job
        key = f"wrong config: zarrtrail.steps.{self._job.rule}"
        for spelled in job.declared(self._settings.in_place):
            scopes = self._scopes_at(self._resolve(spelled))
            if not scopes:
                raise InputError(f"{key}.in_place: {spelled!r} is no store, and names no input or param")
            self._name(scopes, spelled)
            self._written.update(scope.root for scope in scopes)
        for path in (path for file, path in self._outputs.items() if file.update):
            scopes = [scope for scope in self._scopes_at(path) if is_node(scope.root)]
            self._name(scopes)
            self._written.update(scope.root for scope in scopes)
        for spelled in job.scope(self._settings.scope):
            path = self._resolve(spelled)
            root = self._root_of(path)
            if not root:
                raise InputError(f"{key}.scope: {spelled!r} lies in no store")
            self._named[root] = []
            self._name([Scope(root, path.relative_to(root).as_posix())], spelled)

    def _add_words(self) -> None:
        """The stores that only its command names. It gets the widest part that it names of each."""
        found = defaultdict(list)
        for word in self._job.words:
            with suppress(OSError):
                path = self._resolve(os.path.expanduser(word))
                root = None if _is_pattern(path) else self._root_of(path)
                if root and root not in self._named and not self.is_own(root):
                    found[root].append(scope_of(path, root))
        for scopes in found.values():
            self._name([scope for scope in scopes if not any(o != scope and o.holds(scope) for o in scopes)])

    def _add_stable_urls(self) -> None:
        """The URLs in its params and command that lie in a `stable` place. No other is contacted."""
        stable = list(filter(is_remote, self._workspace.keeping.stable))
        texts = (*self._job.in_params(), *self._job.commands) if stable else ()
        known = {TypedUrl(remote.typed).url for remote in self.remote}
        for typed in (typed for text in texts for typed in _URL.findall(text)):
            with suppress(InputError):
                url = TypedUrl(typed).url
                if url not in known and any(map(url.is_relative_to, stable)):
                    known.add(url)
                    self.remote.append(RemoteInput(typed, is_declared=False))

    def _is_taken_to_write(self, root: Path) -> bool:
        """Whether the job probably writes to a store: it only touches its outputs, or its rule made that."""
        job = self._job
        if self._settings.reads_only or not root.is_dir() or is_write_protected(root):
            return False
        if job.only_touches:
            return not self._project.is_foreign(root)
        note = None if self._is_an_output(root) else self._project.ledger.written(root)
        return bool(
            note and note.maker and (note.rule == job.rule or note.rule not in self._workspace.patterns.rules)
        )

    def _is_an_output(self, root: Path) -> bool:
        """Whether some job's output is a store, holds it or lies in it."""
        made = self._project.engine.ownership.made
        return str(root) in self._briefing.around_outputs or any(
            place in made for place in (root, *root.parents)
        )

    def _uses(self, root: Path, scopes: list[Scope]) -> list[Use]:
        if not os.path.exists(root):  # the job may make it, unless another job does
            if root in self._written:
                return [Use(scope, writes=True) for scope in scopes]
            return [] if self._is_an_output(root) else [Use(Scope(root), writes=True)]
        writes = not is_sealed(root) and (root in self._written or self._is_taken_to_write(root))
        is_crowded = not writes and self._jobs_on(root) > _CROWD
        named = {*self._named[root], *self._read}
        # A job whose outputs are parts of a store reads the other parts that it is given.
        writes_outputs_alone = not (self._settings.in_place or self._output_scopes.isdisjoint(scopes))
        only_read = self._read - self._output_scopes if writes_outputs_alone else set()
        return [
            Use(
                scope,
                writes=writes and scope not in only_read,
                is_crowded=is_crowded,
                uri=self._fetched.get(root),
                with_surroundings=any(
                    Scope(root, above) in named for above in names.folders_above(scope.node)
                ),
                is_given=partial(self._is_given, root),
            )
            for scope in scopes
        ]

    @cached_property
    def _inputs(self) -> set[Path]:
        """Its inputs, and the folders that they lie in."""
        paths = [self._resolve(file.path) for file in self._job.inputs]
        return {folder for path in paths for folder in (path, *path.parents)}

    def _is_given(self, root: Path, path: str) -> bool:
        """Whether the job may have read a label or table.

        An image's metadata file stands for what its maker wrote, and not for other rules' outputs in it.
        """
        if Scope(root, annotated(path)) not in self._by_document or root / path in self._inputs:
            return True
        waits_for_a_flag = any(file.is_file() and not file.stat().st_size for file in self.files)
        folder = root / path
        outputs = (folder, *(folder / name for name in names.NODE_FILES))
        return waits_for_a_flag or not any(map(self._workspace.patterns.is_an_output, outputs))

    def is_made_here(self, use: Use) -> bool:
        """Whether a use is that of a store which the job makes."""
        root = use.scope.root
        return use.writes and (not is_node(root) or self._project.ledger.is_maker(self._job, root))

    def unnamed_among(self, places: Iterable[Path]) -> set[Path]:
        """Those of some places that are stores of images, and neither used nor made by the job."""
        return {
            path
            for path in places
            if path not in self._named and is_image_store(path) and not self.is_own(path)
        }


def _is_plain(path: Path) -> bool:
    """Whether an input has data outside any store of images. One that is not here is remote."""
    if path.name in names.METADATA or is_image_store(path):
        return False
    if not path.is_dir():
        return True
    root = enclosing_store(path)
    if root and is_image_store(root):
        return not is_node(path)
    return not stores_in(path) or next(plain_files(path), None) is not None


def _is_pattern(path: Path) -> bool:
    return is_glob(str(path)) and not any(map(is_node, (path, *path.parents)))


def remote_of(file: JobFile, copy: Path, path: Path) -> str | None:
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
