"""A real Slurm of two nodes, on loopback, that lives in one scratch folder."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import pytest

from slurm_guard import bind_clients, installed
from stores import unavailable

CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
AccountingStorageType=accounting_storage/none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
MinJobAge=1800
KillWait=5
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=2 RealMemory=32000
NodeName=node2 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs=2 RealMemory=32000
PartitionName=main Nodes=ALL Default=YES State=UP
PartitionName=imaging Nodes=ALL State=UP
"""


class SlurmJob(NamedTuple):
    id: str
    rule: str
    state: str
    partition: str
    minutes: str
    start: str
    end: str
    node: str

    def was_running_at(self, moment):
        """Slurm's times are local, and cut to the second."""
        second = moment.astimezone().replace(tzinfo=None, microsecond=0)
        return datetime.fromisoformat(self.start) <= second <= datetime.fromisoformat(self.end)


class Cluster:
    nodes = ("node1", "node2")

    def __init__(self, folder):
        self.folder = folder

    @property
    def env(self):
        path = [self.folder / "bin", Path(sys.executable).parent, os.environ["PATH"]]
        own = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM_", "SBATCH_", "SQUEUE_"))}
        return own | {"PATH": os.pathsep.join(map(str, path))}

    def ask(self, *command):
        return subprocess.check_output(command, env=self.env, text=True, timeout=60)

    def jobs(self, workdir):
        """Slurm's own account of the jobs submitted from a folder or from below it, oldest first."""
        columns = "%Z|%i|%k|%T|%P|%l|%S|%e|%N"
        table = self.ask("squeue", "--noheader", "--states=all", "--sort=i", "-o", columns)
        rows = (line.split("|") for line in table.splitlines())
        return [
            SlurmJob(number, comment.removeprefix("rule_").partition("_wildcards")[0], *rest)
            for folder, number, comment, *rest in rows
            if Path(folder).is_relative_to(workdir)
        ]

    def wait_until(self, condition):
        deadline = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < deadline, f"gave up waiting; see the logs in {self.folder}"
            time.sleep(0.2)

    @contextmanager
    def snakemake(self, workdir, *, fails=False):
        """`snakemake --profile slurm`, running for the length of the block and then to its end."""
        with tempfile.TemporaryFile("w+") as log:
            process = subprocess.Popen(
                ["snakemake", "--profile", "slurm"], cwd=workdir, env=self.env, stdout=log, stderr=log
            )
            try:
                yield process
                process.wait(timeout=600)
            finally:
                process.kill()
                process.wait()
                log.seek(0)
                print(
                    log.read(), *(file.read_text() for file in workdir.glob(".snakemake/slurm_logs/*/*.log"))
                )
        assert bool(process.returncode) == fails

    @contextmanager
    def daemon(self, name, *arguments):
        env = self.env | {"SLURM_CONF": str(self.folder / "slurm.conf")}
        with open(self.folder / f"{name}.log", "a") as log:
            process = subprocess.Popen([installed(name), *arguments], env=env, stdout=log, stderr=log)
        try:
            yield
        finally:
            process.terminate()
            try:
                process.wait(timeout=30)
            finally:
                process.kill()

    def cancel_jobs(self):
        self.ask("scancel", "--user=root")
        self.wait_until(lambda: not self.ask("squeue", "--noheader"))


def _usable_host():
    for program in ("munged", "slurmctld", "slurmd", "sbatch"):
        if not installed(program):
            unavailable(f"{program} is missing; install munge, slurmctld, slurmd and slurm-client")
    if os.geteuid():
        unavailable("the test cluster needs root")
    host = socket.gethostname().split(".")[0]
    # Asking the hosts file alone, because a name that it lacks would go to DNS.
    found = subprocess.run(["getent", "-s", "files", "ahostsv4", host], capture_output=True, text=True)
    if {line.split()[0] for line in found.stdout.splitlines()} != {"127.0.0.1"}:
        unavailable(
            f"the host name {host} does not resolve to 127.0.0.1, so Slurm would not stay on loopback"
        )
    return host


def _free_ports():
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)]


@pytest.fixture(scope="session")
def cluster():
    host = _usable_host()
    folder = Path(tempfile.mkdtemp(prefix="slurm", dir="/tmp"))  # socket paths must be short
    folder.chmod(0o755)
    for name in ("bin", "state", *Cluster.nodes):
        (folder / name).mkdir()
    (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, folder=folder, ports=_free_ports()))
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    bind_clients(folder / "bin", folder / "slurm.conf")
    munge = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
    options = [f"--{option}={folder}/munge.{ending}" for option, ending in munge.items()]
    slurm = Cluster(folder)
    with ExitStack() as running:
        running.enter_context(slurm.daemon("munged", "--foreground", *options))
        slurm.wait_until((folder / "munge.socket").exists)
        running.enter_context(slurm.daemon("slurmctld", "-D"))
        for node in slurm.nodes:
            running.enter_context(slurm.daemon("slurmd", "-D", "-N", node))
        slurm.wait_until(lambda: set(slurm.ask("sinfo", "--noheader", "-o", "%T").split()) == {"idle"})
        running.callback(slurm.cancel_jobs)
        yield slurm
    shutil.rmtree(folder)
