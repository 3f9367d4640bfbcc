"""Machines for tests: Linux namespaces joined by veth pairs, with no route out.

Each has its own processes, network and directory, and every directory is mounted at the same path,
so no machine sees another's. Killing a machine's first process kills all the others.
"""

import contextlib
import hashlib
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

CHECKOUT = Path(__file__).parents[3]
CLA_SWEEP = (sys.executable, "-P", "-m", "sweeps")
RAY = str(Path(sys.executable).with_name("ray"))
TIMEOUT_SECONDS = 600

needs_root = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0, reason="making namespaces takes root on Linux"
)

# A stock `ray start` asks cloud metadata services where it is unless its home has a launcher file,
# and posts a report even when usage statistics are off.
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/"}

# Ray's launcher keeps its SSH connections here, by address, whatever TMPDIR says.
_SSH_SOCKETS = f"/tmp/ray_ssh_{hashlib.sha256(b'root').hexdigest()[:10]}"

_BOOT = """set -e
hostname "$1"; mount --bind "$2/$1" "$2"; mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /dev/shm
mkdir -p "$3"; mount -t tmpfs tmpfs "$3"
for file in hosts passwd; do mount --bind "$2/$file" "/etc/$file"; done
ip link set lo up; echo ready; read"""


class Host:
    """A machine, which has only loopback until a `Network` connects it."""

    def __init__(self, name, root, *, ip="127.0.0.1", variables=None):
        self.name, self.ip, self._root = name, ip, root
        self.home = root / name / "home"
        """Its home directory, as the tests see it."""
        self.home.mkdir(parents=True)
        (root / name / "tmp").mkdir()
        (root / name / "hosts").write_text(f"127.0.0.1 localhost\n{ip} {name}\n")
        others = [x for x in Path("/etc/passwd").read_text().splitlines() if x[:5] != "root:"]
        root_entry = f"root:x:0:0:root:{root}/home:/bin/bash"
        (root / name / "passwd").write_text("\n".join([root_entry, *others, ""]))
        self.variables = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "LANG": "C.UTF-8",
            "HOME": f"{root}/home",
            "TMPDIR": f"{root}/tmp",
            **{k: v for k, v in os.environ.items() if k.startswith(("OPENBLAS_", "NUMBA_CACHE"))},
            **(variables or {}),
        }
        spaces = ["--net", "--pid", "--mount", "--uts", "--fork", "--kill-child", "--mount-proc"]
        self._holder = subprocess.Popen(
            ["unshare", *spaces, "bash", "-c", _BOOT, "boot", name, root, _SSH_SOCKETS],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"ready\n"
        self.pid = psutil.Process(self._holder.pid).children()[0].pid

    def start(self, *command, variables=None, **options):
        """Starts a command in the home directory; its output is captured as text by default."""
        settings = [f"{k}={v}" for k, v in (self.variables | (variables or {})).items()]
        enter = ["nsenter", f"--target={self.pid}", "--net", "--pid", "--mount", "--uts"]
        return subprocess.Popen(
            [*enter, "env", "-i", "-C", self.variables["HOME"], *settings, *map(str, command)],
            stdin=subprocess.DEVNULL,
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )

    def run(self, *command, code=0, **options):
        """Runs a command to its end, and checks its exit code."""
        return wait_for_exit(self.start(*command, **options), code=code)

    def start_ray(self, *options, variables=None):
        """Runs the stock `ray start`."""
        with tempfile.TemporaryFile("w+") as log:  # Its daemons would hold a pipe open.
            process = self.start(
                RAY,
                "start",
                "--object-store-memory=100000000",
                *options,
                variables=variables,
                stdout=log,
                stderr=log,
            )
            code = process.wait(TIMEOUT_SECONDS)
            log.seek(0)
            assert code == 0, log.read()

    @property
    def is_running(self):
        return self._holder.poll() is None

    def power_off(self):
        self._holder.communicate()


class Network(contextlib.ExitStack):
    """Machines on one bridge, which share a token. Closing it ends and deletes them all."""

    def __init__(self, variables=None):
        super().__init__()
        # Ray's sockets need a short path.
        self._root = Path(tempfile.mkdtemp(prefix="net-", dir="/tmp"))
        self.callback(shutil.rmtree, self._root)
        self.token = secrets.token_hex(32)
        self._variables = variables or {}
        self._n_hosts = 0
        self._switch = self.add_isolated_host("switch")
        self._switch.run("ip", "link", "add", "bridge", "up", "type", "bridge")

    def add_isolated_host(self, name):
        """Adds a machine with only loopback, and with no setting that keeps libraries quiet."""
        host = Host(name, self._root)
        self.callback(host.power_off)
        return host

    def add_host(self, name, *, has_token=True):
        self._n_hosts += 1
        ip, port = f"10.77.0.{self._n_hosts}", f"port{self._n_hosts}"
        host = Host(name, self._root, ip=ip, variables=QUIET | self._variables)
        self.callback(host.power_off)
        (host.home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        if has_token:
            (host.home / ".ray").mkdir()
            (host.home / ".ray" / "auth_token").write_text(self.token)
        link = f"ip link add {port} up master bridge type veth peer name eth0 netns {host.pid}"
        subprocess.run(
            ["nsenter", f"--target={self._switch.pid}", "--net", *link.split()], check=True
        )
        host.run("sh", "-ec", f"ip address add {ip}/24 dev eth0; ip link set eth0 up")
        return host


def wait_for_exit(process, *, code=0):
    """Waits for a process, checks its exit code, and returns its output."""
    stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == code, f"exit {process.returncode}\n{stdout}\n{stderr}"
    return subprocess.CompletedProcess(process.args, code, stdout, stderr)
