"""The job step that runs a Ray worker node, from a line of JSON on standard input until EOF."""

import contextlib
import json
import os
import signal
import sys
from urllib.parse import urlsplit

from sweeps.errors import SweepError
from sweeps.executors.ray import internals
from sweeps.executors.ray.embedded import create_session_directory
from sweeps.executors.ray.limits import choose_memory_options, get_slurm_cpu_count
from sweeps.executors.ray.worker import ONE_THREAD
from sweeps.executors.slurm.cluster import find_local_ip


def run_node(head_address: str, token: str) -> None:
    """Joins the head with this node's share of the allocation."""
    os.environ.update(ONE_THREAD)
    with (
        create_session_directory() as directory,
        internals.patch_daemon_startup(token),
        internals.start_worker_node(
            gcs_address=head_address,
            node_ip_address=find_local_ip(urlsplit(f"//{head_address}").hostname or ""),
            node_name=os.environ["SLURMD_NODENAME"],
            num_cpus=get_slurm_cpu_count(),
            temp_dir=directory,
            **choose_memory_options(has_driver=False)._asdict(),
        ),
    ):
        sys.stdin.read()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            run_node(**json.loads(sys.stdin.readline()))
    except SweepError as error:
        sys.exit(f"cla-sweep: {error}")
