"""One random pipeline in two projects, with and without the two lines, taken through one random history."""

import shutil
import signal
from collections import Counter
from pathlib import Path
from random import Random

import pytest

import zarrtrail
from differential import steps
from differential.engine import snakemake
from differential.shapes import Pipeline
from stores import is_shallow

MODES = ("shallow", "smallest", "linked", "full")


class _PixelsAreLostError(Exception):
    """The user has done one of the things that a mode which saves space does not survive."""


def _state(folder):
    return {
        file: (file.stat().st_mode, file.stat().st_mtime_ns, file.stat().st_ino) for file in folder.rglob("*")
    }


def _is_read_only(file):
    return not file.stat().st_mode & 0o200


class Trial:
    def __init__(self, folder, seed):
        self._folder, self._random = folder, Random(seed)
        self._read_only, self._is_ordinary = (self._random.random() < 0.5 for _ in range(2))
        self._pipeline = Pipeline(self._random, raw_is_writable=not self._read_only)
        self._mode = MODES[seed % len(MODES)]
        self._saves_space = self._mode != "full"  # now or earlier
        self._plain, self._tracked = folder / "plain", folder / "tracked"
        self._samples, self._archived = [], []
        self.history, self.seen = [], Counter()

    def play(self, length):
        events = [name for name in vars(Trial) if name.startswith("_on_")]
        for event in ["_on_new_sample", *self._random.choices(events, k=length)]:
            self.history.append(event.removeprefix("_on_"))
            try:
                getattr(self, event)()
            except _PixelsAreLostError:
                self._check_that_losses_are_loud()
                return
            self._compare()

    @property
    def _projects(self):
        return self._plain, self._tracked

    def _paths(self, patterns):
        return [pattern.format(s=sample) for pattern in patterns for sample in self._samples]

    @property
    def _results(self):
        return self._paths([store.path for store in self._pipeline.stores[1:]])

    def _write_snakefiles(self):
        rules = self._pipeline.snakefile(self._samples)
        declared = {rule: {"in_place": path} for rule, path in self._pipeline.in_place.items()}
        settings = {"steps": declared} | ({"mode": self._mode} if self._mode != "full" else {})
        (self._plain / "Snakefile").write_text(rules)
        (self._tracked / "Snakefile").write_text(
            f"config['zarrtrail'] = {settings!r}\n{rules}\nimport zarrtrail\ninclude: zarrtrail.RULES\n"
        )

    def _snakemake(self, project, cores, killed_at=None):
        """Returns the exit status, the jobs that ran, and the log."""
        (project / "jobs.log").write_text("")
        status, log = snakemake(project, cores, is_ordinary=self._is_ordinary, killed_at=killed_at)
        self.seen["runs"] += 1
        return status, sorted((project / "jobs.log").read_text().splitlines()), log

    def _run(self, *, killed=False):
        self._write_snakefiles()
        raw, cores, interrupted = _state(self._tracked / "data"), self._random.choice([1, 3]), []
        if killed:
            moment = int(2 ** self._random.uniform(2, 9))
            status, interrupted, _ = self._snakemake(self._tracked, 1, moment)
            self.seen["kills"] += status == -signal.SIGKILL
            shutil.rmtree(self._tracked / ".snakemake/locks", ignore_errors=True)  # as `--unlock` does
        expected, jobs, _ = self._snakemake(self._plain, cores)
        status, ours, log = self._snakemake(self._tracked, cores)
        self.seen["jobs"] += len(jobs)
        self.seen["failed runs"] += bool(expected)
        assert status == expected, log
        assert (sorted({*ours, *interrupted}) if killed else ours) == jobs, log
        assert "zarrtrail failed" not in log, log
        assert self._pipeline.changes_raw_data or _state(self._tracked / "data") == raw

    def _contents(self, store, sources=()):
        if not self._saves_space:
            assert not (is_shallow(store) or (store / ".zarrtrail-linked.json").exists()), store
        if not is_shallow(store):
            self.seen["linked"] += any(f.stat().st_nlink > 1 for f in store.glob("**/0.0") if f.exists())
            return steps.contents(store)
        self.seen["shallow"] += 1
        for array in store.glob("**/.zarray"):
            assert all(array.with_name(name).exists() for name in steps.CHUNKS), f"{array} reads as zeros"
        restored = self._folder / "restored.zarr"
        shutil.rmtree(restored, ignore_errors=True)
        return steps.contents(zarrtrail.restore(store, restored, source=sources, threads=1))

    def _compare(self):
        for path in [*self._paths(["data/{s}.zarr"]), *self._results]:
            assert self._contents(self._tracked / path) == steps.contents(self._plain / path), path
        for path in self._paths(self._pipeline.tables):
            plain, tracked = ((p / path).exists() and (p / path).read_text() for p in self._projects)
            assert tracked == plain, path
        for plain, tracked in self._archived:
            assert self._contents(tracked, [self._tracked]) == steps.contents(plain), tracked

    def _check_that_losses_are_loud(self):
        for path in self._results:
            store = self._tracked / path
            try:
                if self._contents(store) == steps.contents(self._plain / path):
                    continue
            except zarrtrail.RefusedError:
                pass
            self.seen["lost"] += 1
            assert not zarrtrail.verify(store, deep=True).ok, path
            with pytest.raises(zarrtrail.RefusedError):
                zarrtrail.restore(store)

    def _write_raw(self, sample):
        for project in self._projects:
            store = project / f"data/{sample}.zarr"
            steps.create(store, len(self.history), self._pipeline.shape)
            for chunk in store.glob("**/?.0") if self._read_only else ():
                chunk.chmod(0o444)

    def _delete(self, path):
        self.history[-1] += f" {path}"
        for project in self._projects:
            shutil.rmtree(project / path, ignore_errors=True)

    def _change_a_parameter(self):
        rule = self._random.choice(list(self._pipeline.values))
        self._pipeline.values[rule] += 1
        self.history[-1] += f" {rule}"

    def _on_new_sample(self, killed=False):
        self._samples.append(f"s{len(self._samples)}")
        self._write_raw(self._samples[-1])
        self._run(killed=killed)

    def _on_new_sample_and_kill(self):
        self._on_new_sample(killed=True)

    def _on_changed_parameter(self):
        self._change_a_parameter()
        self._run()

    def _on_changed_parameter_and_kill(self):
        self._change_a_parameter()
        self._run(killed=True)

    def _on_changed_mode(self):
        self._mode = self._random.choice(MODES)
        self._saves_space |= self._mode != "full"
        self.history[-1] += f" {self._mode}"
        self._on_changed_parameter()

    def _on_another_run(self):
        self._run()

    def _on_replaced_raw_data(self):
        self._write_raw(self._random.choice(self._samples))
        self._compare()
        self._run()

    def _on_deleted_raw_data(self):
        self._delete(f"data/{self._random.choice(self._samples)}.zarr")

    def _on_deleted_result(self):
        self._delete(self._random.choice(self._results))
        self._on_gc()

    def _any_folder(self):
        """One that is no store and lies in none. Also zarrtrail's own, which the plain project lacks."""
        found = (path for pattern in ("*", "*/*", "*/zarrtrail/*") for path in self._tracked.glob(pattern))
        folders = [path.relative_to(self._tracked) for path in found if path.is_dir()]
        ours = [
            folder for folder in folders if ".zarr" not in str(folder) and ".snakemake" not in folder.parts
        ]
        return self._random.choice(sorted(ours))

    def _after_the_loss_of(self, folder):
        if self._saves_space and Path("results/zarrtrail/sources").is_relative_to(folder):
            raise _PixelsAreLostError
        self._compare()
        self._run()

    def _on_deleted_folder(self):
        folder = self._any_folder()
        self._delete(folder)
        self._after_the_loss_of(folder)

    def _archive(self, path):
        """Move a path out of both projects. A step's own hard links can still change it there."""
        moved = []
        for kind, project in zip(("plain", "tracked"), self._projects, strict=True):
            moved.append(self._folder / f"archived-{kind}{len(self.history)}{Path(path).suffix}")
            if (project / path).exists():
                (project / path).rename(moved[-1])
        return moved

    def _on_archived_folder(self):
        folder = self._any_folder()
        if any(file.is_symlink() for file in (self._tracked / folder).rglob("*")):
            return
        moved = self._archive(folder)
        for path in (Path(path) for path in self._results if Path(path).is_relative_to(folder)):
            self._archived.append([archive / path.relative_to(folder) for archive in moved])
        self._delete(folder)
        self._after_the_loss_of(folder)

    def _on_edit_by_hand(self):
        """A person overwrites one chunk in place, or replaces its file, as different Zarr writers do."""
        path = self._random.choice([*self._paths(["data/{s}.zarr"]), *self._results])
        edit = self._random.choice([steps.overwrite, steps.rewrite])
        self.history[-1] += f" {edit.__name__} {path}"
        plain, tracked = (steps.first_chunk(project / path) for project in self._projects)
        if not plain.exists() or (self._is_ordinary and _is_read_only(plain)):
            return
        is_refused = edit is steps.overwrite and tracked.exists() and _is_read_only(tracked)
        is_refused &= not _is_read_only(plain)
        assert self._saves_space or not is_refused
        if is_shallow(self._tracked / path) or (is_refused and self._is_ordinary):
            zarrtrail.restore(self._tracked / path)
        for project in self._projects:
            edit(project / path, "by hand", len(self.history))
        if is_refused and not self._is_ordinary:
            raise _PixelsAreLostError
        self._compare()
        self._run()

    def _on_deleted_snakemake_folder(self):
        self._delete(".snakemake")

    def _on_gc(self):
        if (self._tracked / "results").exists():
            zarrtrail.gc(self._tracked / "results", delete=True)

    def _on_renamed_project(self):
        self._tracked = self._tracked.rename(self._folder / f"tracked{len(self.history)}")
        self._on_gc()

    def _on_archived_result(self):
        path = self._random.choice(self._results)
        store = self._tracked / path
        if store.exists() and not any(file.is_symlink() for file in store.rglob("*")):
            self._archived.append(self._archive(path))
            self._delete(path)
            self._on_gc()

    def _on_restored_result(self):
        store = self._tracked / self._random.choice(self._results)
        if is_shallow(store):
            zarrtrail.restore(store)
            self._on_gc()
