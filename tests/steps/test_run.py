"""`zarrtrail run`, with real commands, links and signals."""

import hashlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import pytest

import zarrtrail
from stores import (
    add_label,
    cli,
    contents,
    copy_of,
    files,
    inodes,
    is_shallow,
    pixels,
    referring,
    steps,
    user_steps,
    write_image,
    write_plate,
)
from zarrtrail.models.errors import InputError, RefusedError

COPY = ["cp", "-RL", "in.zarr", "out.zarr"]
STEP = ["--mode", "shallow", "--input", "in.zarr", "--output", "out.zarr"]


@pytest.fixture
def task(tmp_path, monkeypatch):
    """A task's folder in a work directory, as the working folder."""
    folder = tmp_path / "work" / "task"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def source(tmp_path):
    return write_image(tmp_path / "data" / "raw.zarr")


def shallow_copy(source, target):
    assert referring(copy_of(source, target), source).result == "normalized"
    return target


@pytest.fixture
def upstream(tmp_path, source):
    """An earlier task's shallow result."""
    return shallow_copy(source, tmp_path / "work" / "earlier" / "result.zarr")


@pytest.fixture
def staged(task, upstream):
    """`in.zarr` is a link to a shallow store. It must be so again afterwards, with that store untouched."""
    Path("in.zarr").symlink_to("../earlier/result.zarr")
    before = files(upstream.parent)
    yield Path("in.zarr")
    assert os.readlink(task / "in.zarr") == "../earlier/result.zarr"
    assert files(upstream.parent) == before
    assert not list(task.glob(".zarrtrail*"))


def sh(script, *arguments):
    return ["sh", "-ec", script, "sh", *arguments]


def run(command, inputs="in.zarr", outputs="out.zarr", **options):
    """Most tests are about saving space, so the mode is `shallow`, and the raw data is stable."""
    data = [folder / "data" for folder in Path.cwd().parents if (folder / "data/raw.zarr").exists()]
    done = zarrtrail.run(command, inputs, outputs, **{"mode": "shallow", "stable": data} | options)
    assert done.status == 0
    return done.summary


def chunks(store):
    return {name: data for name, data in contents(store).items() if isinstance(data, bytes)}


def restored_chunks(store, tmp_path):
    return chunks(zarrtrail.restore(store, tmp_path / f"restored-{Path(store).name}"))


