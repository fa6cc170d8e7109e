"""The working directory of a pipeline, in which zarrtrail has a folder that may be deleted between runs."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from zarrtrail.files import lock
from zarrtrail.files.paths import real
from zarrtrail.steps.marks import key


@dataclass(frozen=True)
class Workdir:
    """`path` is the directory itself. `folder` holds the runs, the leases and the cache."""

    path: Path
    folder: Path

    def resolve(self, spelled: str) -> Path:
        """The real path of something that a rule spells so."""
        return real(self.path / spelled)

    def shown(self, path: Path | str) -> str:
        """A path as messages give it."""
        return os.path.relpath(path, self.path) if os.path.isabs(path) else str(path)

    def file(self, kind: str, about: Path) -> Path:
        """Where something of this kind is kept about a path. It stays the same when the project moves."""
        if not os.path.isdir(self.folder / kind):
            (self.folder / kind).mkdir(parents=True, exist_ok=True)
        return self.folder / kind / key(os.path.relpath(about, self.path))

    def lease(
        self, purpose: str, about: Path, *, alone: bool = False, wait: bool = True
    ) -> AbstractContextManager[bool]:
        """A claim on a path for one purpose, which all jobs in this directory see."""
        return lock.lease(self.file(f"leases/{purpose}", about), alone=alone, wait=wait)
