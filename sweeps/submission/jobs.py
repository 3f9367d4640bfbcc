"""Runs a command of the `head` module as a Ray job.

The job's `working_dir` holds a JSON request and any uploaded data. It responds with a JSON status.
"""

import contextlib
import io
import ipaddress
import json
import logging
import os
import re
import secrets
import sys
import tempfile
import time
from http import HTTPStatus
from pathlib import Path
from typing import IO, Any, NoReturn
from urllib.parse import urlsplit

import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from cla.io.files import write_file
from sweeps.errors import SweepError, UserError
from sweeps.executors.ray.connection import TOKEN_ADVICE
from sweeps.executors.ray.environment import override_environment
from sweeps.executors.ray.internals import SETUP_HOOK_VARIABLE, get_log_directory

REQUEST_FILE = "request.json"
DATA_FILE = "data"
STATUS_PREFIX = "cla-sweep-status "
LOG_DIRECTORY_VARIABLE = "CLA_SWEEP_RAY_LOGS"
_CONNECT_TIMEOUT_SECONDS = 10
_REQUEST_TIMEOUT_SECONDS = 300
_POLL_INTERVAL_SECONDS = 0.25
_JOB_VARIABLES = {
    # The `worker_process_setup_hook` field would reach the job's workers but not its shell.
    SETUP_HOOK_VARIABLE: f"{__name__}.export_node_paths",
    # Between SIGTERM and SIGKILL. Ray's 3 s can be too short for the last backup.
    "RAY_JOB_STOP_WAIT_TIME_S": "30",
}


def export_node_paths() -> None:
    """The setup hook of the Ray process that starts a job's shell, whose `python` may differ."""
    os.environ["CLA_SWEEP_PYTHON"] = sys.executable
    os.environ[LOG_DIRECTORY_VARIABLE] = get_log_directory()


class JobsClient(JobSubmissionClient):
    """Ray's client, with timeouts and with errors that name their cause."""

    timeout_seconds = _CONNECT_TIMEOUT_SECONDS

    def __init__(self, address: str) -> None:
        """Connects to the dashboard at `address`, or raises a UserError."""
        url = address if "://" in address else f"http://{address}"
        if not url.startswith(("http://", "https://")) or "@" in url or address == "auto":
            # The value is not repeated, since it can contain a password.
            raise UserError(
                "the address must be that of Ray's dashboard, such as http://127.0.0.1:8265, "
                "without a user name or password"
            )
        for name in ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging"):
            logging.getLogger(name).setLevel(logging.ERROR)  # They log each step of an upload.
        try:
            # In Ray, these variables override the `address` argument.
            with override_environment({"RAY_ADDRESS": "", "RAY_API_SERVER_ADDRESS": ""}):
                super().__init__(url)
            self.list_jobs()  # The constructor's version check needs no token.
        except AuthenticationError:
            raise UserError(
                f"the Ray cluster at {url} did not accept this machine's token, or it has none. "
                + TOKEN_ADVICE
            ) from None
        except OSError, RuntimeError, KeyError, ValueError:
            raise UserError(
                f"no Ray dashboard answers at {url}. Its port is usually 8265, and for a launched "
                "cluster `ray dashboard cluster.yaml` forwards it to http://127.0.0.1:8265"
            ) from None
        self.timeout_seconds = _REQUEST_TIMEOUT_SECONDS

    def start_job(
        self, command: str, *, data: bytes = b"", metadata: dict | None = None, **arguments: Any
    ) -> str:
        """Starts a job that calls a command of `head` with `arguments`, and returns the job id."""
        request = json.dumps({"command": command, **arguments}).encode()
        with tempfile.TemporaryDirectory() as working_directory:
            for name, content in ((REQUEST_FILE, request), (DATA_FILE, data)):
                write_file(Path(working_directory, name), content, sources=[None])  # Mode 0600.
            return self.submit_job(
                entrypoint='exec "$CLA_SWEEP_PYTHON" -P -m sweeps on-head',
                submission_id=f"cla-{command}-{secrets.token_hex(4)}",
                metadata=metadata,
                runtime_env={"working_dir": working_directory, "env_vars": _JOB_VARIABLES},
            )

    def wait_for_status(self, job_id: str) -> dict[str, Any]:
        """Returns the job's status, or raises the error that it reports."""
        while True:
            job = self.get_job_info(job_id)
            if match := re.search(f"^{STATUS_PREFIX}(.*)\n", self.get_job_logs(job_id), re.M):
                if "error" not in (status := json.loads(match[1])):
                    return status
                error_type = UserError if status["is_user_error"] else SweepError
                raise error_type(f"on the cluster: {status['error']}")
            if job.status.is_terminal():
                raise SweepError(
                    f"job {job_id} ended as {job.status}. Is this version of cla-sweep installed "
                    f"in Ray's Python on the head? Ray reports:\n{job.message}"
                )
            time.sleep(_POLL_INTERVAL_SECONDS)

    def terminate_job(self, job_id: str) -> None:
        """Stops a job, and waits for its exit. Ray sends SIGTERM, and later SIGKILL."""
        self.stop_job(job_id)
        while not self.get_job_status(job_id).is_terminal():
            time.sleep(_POLL_INTERVAL_SECONDS)

    def download_file(self, job_id: str, name: str, file: IO[bytes]) -> None:
        """Downloads a file from the job's log directory, the only one that Ray serves."""
        node_id = self.get_job_info(job_id).driver_node_id
        query = {"node_id": node_id, "filename": name, "lines": -1, "timeout": 86_400}
        with self._do_request("GET", "/api/v0/logs/file", params=query, stream=True) as response:
            response.raise_for_status()
            file.writelines(response.iter_content(2**20))

    def _do_request(self, method: str, endpoint: str, **options: Any) -> requests.Response:
        host = urlsplit(self._address).hostname or ""
        # A proxy cannot reach the local end of an SSH tunnel, and must not receive the token.
        proxies = {"no_proxy": host} if _is_loopback(host) else None
        if data := options.get("data"):
            # The timeout then applies to each block of an upload, and not to all of it.
            options["data"] = io.BytesIO(data)
        try:
            response = super()._do_request(
                method, endpoint, timeout=self.timeout_seconds, proxies=proxies, **options
            )
        except requests.RequestException as error:
            raise SweepError(f"the connection to {self._address} failed: {error}") from error
        if response.status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            raise SweepError(
                f"{self._address} rejected an upload of {len(data or b''):,} bytes with HTTP 413. "
                "A proxy or an ingress in front of the dashboard limits the request size: raise "
                "that limit to 100 MB, or connect through an SSH tunnel or `kubectl port-forward`"
            )
        if method == "PUT" and response.ok:
            # An upload expires 10 minutes after its last GET, which preceded a possibly slow PUT.
            self._do_request("GET", endpoint)
        return response

    def _raise_error(self, response: requests.Response) -> NoReturn:
        raise SweepError(
            f"{self._address} responded with HTTP {response.status_code}: {response.text.strip()}"
        )


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
