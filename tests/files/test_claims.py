"""Claims: one holder at a time, no manual step after a death, and no commit by one taken for dead."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import zarrtrail
from stores import contents, copy_of, is_shallow, normalized, snapshot_of, write_image
from zarrtrail.files import claims, journal, lock, names
from zarrtrail.files.holders import Holder
from zarrtrail.files.workers import Workers
from zarrtrail.ngff.finder import find_stores
from zarrtrail.ngff.tree import Tree

ELSEWHERE = {"host": "node7", "space": "another"}


def plant(path, shared="", **changes):
    """The claim of some other holder."""
    token = path / "held" / shared / Holder.new(path.parent)._replace(**changes).name
    token.mkdir(parents=True)
    return token


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def is_free(path, **options):
    with lock.lease(path, wait=False, **options) as granted:
        return granted


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(claims, "SILENCE_SECONDS", 0.4)


COUNTING = """
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from zarrtrail.files import lock
def work(number, counter=Path(sys.argv[1])):
    with lock.lease(counter, alone=number % 2 == 0):
        found = int(counter.read_text())  # empty while another holder writes
        if number % 2 == 0:
            counter.write_text(str(found + 1))
list(ThreadPoolExecutor(4).map(work, range(100)))
"""


def test_processes_and_threads_take_turns(tmp_path):
    (counter := tmp_path / "counter").write_text("0")
    plant(tmp_path / "counter-claims", started="0")  # they all begin by taking over one dead claim
    for process in [python(COUNTING, counter) for _ in range(3)]:
        process.communicate()
        assert process.returncode == 0
    assert counter.read_text() == "150"
    assert os.listdir(tmp_path) == ["counter"]


def test_a_lease_is_shared_or_held_alone_and_leaves_nothing(tmp_path):
    with lock.lease(marker := tmp_path / names.POOL):
        assert (is_free(marker), is_free(marker, alone=True)) == (True, False)
    with lock.lease(marker, alone=True):
        assert (is_free(marker), is_free(marker, alone=True)) == (False, False)
    assert os.listdir(tmp_path) == []


HOLDING = """
import pathlib, sys, time
from zarrtrail.files import lock
with lock.lease(pathlib.Path(sys.argv[1])):
    print(flush=True)
    time.sleep(600)
