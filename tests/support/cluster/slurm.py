"""A real Slurm cluster: a login node with slurmctld, and two compute nodes with slurmd.

Each is a `Host` with its own name, address, processes and /tmp. They share only `directory`.
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.cluster.faults import wait_until
from tests.support.cluster.hosts import CLA_SWEEP, QUIET

requires_slurm = pytest.mark.skipif(
    not shutil.which("slurmd", path="/usr/sbin"), reason="Slurm is not installed; see .ci/run"
)

# cred_expire is also the delay before a requeued job may start.
CONFIG = """
ClusterName=tests
SlurmctldHost=login({login.ip})
SlurmUser=root
AuthInfo=socket={state}/munge.socket,cred_expire=20
StateSaveLocation={state}
SlurmctldPidFile=/run/slurmctld.pid
SlurmctldLogFile={state}/slurmctld.log
SlurmdPidFile=/run/slurmd.pid
SlurmdLogFile={state}/slurmd-%n.log
SlurmdSpoolDir={state}/spool-%n
SlurmdParameters=config_overrides
MessageTimeout=60
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=1,batch_sched_delay=0
DefMemPerCPU=2000
JobRequeue=0
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName=n1 NodeAddr={n1.ip} CPUs=4 RealMemory=16000
NodeName=n2 NodeAddr={n2.ip} CPUs=4 RealMemory=16000
PartitionName=main Nodes=n1,n2 Default=YES PriorityTier=1
PartitionName=urgent Nodes=n1,n2 PriorityTier=2
"""


class SlurmCluster:
    """Starts the daemons on hosts of `network`, which ends them when it is closed."""

    def __init__(self, network):
        self.directory = Path(network.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        self.directory.chmod(0o755)  # munged requires it.
        self._state = state = self.directory / "state"
        state.mkdir()
        self.hosts = {
            name: network.add_host(name, has_token=False) for name in ("login", "n1", "n2")
        }
        self.login = self.hosts["login"]
        (state / "slurm.conf").write_text(CONFIG.format(state=state, **self.hosts))
        names = "".join(f"{host.ip} {name}\n" for name, host in self.hosts.items())
        for host in self.hosts.values():
            # The product must make no outside request without these.
            (host.home / "ray_bootstrap_config.yaml").unlink()
            host.variables = {k: v for k, v in host.variables.items() if k not in QUIET}
            host.variables["SLURM_CONF"] = str(state / "slurm.conf")
            (host.home.parent / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
        (state / "munge.key").touch(0o600)
        (state / "munge.key").write_bytes(os.urandom(64))
        files = [f"--{kind}-file={state}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self._start_daemon("login", "munged", "-F", "-f", f"--socket={state}/munge.socket", *files)
        wait_until((state / "munge.socket").exists)
        self._start_daemon("login", "slurmctld", "-D")
        for name in ("n1", "n2"):
            self._start_daemon(name, "slurmd", "-D")
        wait_until(lambda: self.run("sinfo", "-h", "-p", "main", "-o", "%t %D") == "idle 2")

    def run(self, *command):
        """Runs a command on the login node, and returns its output."""
        return self.login.run(*command).stdout.strip()

    def run_cla_sweep(self, directory, *arguments, **options):
        return self.login.run("/usr/bin/env", "-C", directory, *CLA_SWEEP, *arguments, **options)

    def get_job(self, job_id):
        """Returns the fields that `scontrol show job` prints."""
        return dict(re.findall(r"(\w+)=(\S*)", self.run("scontrol", "show", "job", job_id)))

    def is_queued(self, job_id):
        return job_id in self.run("squeue", "--noheader", "--format=%i").split()

    def wait_for_job(self, job_id):
        """Waits until a job has left the queue, and returns its state and exit code."""
        wait_until(lambda: not self.is_queued(job_id), timeout_seconds=600)
        job = self.get_job(job_id)
        return job["JobState"], job["ExitCode"]

    def cancel_jobs(self):
        self.run("scancel", "--user=root")
        wait_until(lambda: not self.run("squeue", "--noheader", "--states=PD,R"))

    def list_job_processes(self, name):
        """Returns a node's processes that a job started."""
        namespace = Path(f"/proc/{self.hosts[name].pid}/ns/pid").readlink()
        processes = []
        for process in psutil.process_iter():
            try:
                if Path(f"/proc/{process.pid}/ns/pid").readlink() == namespace and Path(
                    process.cwd()
                ).is_relative_to(self.directory / "work"):
                    processes.append(process)
            except psutil.Error, OSError:
                continue
        return processes

    def count_unroutable_packets(self, name):
        """Returns how often a host has tried to reach an IPv4 address outside the cluster."""
        lines = Path(f"/proc/{self.hosts[name].pid}/net/snmp").read_text().splitlines()
        return int(dict(zip(lines[0].split(), lines[1].split(), strict=True))["OutNoRoutes"])

    def _start_daemon(self, name, *command):
        self.hosts[name].start(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
