"""A real Slurm of one node, on loopback, with no accounting."""

import getpass
import ipaddress
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from support import eventually

from lab.scheduling import control
from lab.scheduling.slurm.commands import cluster_name

CONFIG = """\
ClusterName=lab
SlurmctldHost=localhost({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
MessageTimeout=4
KillWait=10
NodeName=localhost NodeAddr={address} CPUs=3 RealMemory=2000
PartitionName=main Nodes=localhost Default=YES PriorityTier=1
PartitionName=spot Nodes=localhost PriorityTier=1 PreemptMode=CANCEL
PartitionName=urgent Nodes=localhost PriorityTier=2 PreemptMode=OFF
"""


class Cluster:
    def __init__(self, folder):
        self.folder, self.daemons = folder, {}
        self.config = folder / "slurm.conf"
        self.environment = {"PATH": f"{os.environ['PATH']}:/usr/sbin", "SLURM_CONF": str(self.config)}
        # Slurm listens on the address of the host's name. If that is not loopback, it gets another name.
        address, self.wrapper = socket.gethostbyname(socket.gethostname()), []
        if not ipaddress.ip_address(address).is_loopback:
            address = "127.0.0.1"
            self.wrapper = ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh"]
        with socket.create_server((address, 0)) as first, socket.create_server((address, 0)) as second:
            ports = first.getsockname()[1], second.getsockname()[1]
        self.config.write_text(
            CONFIG.format(address=address, ports=ports, user=getpass.getuser(), folder=folder)
        )

    def __call__(self, *command, check=True):
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=60)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def boot(self):
        folder = self.folder
        folder.chmod(0o755)
        for name in ("state", "spool"):
            (folder / name).mkdir()
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o400)
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        self.start("munged", "-F", *(f"--{flag}={folder}/munge.{suffix}" for flag, suffix in files.items()))
        eventually((folder / "munge.sock").exists)
        self.start("slurmctld", "-D")
        self.start("slurmd", "-D", "-N", "localhost")
        eventually(lambda: self("sinfo", "-h", "-p", "main", "-o", "%T", check=False) == "idle", 60)
        for daemon in self.daemons.values():
            for connection in psutil.Process(daemon.pid).net_connections():
                assert ipaddress.ip_address(connection.laddr.ip).is_loopback

    def start(self, name, *arguments):
        with (self.folder / f"{name}.log").open("ab") as log:
            command = [*self.wrapper, name, *arguments]
            self.daemons[name] = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)

    def stop(self, name):
        daemon = self.daemons.pop(name)
        daemon.terminate()
        try:
            daemon.wait(20)
        except subprocess.TimeoutExpired:
            daemon.kill()

    def shut_down(self):
        with ExitStack() as stack:
            for name in self.daemons:
                stack.callback(self.stop, name)

    def jobs(self):
        """The ids of the jobs that have not ended."""
        return self("squeue", "-h", "-o", "%i").split()


@pytest.fixture(scope="session")
def cluster():
    assert shutil.which("sbatch"), "Slurm is not installed; `make test-slurm` installs it"
    # Not under pytest's own folder: munge wants one that all can enter, and a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="slurm-") as folder:
        cluster = Cluster(Path(folder))
        try:
            cluster.boot()
            yield cluster
        finally:
            cluster.shut_down()


@pytest.fixture
def slurm(cluster, lab, monkeypatch):
    """The cluster, with a workspace whose runs go to it."""
    monkeypatch.setenv("SLURM_CONF", str(cluster.config))
    cluster_name.cache_clear()
    lab.settings(on="slurm", slurm_poll_seconds=0.5)
    yield cluster
    if "slurmctld" not in cluster.daemons:
        cluster.start("slurmctld", "-D")
    control.stop_all(lab.workspace, lab.runs(), "the test is over", force=True)
    control.recover_runs(lab.workspace, lab.runs())
    try:
        eventually(lambda: not any(run.active for run in lab.runs()), 60)
    finally:
        cluster("scancel", "--me")
        eventually(lambda: not cluster.jobs(), 60)
        eventually(lambda: not lab.processes("lab.supervisor"))
        cluster_name.cache_clear()
