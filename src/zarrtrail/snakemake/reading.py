"""Which stores a job reads, and keeping them whole for it."""

import os
import shlex
import shutil
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from zarrtrail.commands.status import store_status
from zarrtrail.models.errors import InputError, RefusedError, ZarrtrailError, describe
from zarrtrail.shallow.links import unshare
from zarrtrail.snakemake.facts import JobFacts
from zarrtrail.snakemake.project import Project
from zarrtrail.store.finder import enclosing_store, find_stores, is_node, is_shallow
from zarrtrail.store.ngff import may_hold_images
from zarrtrail.store.workers import Workers


class Reading:
    """A job's inputs, sorted by what they are."""

    def __init__(self, project: Project, job: JobFacts) -> None:
        self._project, self._job = project, job
        self._enclosing = cache(enclosing_store)
        self.roots: dict[Path, str] = {}  # each store that is read at all -> how the rule spells it
        self.stores: list[Path] = []  # the stores, or nodes of one, that are inputs
        self.files: list[Path] = []
        self.modified: list[Path] = []
        for spelled in job.inputs:
            self.stores += self._add(spelled)
        for spelled in job.texts_in_params():
            with suppress(OSError):  # most params are not paths
                if spelled not in job.inputs and is_node(project.ledger.resolve(spelled)):
                    self._add_param(spelled)
        updated = {output.path for output in job.outputs if output.update}
        for spelled in job.modified(project.settings.step(job.rule).in_place):
            found = self._add(spelled) if project.ledger.resolve(spelled).is_dir() else []
            if not found and spelled not in updated:
                key = f"zarrtrail.steps.{job.rule}.in_place"
                raise InputError(f"wrong config: {key}: {spelled!r} is no store, and names no input or param")
            self.modified += found
        self.stores = list(dict.fromkeys([*self.modified, *self.stores]))
        self.produced = [
            root
            for root, spelled in self.roots.items()
            if any(store.is_relative_to(root) for store in self.modified)
            or project.is_produced(root, spelled)
        ]

    def _add(self, spelled: str) -> list[Path]:
        path = self._project.ledger.resolve(spelled)
        if root := self._enclosing(path if path.is_dir() else path.parent):
            self.roots.setdefault(root, spelled)
            found = [path] if is_node(path) else []
        else:
            found = []
            with suppress(OSError):  # a folder that we may not list is the step's business
                found = [s.resolve() for s in find_stores(path) if is_node(s)] if path.is_dir() else []
            self.roots |= dict.fromkeys(found, spelled)
        found = list(filter(may_hold_images, found))
        if not found and path.exists():
            self.files.append(path)
        return found

    def _add_param(self, spelled: str) -> None:
        path = self._project.ledger.resolve(spelled)
        written = (self._project.ledger.resolve(output.path) for output in self._job.outputs)
        if not any(path.is_relative_to(output) or output.is_relative_to(path) for output in written):
            self.stores += self._add(spelled)

    def make_whole(self, leases: ExitStack, threads: int) -> None:
        """Refill our own stores, and stop at anyone else's."""
        for root in self.roots.keys() - set(self.produced):
            if is_shallow(root):
                quoted, full = shlex.quote(str(root)), shlex.quote(str(root.with_suffix(".full.zarr").name))
                raise RefusedError(
                    f"the input {self.roots[root]} is shallow, and is not this workflow's to change. "
                    f"Run `zarrtrail restore {quoted}`, or add `-o {full}` and use that copy"
                )
        for root in self.produced:
            leases.enter_context(self._project.reading(root))
            self._fill(root, threads)
            self._mirror_in_shadow(root)
        for store in self.modified:
            self._free_dependents(store, leases, threads)

    def _fill(self, store: Path, threads: int) -> None:
        try:
            self._project.fill(store, threads)
        except (ZarrtrailError, OSError) as error:
            raise RefusedError(f"{store} must be full for this step, but: {describe(error)}") from None

    def _mirror_in_shadow(self, root: Path) -> None:
        """`shadow: "full"` links each file before we are called, when the store may have been shallow."""
        shadowed = Path(os.path.relpath(root, self._project.ledger.workdir)).resolve()
        if shadowed != root and shadowed.is_relative_to(Path.cwd().resolve()) and shadowed.is_dir():
            shutil.rmtree(shadowed)
            shutil.copytree(root, shadowed, copy_function=os.symlink)

    def _free_dependents(self, store: Path, leases: ExitStack, threads: int) -> None:
        """Nothing may depend on a store that is about to change: not by a pin's hard link, nor directly."""
        self._project.ledger.note_modified(store)
        unshare(store, Workers(threads))
        for other in self._project.stores():
            sources = map(Path, store_status(other).sources if is_shallow(other) else ())
            if any(source.is_relative_to(store) or store.is_relative_to(source) for source in sources):
                leases.enter_context(self._project.reading(other))
                self._fill(other, threads)
