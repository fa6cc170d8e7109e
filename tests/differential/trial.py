"""One random pipeline in two projects, with and without the two lines, taken through one random history."""

import shutil
import signal
from collections import Counter
from random import Random

import zarrtrail
from differential import steps
from differential.engine import arguments, snakemake
from differential.shapes import Pipeline
from stores import is_shallow

MODES = ("shallow", "smallest", "linked", "full")


def _state(folder):
    return {file: (file.stat().st_mode, file.stat().st_mtime_ns) for file in folder.rglob("*")}


class Trial:
    def __init__(self, folder, seed):
        self._folder, self._random = folder, Random(seed)
        self._pipeline, self._mode = Pipeline(self._random), MODES[seed % len(MODES)]
        self._plain, self._tracked = folder / "plain", folder / "tracked"
        self._samples, self._archived, self._read_only = [], [], self._random.random() < 0.5
        self.history, self.seen = [], Counter()

    def play(self, length):
        events = [name for name in vars(Trial) if name.startswith("_on_")]
        for event in ["_on_new_sample", *self._random.choices(events, k=length)]:
            self.history.append(event.removeprefix("_on_"))
            getattr(self, event)()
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
        status, log = snakemake(project, arguments(cores), killed_at)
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
        assert _state(self._tracked / "data") == raw

    def _contents(self, store, sources=()):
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
        for store, expected in self._archived:
            assert self._contents(store, [self._tracked]) == expected, store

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
            moved = store.rename(self._folder / f"archived{len(self.history)}.zarr")
            self._archived.append((moved, steps.contents(self._plain / path)))
            self._delete(path)
            self._on_gc()

    def _on_restored_result(self):
        store = self._tracked / self._random.choice(self._results)
        if is_shallow(store):
            zarrtrail.restore(store)
            self._on_gc()
