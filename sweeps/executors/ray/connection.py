"""Connects to an existing Ray cluster, and diagnoses a failure within seconds."""

import contextlib
import socket
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import ray
from ray.exceptions import AuthenticationError, RayError

from cla.io.files import path_exists
from sweeps.errors import UserError
from sweeps.executors.ray import internals
from sweeps.executors.ray.embedded import open_ray_session
from sweeps.executors.ray.monitor import ClusterState

TOKEN_ADVICE = (
    "Run `ray get-auth-token` on the head, and put the token in ~/.ray/auth_token, in the file "
    "that RAY_AUTH_TOKEN_PATH names, or in RAY_AUTH_TOKEN. For a cluster without authentication, "
    "set RAY_AUTH_MODE=disabled."
)
_SUBMIT_HINT = "From another machine, use `cla-sweep submit --address http://HOST:8265`."
_CONNECTION_TIMEOUT_SECONDS = 4  # For each step. Ray's defaults add up to minutes.


@contextlib.contextmanager
def connect_to_cluster(address: str) -> Iterator[None]:
    """Connects to the cluster at `address` (HOST:PORT of its head, or auto) for a `with` block.

    Raises:
        UserError: There is no such cluster, it refuses the token, or this is not one of its nodes.
    """
    if ray.is_initialized():
        raise UserError("Ray is already initialised in this process; omit `address` to use it")
    if address == "auto":
        try:
            address = internals.find_local_head_address()
        except ConnectionError:
            raise UserError(f"no Ray cluster runs on this machine. {_SUBMIT_HINT}") from None
    # A PermissionError names the session directory of a Ray that another account started.
    if not any(
        path_exists(Path(path)) for path in _fetch_cluster_state(address).socket_paths.values()
    ):
        raise UserError(
            f"this machine is not a node of the Ray cluster at {address}. Run the sweep on one, or "
            f"join with `ray start --address {address} --num-cpus 0`. {_SUBMIT_HINT}"
        )
    with contextlib.ExitStack() as stack:
        with internals.preserve_loopback_address():
            stack.enter_context(open_ray_session(address=address))
        yield


def _fetch_cluster_state(address: str) -> ClusterState:
    endpoint = _parse_address(address)
    try:
        socket.create_connection(endpoint, timeout=_CONNECTION_TIMEOUT_SECONDS).close()
        with internals.limit_connection_timeout(_CONNECTION_TIMEOUT_SECONDS):
            return ClusterState.fetch(
                internals.HeadClient(address), timeout=_CONNECTION_TIMEOUT_SECONDS
            )
    except AuthenticationError:
        raise UserError(
            f"the Ray cluster at {address} did not accept this machine's token, or it has none. "
            + TOKEN_ADVICE
        ) from None
    except (OSError, RayError) as error:
        raise UserError(
            f"no Ray cluster answers at {address} ({error}). Give the address that `ray start "
            "--head` printed; its port is usually 6379."
        ) from None


def _parse_address(address: str) -> tuple[str, int]:
    with contextlib.suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and not parts.path and "@" not in address:
            return parts.hostname, parts.port
    # The value is not repeated, as a URL can hold a password.
    raise UserError(
        "the address must be auto, or HOST:PORT of a Ray head such as 10.0.0.5:6379, on one of the "
        f"cluster's nodes. {_SUBMIT_HINT}"
    )
