"""Earlier releases, taken from the git history."""

import os
import subprocess

import pytest

from stores import PROJECT

RELEASES = {"0.1.0": "cee7f7f", "0.2.0": "be3fced"}


def environment_of(version, folder):
    """Unpack a release below `folder`. Returns the environment in which Python imports that one."""
    command = ["git", "archive", RELEASES[version], "pyproject.toml", "src", "rules", "scripts", "envs"]
    archive = subprocess.run(command, cwd=PROJECT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"the history with release {version} is absent")
    (folder / version).mkdir()
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder / version, check=True)
    return os.environ | {"PYTHONPATH": str(folder / version / "src")}