@pytest.fixture
def start():
    """Starts the real command, and returns once the step has printed a line."""
    started = []

    def starting(command, options=STEP, **keywords):
        process = subprocess.Popen(
            [sys.executable, "-m", "zarrtrail", "run", *options, "--", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            **keywords,
        )
        started.append(process)
        assert process.stdout.readline() == "ready\n"
        return process

    yield starting
    for process in started:
        process.kill()
        process.wait()
        process.stdout.close()
        with suppress(BrokenPipeError):
            process.stdin.close()


def test_records_and_normalizes_through_a_staged_link(task, raw, tmp_path):
    Path("in.zarr").symlink_to(raw)
    Path("model.txt").write_text("weights")
    before = files(raw)
    named = ["--name", "it's a copy", "--software", "cp", "--software-version", "9.1", "--param", "n=2"]

    done = cli("run", *STEP, "--input", "model.txt", "--stable", raw, *named, "--json", "--", *COPY)

    (artifact,) = json.loads(done.stdout)["artifacts"]
    assert (artifact["path"], artifact["result"]) == ("out.zarr", "normalized")
    assert artifact["sources"] == [str(raw)]
    step, check = steps("out.zarr")
    assert (step["name"], step["parameters"], step["zarrtrail:command"]) == ("it's a copy", {"n": 2}, COPY)
    assert step["software"] == {"name": "cp", "version": "9.1"}
    assert [item["uri"] for item in step["inputs"]] == [raw.as_uri(), (task / "model.txt").as_uri()]
    assert datetime.fromisoformat(step["started"]) <= datetime.fromisoformat(step["ended"])
    assert check["software"]["name"] == "zarrtrail"
    assert restored_chunks("out.zarr", tmp_path) == chunks(raw)
    assert files(raw) == before


def test_the_command_keeps_its_streams_descriptors_and_options(task, source):
    reading, writing = os.pipe()
    os.write(writing, b"piped ")
    os.close(writing)
    command = sh(f'cat /dev/fd/{reading} -; echo "$1" >&2; touch out.csv', "--json")
    done = cli("run", "--input", source, "--output", "out.csv", *command, input="typed", pass_fds=[reading])
    os.close(reading)
    assert done.stdout == "piped typed"
    assert done.stderr == "--json\n"


def test_changed_pixels_stay_full(task, source, tmp_path):
    changed = write_image(tmp_path / "changed.zarr", pixels(seed=1))
    (outcome,) = run(["cp", "-R", changed, "out.zarr"], source, name="correct").artifacts
    assert outcome.result == "kept-full"
    assert chunks("out.zarr") == chunks(changed)
    assert user_steps("out.zarr") == ["correct"]


def test_credentials_in_the_command_are_masked(task, source):
    run(sh('cp -R "$1" out.zarr', source, "--password", "hunter2hunter2"), source)
    assert not any(b"hunter2" in path.read_bytes() for path in task.rglob("*") if path.is_file())


def test_a_chain_keeps_its_history_and_points_at_the_real_pixels(task, source):
    run(["cp", "-R", source, "first.zarr"], source, "first.zarr", name="first")
    Path("in.zarr").symlink_to("first.zarr")
    (outcome,) = run(COPY, name="second").artifacts
    assert outcome.sources == (str(source),)
    assert user_steps("out.zarr") == ["first", "second"]


def test_a_failure_of_ours_keeps_the_output_and_the_status(task, source):
    command = sh('cp -R "$1" out.zarr; echo "{" > out.zarr/.zattrs', source)
    done = cli("run", "--input", source, "--output", "out.zarr", "--", *command)
    assert "zarrtrail failed" in done.stderr
    assert Path("out.zarr/0/0.0.0").read_bytes() == (source / "0/0.0.0").read_bytes()


class TestShallowInput:
    def test_is_full_for_the_command(self, staged, source, tmp_path):
        (outcome,) = run(sh("test ! -L in.zarr; cp -R in.zarr out.zarr; cp -R in.zarr seen.zarr")).artifacts
        assert chunks("seen.zarr") == chunks(source)
        assert (outcome.result, outcome.sources) == ("normalized", (str(source),))
        assert restored_chunks("out.zarr", tmp_path) == chunks(source)

    @pytest.mark.parametrize("misuse", ["echo x > in.zarr/0/0.0.0", "rm -r in.zarr", "mv in.zarr moved"])
    def test_is_private(self, staged, source, misuse):
        before = files(source)
        assert not run(sh(f"cp -R in.zarr out.zarr; {misuse}")).problems
        assert files(source) == before

    @pytest.mark.parametrize("is_link", [True, False])
    def test_keeps_what_the_command_wrote_into_it(self, staged, upstream, task, caplog, is_link):
        given = staged if is_link else upstream
        run(sh('cp -R "$1" out.zarr; echo 1 > "$1/table.csv"', given), given)
        (table,) = task.glob("*.zarrtrail-changed-*/table.csv")
        assert table.parent.name in caplog.text

    def test_is_restored_once_however_it_is_spelled(self, staged, task):
        run(COPY, ["in.zarr", "./in.zarr/", task / "in.zarr"])
        assert len(steps("out.zarr")[-2]["inputs"]) == 1

    def test_with_a_changed_source_stops_the_command(self, staged, source):
        write_image(source, pixels(seed=1))
        assert "has changed" in cli("run", *STEP, "--", "touch", "ran", status=1).stderr
        assert not Path("ran").exists()

    @pytest.mark.parametrize(
        "script", ['cp -R "$1" out.zarr', 'cp -R "${2#--in=}" out.zarr', 'cp -R "$3/.." out.zarr']
    )
    def test_that_is_no_link_is_replaced_in_the_arguments(self, task, upstream, source, script):
        before = files(upstream.parent)
        command = sh(script, os.path.relpath(upstream), f"--in={upstream}", f"{upstream}/0")
        (outcome,) = run(command, upstream).artifacts
        assert outcome.sources == (str(source),)
        assert steps("out.zarr")[-2]["zarrtrail:command"] == command
        assert os.listdir() == ["out.zarr"]
        assert files(upstream.parent) == before

    def test_that_the_command_cannot_be_led_to_is_refused(self, task, upstream):
        with pytest.raises(RefusedError, match="zarrtrail restore"):
            run(sh(f"cd {upstream.parent}; cp -R result.zarr {task}/out.zarr"), upstream)
        assert os.listdir() == []

    def test_is_replaced_in_a_script(self, task, upstream, source):
        run(sh(f"cp -R {upstream} out.zarr"), upstream, mode="full")
        assert chunks("out.zarr") == chunks(source)

    def test_behind_a_link_elsewhere_leaves_that_link_alone(self, task, upstream):
        link = upstream.with_name("link.zarr")
        link.symlink_to(upstream)
        before = files(upstream.parent)
        run(
            sh(
                f'cd {link.parent}; test -L link.zarr; cd {task}; test -f "$1/0/0.0.0"; cp -R "$1" out.zarr',
                link,
            ),
            link,
        )
        assert files(upstream.parent) == before

    def test_is_not_restored_inside_a_store(self, upstream, tmp_path, monkeypatch):
        monkeypatch.chdir(upstream)
        before = files(upstream)
        with pytest.raises(RefusedError, match="working folder"):
            run(["cp", "-R", upstream, tmp_path / "out.zarr"], upstream, tmp_path / "out.zarr")
        assert files(upstream) == before

    def test_that_is_part_of_a_plate_is_refused(self, task, tmp_path):
        plate = write_plate(tmp_path / "plate.zarr")
        image = shallow_copy(plate, tmp_path / "earlier" / "plate.zarr") / "A/1/0"
        with pytest.raises(RefusedError, match="Name the root"):
            run(["cp", "-R", image, "out.zarr"], image)

    @pytest.mark.parametrize("spelled", ["in.zarr", "links"])
    def test_is_not_taken_from_another_run(self, staged, start, upstream, spelled):
        Path("links").mkdir()
        Path("links/in.zarr").symlink_to(upstream)
        link = "links/in.zarr" if spelled == "links" else spelled
        shallow = ["--mode", "shallow"]
        first = start(
            sh(f"echo ready; read go; cp -R {link} out.zarr"),
            [*shallow, "--input", spelled, "--output", "out.zarr"],
        )
        command = [*shallow, "--input", link, "--output", "other.zarr", "--", "cp", "-R", link, "other.zarr"]
        with subprocess.Popen(
            [sys.executable, "-c", WAITING, "run", *command], stdout=subprocess.PIPE
        ) as second:
            assert second.stdout.readline() == b"ready\n"
            first.communicate("go\n", timeout=120)
            second.communicate(timeout=120)
        assert (first.returncode, second.returncode) == (0, 0)
        assert is_shallow("out.zarr") and is_shallow("other.zarr")


# Says "ready" whenever the process pauses, which it only does to wait for a claim.
WAITING = """
import os, time
from zarrtrail.cli import main
time.sleep = lambda seconds, sleep=time.sleep: os.write(1, b"ready\\n") and sleep(seconds)
main()
"""


class TestLinks:
    VIEW = 'mkdir -p "$2/0"; cp "$1"/.z[ag]* "$2"; cp "$1/0/.zarray" "$2/0"; ln -sr "$1"/0/0.* "$2/0"'

    def test_into_a_staged_copy_become_files(self, staged, source):
        run(sh(self.VIEW, "in.zarr", "out.zarr"), mode="full")
        assert Path("out.zarr/0/0.0.0").read_bytes() == (source / "0/0.0.0").read_bytes()

    def test_into_another_output_keep_that_full(self, task, source):
        command = sh(f'cp -R "$3" "$1"; {self.VIEW}', "a.zarr", "view.zarr", source)
        outcome, _ = run(command, source, ["a.zarr", "view.zarr"]).artifacts
        assert "view.zarr leads into it" in outcome.reason
        assert Path("view.zarr/0/0.0.0").read_bytes() == (source / "0/0.0.0").read_bytes()


def test_a_zip_and_a_plain_file_are_outputs_too(task, source):
    Path("params.yaml").write_text("sigma: 2.5\n")
    pack = f'echo 1 > table.csv; cd "$1"; {sys.executable} -m zipfile -c "$2" .zattrs .zgroup 0 1'
    command = sh(pack, source, task / "out.zarr.zip")
    assert not run(command, source, ["out.zarr.zip", "table.csv"], params_file="params.yaml").problems
    (step,) = zarrtrail.log("out.zarr.zip")
    assert step["parameters"] == {"sigma": 2.5}
    assert step["outputs"][-1]["checksum"] == "sha256:" + hashlib.sha256(b"1\n").hexdigest()


def test_by_default_the_result_is_an_ordinary_store(task, source):
    done = cli("run", "--input", source, "--output", "out.zarr", "--", "cp", "-R", source, "out.zarr")
    assert "--stable for the raw data, with --mode shallow, would save" in done.stderr
    assert (chunks("out.zarr"), os.listdir()) == (chunks(source), ["out.zarr"])
    assert [file.name for file in Path("out.zarr").glob(".[b-z][a-z]*-*")] == [".zarrtrail-outcome.json"]
    assert all(
        file.stat().st_nlink == 1 and file.stat().st_mode & 0o200 for file in Path("out.zarr").rglob("*.0")
    )


def test_biomeros_settings_ask_for_a_shallow_store(task, source):
    assert zarrtrail.run(["cp", "-R", source, "out.zarr"], source, "out.zarr", contract=1).status == 0
    assert Path("out.zarr/.biomero-shallow.json").exists()


def test_a_stable_place_that_holds_the_output_is_refused_before_the_command(task, source, tmp_path):
    with pytest.raises(InputError, match="holds the result"):
        run(["touch", "ran"], source, stable=tmp_path)
    assert os.listdir() == []


def test_a_linked_input_is_private_for_the_command(task, source):
    for name in ("in.zarr", "sibling.zarr"):
        run(["cp", "-R", source, name], source, name, mode="linked")
    assert inodes("in.zarr") == inodes("sibling.zarr")
    run(sh('cp -R "$1" out.zarr; echo x > out.zarr/0/0.0.1; echo x > "$1/0/0.0.0"', "in.zarr"), mode=None)
    assert chunks("in.zarr") == chunks("sibling.zarr") == chunks(source)


class TestFolderInput:
    @pytest.fixture
    def folder(self, tmp_path, source):
        folder = tmp_path / "work" / "batch"
        shallow_copy(source, folder / "day 1" / "shallow.zarr")
        write_image(folder / "full.zarr", pixels(seed=1))
        (folder / "layout.csv").write_text("well\n")
        before = files(folder)
        yield folder
        assert files(folder) == before

    @pytest.mark.parametrize("staging", ["link", "links", "none"])
    def test_gives_each_of_its_stores(self, task, folder, source, staging):
        given = folder if staging == "none" else Path("stores")
        if staging == "link":
            given.symlink_to(folder)
        elif staging == "links":
            (given / "day 1").mkdir(parents=True)
            for name in ("day 1/shallow.zarr", "full.zarr", "layout.csv"):
                (given / name).symlink_to(folder / name)

        summary = run(sh('cp -RL "$1" out; test -f "out/day 1/shallow.zarr/0/0.0.0"', given), given, "out")

        assert {outcome.path: outcome.sources for outcome in summary.artifacts} == {
            "out/day 1/shallow.zarr": (str(source),),
            "out/full.zarr": (str(task / "out/zarrtrail/sources"),),
        }
        assert sorted(os.listdir("out")) == ["day 1", "full.zarr", "layout.csv", "zarrtrail"]
        assert (given / "day 1/shallow.zarr").samefile(folder / "day 1/shallow.zarr")
        assert not list(task.glob(".zarrtrail*"))

    def test_is_no_place_for_the_output(self, task, folder):
        Path("stores").symlink_to(folder)
        with pytest.raises(RefusedError, match="overlaps"):
            run(["cp", "-R", "stores/full.zarr", "stores/new.zarr"], "stores", "stores/new.zarr")


class TestInputsAreNotChanged:
    @pytest.mark.parametrize("output", ["in.zarr/labels/new", "../earlier", "../../data/raw.zarr"])
    def test_by_an_output_that_overlaps_them_or_their_sources(self, staged, output):
        with pytest.raises(RefusedError, match="overlaps"):
            run(["touch", "ran"], outputs=output, stable=())
        assert not Path("ran").exists()

    def test_by_a_pool_in_them(self, task, source):
        with pytest.raises(RefusedError, match="pool"):
            run(["true"], source, volatile=source.parent, pool=source / "pool")

    def test_by_recording_into_a_link(self, task, source):
        before = files(source)
        (outcome,) = run(["ln", "-s", source, "out.zarr"], source).artifacts
        assert (outcome.result, "link" in outcome.reason) == ("kept-full", True)
        assert files(source) == before

    def test_and_a_command_that_does_it_is_reported_and_not_relied_on(self, task, source):
        Path("in.zarr").symlink_to(source)
        command = sh("cp -RL in.zarr out.zarr; touch in.zarr/notes.txt")
        done = cli("run", *STEP, "--stable", source, "--", *command)
        assert f"{source}: this input was modified while the command ran" in done.stderr
        shutil.rmtree(source)
        assert chunks(zarrtrail.restore("out.zarr")).keys() >= {"0/0.0.0", "1/0.0.0"}


class TestVolatileSource:
    @pytest.fixture
    def temporary(self, task, source):
        Path("in.zarr").symlink_to(copy_of(source, task.with_name("earlier") / "full.zarr"))
        return Path("in.zarr").resolve()

    def test_is_pinned_and_outlives_the_work_directory(self, task, temporary, source, tmp_path, monkeypatch):
        before = files(temporary)
        cli("run", *STEP, "--volatile", task.parent, "--pool", tmp_path / "pool", "--", *COPY)
        assert files(temporary) == before
        published = copy_of("out.zarr", tmp_path / "results" / "out.zarr")
        monkeypatch.chdir(tmp_path)
        shutil.rmtree(task.parent)
        assert is_shallow(published)
        assert restored_chunks(published, tmp_path) == chunks(source)

    def test_keeps_the_result_full_without_a_pool(self, task, temporary, source):
        (outcome,) = run(COPY, volatile=task.parent).artifacts
        assert "--pool" in outcome.reason
        assert chunks("out.zarr") == chunks(source)

    def test_keeps_the_result_full_if_the_pool_cannot_be_made(self, task, temporary, source, tmp_path):
        (tmp_path / "file").touch()
        assert run(COPY, volatile=task.parent, pool=tmp_path / "file" / "pool").problems
        assert chunks("out.zarr") == chunks(source)

    def test_is_not_pinned_in_a_volatile_pool(self, task, temporary):
        with pytest.raises(InputError, match="would vanish"):
            run(COPY, volatile=task.parent, pool=task.parent / "pool")

    def test_is_not_changed_through_its_pin_by_a_rerun(self, task, temporary, source, tmp_path):
        run(COPY, volatile=task.parent, pool=tmp_path / "pool")
        other = write_image(tmp_path / "other.zarr", pixels(seed=1))
        run(["cp", "-R", f"{other}/.", temporary], [], temporary)
        assert restored_chunks("out.zarr", tmp_path) == chunks(source)


class TestExistingOutput:
    def test_is_full_when_the_command_writes_over_it(self, task, source, tmp_path):
        command = ["cp", "-R", f"{source}/.", "out.zarr"]
        run(command, source, name="copy")
        (outcome,) = run(command, source, name="copy").artifacts
        assert (outcome.result, outcome.failed) == ("normalized", False)
        assert user_steps("out.zarr") == ["copy"]
        assert restored_chunks("out.zarr", tmp_path) == chunks(source)

    def test_may_be_replaced_after_its_source_has_changed(self, task, source, tmp_path):
        command = sh('rm -rf out.zarr; cp -R "$1" out.zarr', source)
        run(command, source)
        write_image(source, pixels(seed=1))
        run(command, source)
        assert restored_chunks("out.zarr", tmp_path) == chunks(source)

    def test_gets_no_step_that_did_not_write_it(self, task, source):
        run(["cp", "-R", source, "out.zarr"], source, name="copy")
        run(["true"], source, name="nothing")
        assert user_steps("out.zarr") == ["copy"]
        assert is_shallow("out.zarr")

    @pytest.mark.parametrize("output", ["out", "out/a.zarr/0"])
    def test_in_or_around_an_output_is_full_for_the_command(self, task, source, output):
        for name in "ab":
            run(["sh", "-c", f"mkdir -p out; cp -R {source} out/{name}.zarr"], source, "out", name=name)
        assert is_shallow("out/a.zarr") and user_steps("out/a.zarr") == ["a"]
        run(sh("mkdir -p out/a.zarr/0; cp out/a.zarr/0/0.0.1 out/a.zarr/0/0.0.0"), source, output)
        assert chunks("out/a.zarr") == chunks(source) | {"0/0.0.0": chunks(source)["0/0.0.1"]}
        assert is_shallow("out/b.zarr") and user_steps("out/b.zarr") == ["b"]

    def test_behind_a_link_is_full_for_the_command(self, task, source, upstream):
        Path("out.zarr").symlink_to(upstream)
        run(["test", "-f", "out.zarr/0/0.0.0"], source)
        assert chunks(upstream) == chunks(source)  # it stays full, as a link leads into it

    def test_in_an_output_folder_is_left_alone(self, task, source):
        earlier = add_label(copy_of(source, task / "out" / "earlier.zarr")).parents[1]
        before = files(earlier)
        (outcome,) = run(["cp", "-R", source, "out/new.zarr"], source, "out").artifacts
        assert (outcome.path, outcome.result) == ("out/new.zarr", "normalized")
        assert files(earlier) == before


class TestFailure:
    @pytest.mark.parametrize(("ending", "status"), [("exit 3", 3), ("kill -KILL $$", 137)])
    def test_is_passed_on_and_records_nothing(self, staged, ending, status):
        cli("run", *STEP, "--", *sh(f"cp -R in.zarr out.zarr; cp -R in.zarr seen; {ending}"), status=status)
        assert contents("out.zarr") == contents("seen")
        assert steps("out.zarr") == steps("seen")

    @pytest.mark.parametrize(("program", "status"), [("./absent", 127), ("./in.zarr/.zattrs", 126)])
    def test_to_start_has_the_status_of_a_shell(self, staged, program, status):
        assert f"cannot run {program}" in cli("run", *STEP, "--", program, status=status).stderr

    def test_to_write_the_output_is_an_error(self, staged):
        assert "did not write the output out.zarr" in cli("run", *STEP, "--", "true", status=2).stderr

    @pytest.mark.parametrize(
        "wrong", [{"inputs": "absent.zarr"}, {"inputs": ""}, {"volatile": "absent"}, {"task_id": "7"}]
    )
    def test_of_the_arguments_comes_before_the_command(self, task, wrong):
        with pytest.raises(InputError):
            run(["touch", "ran"], **{"inputs": [], **wrong})
        assert os.listdir() == []


# Ends the process with a signal at its Nth rename: each is a moment at which the files' state changes.
INTERRUPTED = """
import itertools, os, sys
from zarrtrail.cli import main
number, moment, count, rename = int(sys.argv.pop(1)), int(sys.argv.pop(1)), itertools.count(1), os.rename
def interrupting(*paths):
    if next(count) == moment:
        os.kill(os.getpid(), number)
    rename(*paths)
os.rename = interrupting
main()
"""


def interrupted(number, moment, command):
    words = [
        sys.executable,
        "-c",
        INTERRUPTED,
        str(int(number)),
        str(moment),
        "run",
        *STEP,
        "--stable",
        "../../data",
        "--",
        *command,
    ]
    done = subprocess.run(words, capture_output=True, text=True, timeout=120)
    assert "Traceback" not in done.stderr
    return done.returncode


# A shell's `trap ...; read` can sleep through a signal that comes just before the read.
COPYING_AT_SIGNAL = """
import shutil, signal, sys
awaited = [signal.Signals["SIG" + sys.argv[1]]]
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print("ready", flush=True)
signal.sigwait(awaited)
shutil.copytree("in.zarr", sys.argv[2])
"""


def copying_at(name, target="out.zarr"):
    """A step that waits for the signal, copies its input and exits 0."""
    return [sys.executable, "-c", COPYING_AT_SIGNAL, name, target]


class TestSignals:
    @pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT"])
    def test_reach_the_children_of_a_shell(self, staged, start, name):
        process = start(sh('ulimit -c 0; "$@"; touch finished', *copying_at(name, "saved.zarr")))
        process.send_signal(number := signal.Signals[f"SIG{name}"])
        assert process.wait(120) == 128 + number
        assert Path("saved.zarr/0/0.0.0").exists()
        assert not Path("finished").exists()

    def test_a_stopped_command_that_exits_0_has_failed(self, staged, start):
        process = start(copying_at("TERM"))
        process.terminate()
        assert process.wait(120) == 143
        assert (user_steps("out.zarr"), is_shallow("out.zarr")) == ([], False)

    @pytest.mark.parametrize("name", ["USR1", "USR2"])
    def test_a_warning_signal_ends_nothing(self, staged, start, name):
        process = start(copying_at(name))
        process.send_signal(signal.Signals[f"SIG{name}"])
        assert process.wait(120) == 0
        assert is_shallow("out.zarr")

    def test_nohup_is_respected(self, staged, start):
        command = sh("echo ready; read go; cp -R in.zarr out.zarr")
        process = start(command, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
        process.send_signal(signal.SIGHUP)
        process.communicate("go\n", timeout=120)
        assert process.returncode == 0

    def test_suspending_suspends_the_command(self, staged, start):
        process = start(copying_at("CONT"))
        process.send_signal(signal.SIGTSTP)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        process.send_signal(signal.SIGCONT)
        assert process.wait(120) == 0

    def test_while_restoring_start_no_command(self, staged):
        assert interrupted(signal.SIGTERM, 1, COPY) == 143
        assert os.listdir() == ["in.zarr"]

    def test_handlers_are_given_back(self, task, source):
        before = signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)
        run(["cp", "-R", source, "out.zarr"], source)
        assert (signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)) == before