"""


def test_a_stopped_process_keeps_its_claim_and_a_killed_one_loses_it_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "SILENCE_SECONDS", 0)
    with python(HOLDING, marker := tmp_path / "marker") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGSTOP)
        kept = not is_free(marker, alone=True)
        monkeypatch.undo()
        process.kill()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # nobody has reaped it yet
        assert kept and is_free(marker, alone=True)


@pytest.mark.parametrize("left", ["reused PID", "0.1.0's file", "half made", "litter", "empty"])
def test_what_a_crash_left_is_cleared_away(tmp_path, left):
    path = tmp_path / names.LOCK
    if left == "reused PID":
        plant(path, started="0")
    elif left == "half made":
        (path / "somebody/somebody").mkdir(parents=True)
    elif left == "litter":
        (plant(path, started="0") / ".DS_Store").touch()
        for folder in (path, path / "held"):
            (folder / ".DS_Store").touch()
    elif left == "empty":
        (path / "held/shared").mkdir(parents=True)
    else:
        path.touch()
    with lock.exclusive(path):
        assert len(os.listdir(path / "held")) == 1
    assert not os.listdir(tmp_path)


def test_a_claim_that_was_copied_with_its_store_holds_nothing(tmp_path):
    (store := tmp_path / "a.zarr").mkdir()
    plant(store / "other-claims", **ELSEWHERE)
    with lock.lease(store / "own", alone=True):
        copy = copy_of(store, tmp_path / "b.zarr")
        assert [is_free(copy / name) for name in ("own", "other")] == [True, True]
        assert [is_free(store / name) for name in ("own", "other")] == [False, False]


@pytest.mark.parametrize("skew", [-86400, 86400])
def test_another_node_is_judged_by_its_beats_and_not_by_its_clock(tmp_path, impatient, skew):
    token = plant(tmp_path / "marker-claims", "shared", **ELSEWHERE)
    entered = threading.Event()

    def enter():
        with lock.lease(tmp_path / "marker", alone=True):
            entered.set()

    with ThreadPoolExecutor() as pool:
        pool.submit(enter)
        for _ in range(50):
            os.utime(token, (time.time() + skew,) * 2)  # fails if the claim was taken over
            time.sleep(0.02)
        assert not entered.is_set()
    assert entered.is_set()


def test_a_dead_node_does_not_refuse_for_ever_those_who_do_not_wait(tmp_path, impatient):
    token = plant(tmp_path / "marker-claims", "shared", **ELSEWHERE)
    os.utime(token, (time.time() + 60,) * 2)
    assert not is_free(tmp_path / "marker", alone=True)
    os.utime(token, (1, 1))
    assert is_free(tmp_path / "marker", alone=True)


def test_a_holder_beats(tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "BEAT_SECONDS", 0.01)
    lock._start_beating.cache_clear()
    with lock.exclusive(tmp_path / "lock"):
        (token,) = (tmp_path / "lock/held").iterdir()
        os.utime(token, (1, 1))
        assert any(time.sleep(0.01) or token.stat().st_mtime > 1 for _ in range(1000))


def test_a_slow_waiter_does_not_clear_away_the_claim_of_a_faster_one(tmp_path, monkeypatch):
    plant(path := tmp_path / "lock", started="0")
    slow, fast, discard = claims.Claim(path), claims.Claim(path), claims._discard

    def overtaken(*arguments, **options):
        monkeypatch.undo()
        assert fast.acquire(wait=False)
        discard(*arguments, **options)

    monkeypatch.setattr(claims, "_discard", overtaken)
    assert not slow.acquire(wait=False)
    fast.check()


@pytest.mark.parametrize("name", ["normalize", "restore"])
def test_a_holder_that_was_taken_for_dead_changes_nothing_more(tmp_path, name):
    """It stands still before each rename or removal in turn, while a rival does the whole work."""
    raw = write_image(tmp_path / "raw.zarr", levels=1, chunks=(2, 16, 20))
    start, store, snapshot = copy_of(raw, tmp_path / "start/a.zarr"), tmp_path / "b/a.zarr", snapshot_of(raw)
    if name == "restore":
        normalized(start, raw)

    def operate():
        getattr(zarrtrail, name)(store, *[snapshot] * (name == "normalize"), threads=1)

    for pause in range(1, 100):
        shutil.rmtree(store, ignore_errors=True)
        copy_of(start, store)
        calls, left = [], {}

        def stalling(original, calls=calls, left=left, pause=pause):
            def stalled(*arguments, **options):
                if lock.own_claims() and (calls.append(1) or len(calls) == pause):
                    shutil.rmtree(store / names.LOCK / "held")
                    with ThreadPoolExecutor() as rival:
                        rival.submit(operate).result()
                    left.update(contents(store))
                return original(*arguments, **options)

            return stalled

        with pytest.MonkeyPatch.context() as patches:
            for call in ("replace", "unlink"):
                patches.setattr(os, call, stalling(getattr(os, call)))
            try:
                operate()
            except claims.LostClaimError as error:
                assert "run the command again" in str(error)
        if len(calls) < pause:
            break
        assert contents(store) == left
        assert is_shallow(store) == (name == "normalize")
        assert contents(zarrtrail.restore(store)) == contents(raw)
    assert pause > 5


def test_a_lost_lease_stops_the_commit_that_it_protects(tmp_path):
    (store := tmp_path / "a.zarr").mkdir()
    (store / "pixels").touch()
    with pytest.raises(claims.LostClaimError), lock.lease(tmp_path / "pool"), journal.changing(store):
        change = journal.Transaction(Tree(store), Workers(1))
        change.remove("pixels")
        change.commit(lambda: shutil.rmtree(tmp_path / "pool-claims"))
    assert os.listdir(store) == ["pixels"]


def test_only_the_holder_recovers_and_a_reader_waits_for_its_commit(tmp_path):
    store = write_image(tmp_path / "a.zarr")
    with ThreadPoolExecutor() as pool, journal.changing(store):
        (store / names.WORK).mkdir()
        (store / names.JOURNAL).write_text(json.dumps({"schema": 1, "moves": []}))
        pool.submit(journal.recover, store).result()
        reader = pool.submit(journal.refuse_if_interrupted, store)
        time.sleep(0.1)
        assert (store / names.JOURNAL).exists() and not reader.done()
    reader.result()


@pytest.mark.parametrize("call", ["mkdir", "rename", "scandir"])
def test_a_stale_file_handle_is_survived(tmp_path, monkeypatch, call):
    original = getattr(os, call)

    def stale(*arguments):
        monkeypatch.undo()
        if call == "rename":  # the server did it, and its answer was lost
            original(*arguments)
        raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))

    monkeypatch.setattr(os, call, stale)
    with lock.exclusive(tmp_path / "lock") as claim:
        claim.check()
    assert not os.listdir(tmp_path)


def test_folders_that_cannot_be_flushed_and_a_file_managers_litter(raw, result, monkeypatch):
    fsync = os.fsync

    def files_only(descriptor):
        if os.path.isdir(descriptor):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", files_only)
    (result / "0/.DS_Store").write_text("given back")
    full = contents(result)
    for _ in range(2):
        assert normalized(result, raw).result == "normalized"
        (result / names.STRAYS / ".DS_Store").touch()
        assert contents(zarrtrail.restore(result)) == full


def test_walks_pass_over_what_vanishes_or_is_not_ours(tmp_path, monkeypatch):
    store, scandir = write_image(tmp_path / "a.zarr"), os.scandir
    for folder in (tmp_path / "lost+found", tmp_path / "gone", store / "lost+found"):
        folder.mkdir()
    (tmp_path / "loop").symlink_to("loop")
    size = Tree(store).size()
    (store / "0/0.0.0.partial").write_text("another job's")

    def listing(path):
        if code := {"lost+found": errno.EACCES, "gone": errno.ESTALE}.get(Path(path).name):
            raise OSError(code, os.strerror(code))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", listing)
    assert find_stores(tmp_path) == [store]
    list((tree := Tree(store)).walk())
    (store / "0/0.0.0.partial").unlink()
    assert tree.size() == size
