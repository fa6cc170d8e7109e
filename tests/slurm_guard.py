"""A pytest plugin that keeps the tests away from Slurm's clients, unless they bring their own cluster.

Every `snakemake` command imports the executor plugin, which runs `scontrol`. A client that finds no
configuration asks DNS for a controller, and one that finds the machine's would talk to a real cluster.
"""

import os
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

CLIENTS = ("sacct", "sacctmgr", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun", "sshare")
_PREFIX = "slurm-guard-"


def installed(program):
    """The real program, past the guards of this process and of its parents."""
    folders = [folder for folder in os.get_exec_path() if not Path(folder).name.startswith(_PREFIX)]
    return shutil.which(program, path=os.pathsep.join([*folders, "/usr/sbin"]))


def _write_script(file, line):
    file.write_text(f"#!/bin/sh\n{line}\n")
    file.chmod(0o755)


def bind_clients(folder, configuration):
    """Wrappers for one cluster. The variable alone would not do: Snakemake removes it inside jobs."""
    for client in filter(installed, CLIENTS):
        setting, program = shlex.quote(str(configuration)), shlex.quote(installed(client))
        _write_script(folder / client, f'SLURM_CONF={setting} exec {program} "$@"')


def pytest_configure(config):
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    config.add_cleanup(lambda: shutil.rmtree(folder))
    # Also for absent clients, which may be installed while the tests run.
    for client in CLIENTS:
        _write_script(folder / client, f'echo "{client}: this test has no Slurm cluster" >&2; exit 1')
    patch = pytest.MonkeyPatch()
    patch.setenv("PATH", str(folder), prepend=os.pathsep)
    config.add_cleanup(patch.undo)
