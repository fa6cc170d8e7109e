"""Crashes, full disks, signals and rivals: the same command again finishes, and nothing is lost."""

import errno
import fcntl
import itertools
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import zarr
from zarr.storage import LocalStore

import zarrtrail
from crashes import full_disk_at, killed_at
from stores import (
    add_label,
    cli,
    contents,
    copy_of,
    edit_ngff,
    is_shallow,
    normalized,
    pixels,
    snapshot_of,
    steps,
    user_steps,
    write_image,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*(Consolidated|fork)")


class Scene:
    """A result with an inherited label, a new one, a stray file and consolidated metadata."""

    def __init__(self, folder, zarr_format):
        self.raw = write_image(folder / "work/raw.zarr", zarr_format=zarr_format, chunks=(1, 16, 20))
        add_label(self.raw, chunks=(16, 20), levels=1)
        self.results = folder / "results"
        self.result = copy_of(self.raw, self.results / "result.zarr")
        add_label(self.result, "new", seed=1, levels=1, chunks=(16, 20))
        zarr.consolidate_metadata(LocalStore(self.result))
        (self.result / "0/notes.txt").write_text("mine")
        self.snapshot, self.whole, self.output = (
            snapshot_of(self.raw),
            contents(self.result),
            self.results / "copy.zarr",
        )

    def normalize(self):
        pinning = {"volatile": self.raw.parent, "pool": self.results / "pool"}
        return zarrtrail.normalize(self.results, self.snapshot, threads=1, **pinning)

    def restore(self):
        zarrtrail.restore(self.result, threads=1)

    def restore_to(self):
        zarrtrail.restore(self.result, self.output, threads=1)

    def record(self):
        zarrtrail.record(self.result, "tool", "1", name="step", inputs=[self.raw], threads=1)

    def assert_no_reader_sees_fill(self):
        for store, consolidated in itertools.product((self.result, self.output), (None, False)):
            if store.exists():
                level = zarr.open_group(LocalStore(store), mode="r", use_consolidated=consolidated).get("0")
                assert level is None or (level[...] == pixels()).all()


@pytest.mark.slow
@pytest.mark.parametrize("interrupted", [killed_at, full_disk_at])
@pytest.mark.parametrize("name", ["normalize", "restore", "restore_to", "record"])
def test_an_interruption_at_every_write(tmp_path, zarr_format, name, interrupted):
    scene, operation = (scene := Scene(tmp_path, zarr_format)), getattr(scene, name)
    if name.startswith("restore"):
        scene.normalize()
    start = copy_of(scene.results, tmp_path / "start")
    operation()
    expected = scene.whole if name != "record" else None
    for number in itertools.count(1):
        shutil.rmtree(scene.results)
        copy_of(start, scene.results)
        if not interrupted(number, operation):
            break
        scene.assert_no_reader_sees_fill()
        operation()
        assert not [*scene.results.rglob("*.zarrtrail-work"), *scene.results.glob("*.zarrtrail-partial")]
        assert is_shallow(scene.result) == (name in ("normalize", "restore_to"))
        final = scene.output if name == "restore_to" else zarrtrail.restore(scene.result, threads=1)
        assert len(steps(final)) == 1
        if expected:
            assert contents(final) == expected
        else:
            assert user_steps(final) == user_steps(final / "labels/new") == ["step"]
            assert contents(final).keys() == scene.whole.keys()
    assert number > 10


@pytest.mark.slow
def test_a_full_disk_leaves_the_result_full_or_shallow_but_never_half(tmp_path):
    scene = Scene(tmp_path, 2)
    start = copy_of(scene.results, tmp_path / "start")
    for number in itertools.count(1):
        shutil.rmtree(scene.results)
        copy_of(start, scene.results)
        if not full_disk_at(number, scene.normalize):
            break
        assert zarrtrail.verify(scene.result).ok
        assert is_shallow(scene.result) or contents(scene.result) == scene.whole


def test_a_crash_then_a_damaged_source_undoes_the_drop(tmp_path):
    scene = Scene(tmp_path, 2)
    operation = lambda: zarrtrail.normalize(scene.result, scene.snapshot, stable=scene.raw.parent, threads=1)  # noqa: E731
    assert any(killed_at(n, operation) and not (scene.result / "0").exists() for n in range(1, 200))
    assert "interrupted" in zarrtrail.verify(scene.result).stores[0].problems[0]
    shutil.rmtree(scene.raw)
    assert operation().artifacts[0].result == "kept-full"
    assert contents(scene.result) == scene.whole


def test_an_edit_after_a_crash_is_not_overwritten(tmp_path):
    scene = Scene(tmp_path, 2)
    operation = lambda: zarrtrail.normalize(scene.result, scene.snapshot, threads=1)  # noqa: E731
    assert any(killed_at(n, operation) and not (scene.result / "0").exists() for n in range(1, 200))
    edit_ngff(scene.result, lambda attributes: attributes.update(mine=1))
    assert "was edited after an interrupted change" in operation().artifacts[0].reason
    assert '"mine"' in (scene.result / ".zattrs").read_text()


PAUSING = """
import itertools, os, sys, time
from zarrtrail.cli import main
count, replace, pause_at = itertools.count(1), os.replace, int(sys.argv.pop(1))
def pausing(*arguments):
    replace(*arguments)
    if next(count) == pause_at:
        print("paused", flush=True)
        for _ in range(6000):  # a signal that comes just before a sleep waits for its end
            time.sleep(0.1)
os.replace = pausing
main()
"""


@pytest.mark.parametrize("signals", [[signal.SIGKILL], [signal.SIGTERM] * 2, [signal.SIGINT]], ids=str)
@pytest.mark.slow
def test_real_signals_again_and_again(tmp_path, signals):
    scene = Scene(tmp_path, 2)
    commands = [["normalize", scene.result, "--snapshot", scene.snapshot], ["restore", scene.result]]
    for command, shallow in zip(commands, (True, False), strict=True):
        for pause_at in (9 if shallow else 6, 3):  # the second falls into the recovery from the first
            arguments = [sys.executable, "-c", PAUSING, str(pause_at), *command]
            with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
                assert process.stdout.readline() == "paused\n"
                for number in signals:
                    process.send_signal(number)
            assert process.returncode
            scene.assert_no_reader_sees_fill()
        cli(*command)
        assert is_shallow(scene.result) == shallow
    assert contents(scene.result) == scene.whole


def test_processes_on_one_store_take_turns(tmp_path):
    scene = Scene(tmp_path, 3)
    recording = [
        ["record", scene.result, "--software", "t", "--software-version", "1", "--name", n] for n in range(8)
    ]
    normalizing = [["normalize", scene.result, "--snapshot", scene.snapshot]] * 2
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda command: cli(*command), normalizing + recording))
    assert sorted(user_steps(scene.result)) == list("01234567")
    assert len(steps(scene.result)) == 9
    assert contents(zarrtrail.restore(scene.result)).keys() == scene.whole.keys()


def test_a_file_system_that_refuses_advisory_locks_loses_no_feature(raw, result, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    for name in ("flock", "lockf", "fcntl"):
        monkeypatch.setattr(fcntl, name, unsupported)
    assert normalized(result, raw).result == "normalized"
    assert contents(zarrtrail.restore(result)) == contents(raw)
