"""All uses of Ray's private API, which are the reason for pinning its version."""

import contextlib
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray._common.utils import get_system_memory
from ray._private import ray_constants, services
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.runtime_env.constants import RAY_JOB_CONFIG_JSON_ENV_VAR
from ray._raylet import AuthenticationTokenLoader, Config, GcsClient
from ray.core.generated.gcs_pb2 import GcsNodeInfo
from ray.job_config import JobConfig

from sweeps.executors.ray.environment import override_environment

JOB_CONFIG_VARIABLE = RAY_JOB_CONFIG_JSON_ENV_VAR
SETUP_HOOK_VARIABLE = ray_constants.WORKER_PROCESS_SETUP_HOOK_ENV_VAR
_SYSTEM_CONFIG = {
    "worker_niceness": 0,  # At Ray's 15, workers starve on a busy machine.
    # Only the dashboard reads these.
    "enable_metrics_collection": False,
    "enable_timeline": False,
    "task_events_report_interval_ms": 0,
}


def get_private_options(
    directory: str, node_ip: str | None, memory_bytes: int | None
) -> dict[str, Any]:
    """Returns the options of `ray.init` for a Ray that serves one driver."""
    return {
        "_temp_dir": directory,
        "_node_ip_address": node_ip,
        "_memory": memory_bytes,
        "_system_config": dict(_SYSTEM_CONFIG),
    }


@contextlib.contextmanager
def patch_daemon_startup(token: str) -> Iterator[None]:
    """Applies the settings that Ray's daemons inherit, for the block that starts them."""
    variables = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": token,
        "RAY_USAGE_STATS_ENABLED": "0",
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
    }
    with (
        override_environment(variables),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Even without a dashboard Ray starts the API server, whose only work is then to query
        # cloud metadata addresses. The monitors serve the autoscaler and log forwarding.
        mock.patch.object(Node, "start_api_server"),
        mock.patch.object(Node, "start_monitor"),
        mock.patch.object(Node, "start_log_monitor"),
        # The node's agent then runs as in a minimal install: no HTTP server and no metrics.
        mock.patch("ray._private.utils.get_dashboard_dependency_error", return_value=ImportError()),
    ):
        reload_authentication()
        yield


@contextlib.contextmanager
def start_worker_node(**options: Any) -> Iterator[None]:
    """Runs a node's daemons, on ports that the system assigns. They die with this process."""
    node = Node(RayParams(**options), head=False, shutdown_at_exit=False)
    try:
        yield
    finally:
        node.kill_all_processes(check_alive=False, allow_graceful=True, wait=True)


def reload_authentication() -> None:
    """Makes Ray read its authentication mode and token again; it caches both per process."""
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextlib.contextmanager
def patch_ray_init() -> Iterator[None]:
    """Disables side effects of a `ray.init` that is called in the block."""
    with (
        # Under `uv run`, Ray would upload the working directory and build a second environment.
        mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        # For each worker that dies it would print a message to standard output.
        mock.patch("ray._private.worker.listen_error_messages"),
    ):
        yield


def preserve_loopback_address() -> contextlib.AbstractContextManager[Any]:
    """Prevents Ray from replacing 127.0.0.1 with the external address of this machine."""
    return mock.patch.object(services, "resolve_ip_for_localhost", lambda host: host)


class _DriverPaths(list[str]):
    """Ray puts the working directory on its workers' path, where a `sweeps/` would shadow ours.

    This keeps only the directories from which the driver imports too.
    """

    def extend(self, paths: Iterable[str]) -> None:
        driver_paths = {Path(entry).absolute() for entry in sys.path}
        super().extend(path for path in paths if Path(path) in driver_paths)


def create_job_config() -> JobConfig:
    """Returns the `job_config` of `ray.init`."""
    job = JobConfig()
    job._py_driver_sys_path = _DriverPaths()
    return job


def find_local_head_address() -> str:
    """Returns the address that `auto` means, or raises a ConnectionError."""
    return services.get_ray_address_from_environment("auto", None)


class HeadClient:
    """A client of a cluster's head. Unlike `ray.nodes()`, its requests have a timeout."""

    def __init__(self, address: str) -> None:
        self._client = GcsClient(address=address)

    def list_alive_nodes(self, timeout: float) -> Iterable[Any]:
        """Returns each node's `node_id`, `resources_total` and `raylet_socket_name`."""
        return self._client.get_all_node_info(
            timeout=timeout, state_filter=GcsNodeInfo.ALIVE
        ).values()


@contextlib.contextmanager
def limit_connection_timeout(timeout_seconds: int) -> Iterator[None]:
    """Makes `HeadClient` raise after `timeout_seconds` if the head is unreachable."""
    ensure_token_if_auth_enabled(create_token_if_missing=False)  # Or the process would abort.
    timeouts = ("py_gcs_connect_timeout_s", "gcs_rpc_server_connect_timeout_s")
    Config.initialize(json.dumps(dict.fromkeys(timeouts, timeout_seconds)))
    try:
        yield
    finally:
        Config.initialize("")


def get_memory_limit() -> int:
    """Returns the bytes of memory of this machine or container, as Ray measures them."""
    return get_system_memory()


def get_log_directory() -> str:
    """Returns this node's log directory."""
    return ray._private.worker.global_worker.node.get_logs_dir_path()
