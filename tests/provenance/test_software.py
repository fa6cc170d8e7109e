"""The software of a step is what did its work."""

import hashlib
import json
from importlib.metadata import version

import pytest

import zarrtrail
from stores import cli
from zarrtrail.provenance.software.commands import invocations_in, invocations_of
from zarrtrail.provenance.software.tools import Tools


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("mkdir -p out && samtools sort a > b", "samtools"),
        ("THREADS=2 time -v srun -n 1 bioformats2raw a b 2> log", "bioformats2raw"),
        ("conda run -n env cellpose --dir a", "cellpose"),
        ("bash -c 'rm -rf b; ilastik a b'", "ilastik"),
        ("cat <<EOF | stardist\nother words\nEOF", "stardist"),
        ("rm -rf b; cp -r a b", "cp"),
        ("python -m pytest a", "pytest"),
        ("python -c 'import numpy, jinja2'", "jinja2"),
    ],
)
def test_the_main_program_of_a_command(tmp_path, command, name):
    assert Tools(tmp_path, list(invocations_in(command))).main().name == name


@pytest.mark.parametrize(
    ("script", "name"),
    [
        ("import zarr, numpy, jinja2", "jinja2"),
        ("import zarr, numpy", "work.py"),
        ("import pytest, jinja2", "work.py"),
        ("import jinja2, markupsafe", "jinja2"),
        ("def broken(:", "work.py"),
    ],
)
def test_the_main_package_of_a_script(tmp_path, script, name):
    (tmp_path / "work.py").write_text(script)
    software = Tools(tmp_path, list(invocations_of(["python", "work.py"]))).main()
    own_version = "sha256:" + hashlib.sha256(script.encode()).hexdigest()[:12]
    assert (software.name, software.version) == (name, own_version if name == "work.py" else version(name))


def run_script(folder, constant):
    (folder / "lib").mkdir(parents=True)
    (folder / "lib/__init__.py").write_text("")
    (folder / "lib/algo.py").write_text("from .constants import SIZE\ndef later():\n    import yaml\n")
    (folder / "lib/constants.py").write_text(f"SIZE = {constant}\npassword = 'hunter2-hunter2'\n")
    (folder / "lib/unused.py").write_text("import jinja2\n")
    (folder / "work.py").write_text("from lib import algo\nopen('out/size.txt', 'w').write(str(algo.SIZE))\n")
    (folder / "out").mkdir()
    cli("run", "--name", "work", "--output", "out/size.txt", "--", "python", "work.py", cwd=folder)
    return folder / "out"


def test_local_modules_are_followed_kept_and_compared(tmp_path):
    one, other = run_script(tmp_path / "one", 1), run_script(tmp_path / "other", 2)
    (step,) = zarrtrail.log(one / "size.txt")
    assert step["zarrtrail:packages"] == {"PyYAML": version("PyYAML")}
    (modules,) = (found for found in step["inputs"] if found["name"] == "modules")
    listed = json.loads((one / "zarrtrail/lists" / modules["checksum"][7:]).read_text())["entries"]
    assert sorted(listed) == ["__init__.py", "algo.py", "constants.py"]
    copy = (one / "zarrtrail/code" / listed["constants.py"][7:]).read_text()
    assert copy.startswith("SIZE = 1\n") and "hunter2" not in copy

    assert [(cause.kind, cause.name) for cause in zarrtrail.diff(one, other).causes] == [
        ("code", "constants.py")
    ]
    assert zarrtrail.find(one, origin=tmp_path / "one/lib/constants.py") == [one / "size.txt"]
    assert zarrtrail.find(one, software="pyyaml") == [one / "size.txt"]
    paragraph = zarrtrail.log(one / "size.txt", methods=True)
    assert "It read" not in paragraph and paragraph.count("PyYAML") == 1
