"""Polls a cluster's nodes from a thread, so that the driver never blocks on the head."""

import dataclasses
import threading
from collections.abc import Callable
from typing import Self

import ray
from ray.exceptions import RayError

from sweeps.executors.ray.internals import HeadClient

_POLL_SECONDS = 1.0
# Ray terminates the driver's process, with no message, after 60 seconds without the head.
_MAX_FAILED_POLLS = 15


@dataclasses.dataclass(frozen=True)
class ClusterState:
    """A snapshot of a cluster's live nodes.

    Attributes:
        cpu_count: The total number of CPUs.
        worker_node_ids: The nodes that have a CPU.
        max_memory_bytes: The largest `memory` resource among those nodes.
        socket_paths: Each node's raylet socket, by node id. It exists only on that node's machine.
    """

    cpu_count: int
    worker_node_ids: frozenset[str]
    max_memory_bytes: float
    socket_paths: dict[str, str]

    @classmethod
    def fetch(cls, head: HeadClient, *, timeout: float) -> Self:
        """Queries the head, and raises a RayError after `timeout` seconds without a response."""
        nodes = head.list_alive_nodes(timeout)
        workers = {
            node.node_id.hex(): node.resources_total
            for node in nodes
            if node.resources_total.get("CPU", 0) >= 1
        }
        return cls(
            cpu_count=sum(int(resources["CPU"]) for resources in workers.values()),
            worker_node_ids=frozenset(workers),
            max_memory_bytes=max(
                (resources.get("memory", 0) for resources in workers.values()), default=0
            ),
            socket_paths={node.node_id.hex(): node.raylet_socket_name for node in nodes},
        )


class ClusterMonitor:
    """Keeps `state` current until it is stopped.

    Args:
        on_change: Called from the polling thread when `state` or `is_lost` has changed.

    Attributes:
        is_lost: Whether the head is unreachable, or the driver's node is dead.
    """

    def __init__(self, on_change: Callable[[], None]) -> None:
        context = ray.get_runtime_context()
        self._head = HeadClient(context.gcs_address)
        self._driver_node_id = context.get_node_id()
        self._on_change = on_change
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._poll_head, name="cluster-monitor", daemon=True)
        self.state = ClusterState.fetch(self._head, timeout=_POLL_SECONDS * _MAX_FAILED_POLLS)
        self.is_lost = False
        self._thread.start()

    def stop(self) -> None:
        """Stops and joins the polling thread."""
        self._stop_event.set()
        self._thread.join()

    def _poll_head(self) -> None:
        failure_count = 0
        while not self.is_lost and not self._stop_event.wait(0 if failure_count else _POLL_SECONDS):
            previous_state = self.state
            try:
                self.state = ClusterState.fetch(self._head, timeout=_POLL_SECONDS)
                failure_count = 0
            except RayError:
                failure_count += 1
            self.is_lost = (
                failure_count >= _MAX_FAILED_POLLS
                or self._driver_node_id not in self.state.socket_paths
            )
            if self.is_lost or self.state != previous_state:
                self._on_change()