class TestKill:
    @staticmethod
    def kill(process):
        process.kill()
        # The pipe ends once no process of the step is left to hold it.
        assert select.select([process.stdout], [], [], 60)[0]
        assert process.stdout.read() == ""

    def test_takes_the_command_along_and_a_rerun_cleans_up(self, staged, start, source):
        self.kill(start(sh("(echo ready; read never); echo survived")))
        assert not staged.is_symlink()
        assert run(COPY).artifacts[0].sources == (str(source),)
        assert sorted(os.listdir()) == ["in.zarr", "out.zarr"]

    @pytest.mark.slow
    def test_at_any_rename_is_completed_by_a_rerun(self, staged, source, tmp_path):
        command, moment = sh("mkdir -p out.zarr; cp -R in.zarr/. out.zarr"), 1
        while status := interrupted(signal.SIGKILL, moment, command):
            assert status == -signal.SIGKILL
            assert not run(command, name="copy").problems
            assert (staged.is_symlink(), sorted(os.listdir())) == (True, ["in.zarr", "out.zarr"])
            assert (user_steps("out.zarr"), is_shallow("out.zarr")) == (["copy"], True)
            assert chunks(zarrtrail.restore("out.zarr")) == chunks(source)
            shutil.rmtree("out.zarr")
            moment += 1
        assert moment > 5

    def test_leaves_no_copy_of_an_unlinked_input_after_a_rerun(self, task, upstream, start):
        command = sh('echo ready; read go; cp -R "$1" out.zarr', upstream)
        options = ["--input", upstream, "--output", "out.zarr"]
        self.kill(start(command, options))
        assert list(task.glob(".zarrtrail-input-*/result.zarr"))
        cli("run", *options, "--", *command, input="go\n")
        assert os.listdir() == ["out.zarr"]

    def test_never_costs_what_was_put_in_the_place_of_the_link(self, staged, start, task):
        self.kill(start(sh("echo ready; read never")))
        (staged / "notes.txt").write_text("mine")
        assert "had changed" in cli("run", *STEP, "--", *COPY).stderr
        assert [file.read_text() for file in task.glob("in.zarr.*/notes.txt")] == ["mine"]

    def test_gives_way_to_a_link_that_was_staged_again(self, staged, start):
        self.kill(start(sh("echo ready; read never")))
        shutil.rmtree(staged)
        staged.symlink_to("../earlier/result.zarr")
        assert run(COPY).artifacts[0].result == "normalized"


def test_hard_links_that_the_user_has_made_stay(task, source):
    shutil.copytree(source, "plate.zarr", copy_function=os.link)
    run(sh("echo 1 > plate.zarr/notes.txt"), source, "plate.zarr/notes.txt", mode=None)
    assert inodes("plate.zarr") == inodes(source)


def test_new_pixels_are_on_the_disk_once_in_the_mode_linked(task, source):
    run(["cp", "-R", source, "in.zarr"], [], "in.zarr", mode="linked")
    run(COPY, mode="linked")
    assert inodes("in.zarr") == inodes("out.zarr")
