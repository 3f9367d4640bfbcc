"""A private Ray cluster on the nodes of the current Slurm allocation."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

import ray

from sweeps.errors import SweepError, UserError
from sweeps.executors.ray.embedded import start_head
from sweeps.executors.ray.limits import get_slurm_cpu_count
from sweeps.executors.slurm.commands import run_slurm_command

_STARTUP_TIMEOUT_SECONDS = 300.0
_SHUTDOWN_TIMEOUT_SECONDS = 15.0
_POLL_SECONDS = 0.25
# srun reads these as options. They describe the user's tasks, not one Ray node per machine.
_TASK_VARIABLE_PREFIXES = (
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_CPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_CPU_BIND",
    "SLURM_DISTRIBUTION",
    "SLURM_EXACT",
    "SRUN_CPUS_PER_TASK",
)


@contextlib.contextmanager
def start_allocation_ray(workers: int | None, notify: Callable[[str], None]) -> Iterator[None]:
    """Starts Ray's head in this process, and a worker node on each other node of the job.

    Under `salloc` on a login node, the head has no CPU.

    Raises:
        UserError: `workers` is given, or Ray is already initialised.
        SweepError: No node with a CPU started.
    """
    if workers is not None:
        raise UserError("--workers has no effect with --address slurm, which uses the job's CPUs")
    if ray.is_initialized():
        raise UserError("Ray is already initialised in this process; omit `address` to use it")
    cpu_count, token = get_slurm_cpu_count(), secrets.token_hex(32)
    addresses = _fetch_node_addresses()
    addresses.pop(os.environ.get("SLURMD_NODENAME", ""), None)
    node_ip = find_local_ip(next(iter(addresses.values()))) if addresses else None
    with start_head(cpu_count, token=token, node_ip=node_ip):
        settings = {"head_address": ray.get_runtime_context().gcs_address, "token": token}
        steps: dict[str, subprocess.Popen[bytes]] = {}
        try:
            for name in addresses:
                steps[name] = _start_step(name, json.dumps(settings))
            for name in _wait_for_nodes(steps):
                notify(f"Ray did not start on node {name}. The sweep continues without it.")
            notify(_describe_cluster())
            yield
        finally:
            _stop_steps(list(steps.values()))


def find_local_ip(peer_host: str) -> str:
    """Returns this machine's address on the route to `peer_host`. No packet is sent to it."""
    try:
        family, kind, _, _, address = socket.getaddrinfo(peer_host, 9, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as connection:
            connection.connect(address)
            return connection.getsockname()[0]
    except OSError as error:
        raise SweepError(f"there is no route to the job's node {peer_host}: {error}") from error


def _fetch_node_addresses() -> dict[str, str]:
    """Returns the NodeAddr of each of the job's nodes, by name."""
    nodes_option = f"--nodes={os.environ['SLURM_JOB_NODELIST']}"
    output = run_slurm_command(
        "sinfo", "--all", "--Node", "--noheader", "--format=%N %o", nodes_option
    ).stdout
    return dict(line.split() for line in output.splitlines())


def _start_step(node_name: str, settings: str) -> subprocess.Popen[bytes]:
    """Each node has its own job step, so that the loss of one ends no other."""
    step = subprocess.Popen(
        [
            *("srun", f"--nodelist={node_name}", "--nodes=1", "--ntasks=1", "--job-name=ray"),
            *("--overlap", "--whole", "--cpu-bind=none", "--mpi=none", "--export=ALL", "--quiet"),
            *(sys.executable, "-P", "-m", "sweeps.executors.slurm.node"),
        ],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        bufsize=0,
        env={
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_TASK_VARIABLE_PREFIXES)
        },
        start_new_session=True,  # Ctrl-C reaches only the driver, which then stops the steps.
    )
    assert step.stdin is not None
    with contextlib.suppress(BrokenPipeError):
        step.stdin.write(f"{settings}\n".encode())  # Other users can read a command line.
    return step


def _wait_for_nodes(steps: dict[str, subprocess.Popen[bytes]]) -> list[str]:
    """Waits until each step has joined or exited, and returns the nodes that have not joined."""
    deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
    while True:
        missing = sorted(steps.keys() - {node["NodeName"] for node in ray.nodes()})
        if all(steps[name].poll() is not None for name in missing) or time.monotonic() > deadline:
            return missing
        time.sleep(_POLL_SECONDS)


def _describe_cluster() -> str:
    nodes = [node["Resources"] for node in ray.nodes() if node["Resources"].get("CPU")]
    if not nodes:
        raise SweepError("Ray did not start on any node of the job; see srun's messages above")
    cpu_count, memory_bytes = (sum(node[name] for node in nodes) for name in ("CPU", "memory"))
    return (
        f"Slurm job {os.environ['SLURM_JOB_ID']}: nodes={len(nodes)}, CPUs={cpu_count:.0f}, "
        f"memory for evaluations={memory_bytes / 2**20:,.0f} MB"
    )


def _stop_steps(steps: list[subprocess.Popen[bytes]]) -> None:
    for step in steps:
        assert step.stdin is not None
        step.stdin.close()
    deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS
    for step in steps:
        try:
            step.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:  # Its node is down. srun's own child cancels the step.
            step.kill()
            step.wait()
