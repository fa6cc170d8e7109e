"""Rules that run in a real Apptainer container, which holds a shell and no Python."""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import zarrtrail
from snakefiles import rule, store, target
from stores import contents, tool, user_steps

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("container")]

PROGRAMS = ("bash", "sh", "cp", "dd", "cksum")


@pytest.fixture(scope="module")
def apptainer(tmp_path_factory):
    """The environment in which Apptainer runs, and an image that it has built from a local folder."""
    folder = tmp_path_factory.mktemp("container")
    path = f"{os.environ['PATH']}{os.pathsep}{tool('apptainer/bin')}"
    environment = {"PATH": path, "APPTAINER_CACHEDIR": str(folder), "APPTAINER_CONFIGDIR": str(folder)}
    root, image = folder / "root", folder / "tools.sif"
    for program in map(shutil.which, PROGRAMS):
        linked = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
        copies = {library: library for library in re.findall(r"/\S+", linked)}
        for target_path, source in (copies | {f"/bin/{Path(program).name}": program}).items():
            (root / target_path[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, root / target_path[1:])
    for command in (["build", image, root], ["exec", "--no-privs", image, "sh", "-c", ":"]):
        done = subprocess.run(
            ["apptainer", *command], env=os.environ | environment, capture_output=True, text=True
        )
        if done.returncode:
            pytest.skip(f"Apptainer cannot run here: {done.stderr.strip()}")
    return environment, image


@pytest.mark.parametrize("mode", [None, "shallow", "linked"])
def test_jobs_in_a_container_get_ordinary_stores(pipeline, apptainer, mode):
    p, (environment, image) = pipeline, apptainer
    contained = f"container: {str(image)!r}"
    copy = "! command -v python; cp -r {input} {output}"
    overwrite = "echo x | dd of={input}/0/0.0 conv=notrunc; cksum {input}/0/0.0 > {output}"
    rules = [
        rule("a", repr(store("raw")), f"directory({store('a')!r})", copy, contained),
        rule("b", repr(store("a")), f"directory({store('b')!r})", copy, contained),
        rule("edit", repr(store("b")), "'sum'", overwrite, contained),
    ]
    p.write(target(store("b")) + "".join(rules), mode=mode)
    in_container = ("--apptainer-args=--no-privs", "--sdm", "apptainer")
    p.run(*in_container, env=environment)
    assert p.shallow() == (["a", "b"] if mode == "shallow" else [])
    p.run("sum", *in_container, env=environment)

    chunk = (p.raw / "0/0.0").read_bytes()
    assert contents(p.restored("a"))["0/0.0"] == chunk
    assert contents(p.restored("b"))["0/0.0"] == b"x\n" + chunk[2:]
    assert user_steps(p["b"]) == ["a", "b", "edit"]
    used = zarrtrail.log(p["a"])[0]["environment"]
    assert used["checksum"] == "sha256:" + hashlib.sha256(image.read_bytes()).hexdigest()
    assert p.summary()["problems"] == []
