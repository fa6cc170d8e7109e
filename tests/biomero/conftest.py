import json
import os
import subprocess
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from biomero.handoff import JOB, Site
from stores import tool


@pytest.fixture(scope="session")
def reference():
    """`reference(contract)(name, *arguments)` calls a function of reference_server.py in that release."""

    @cache
    def start(contract):
        python = tool(f"biomero{contract}/bin/python")
        borrowed = tool("biomero2/lib").glob("*/site-packages")
        command = [python, "-I", Path(__file__).with_name("reference_server.py"), *borrowed]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        server = servers.enter_context(
            subprocess.Popen(command, env=os.environ | {"SLURM_JOB_ID": JOB}, **pipes)
        )

        def call(name, *arguments):
            print(json.dumps([name, arguments], default=str), file=server.stdin, flush=True)
            answer = json.loads(server.stdout.readline())
            if "error" in answer:
                raise ValueError(answer["error"])
            return answer["value"]

        return call

    with ExitStack() as servers:
        yield start


@pytest.fixture
def in_slurm(outside_slurm, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", JOB)


@pytest.fixture
def site(tmp_path, in_slurm):
    return Site(tmp_path)
