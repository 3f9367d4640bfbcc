"""Addresses at which there is no cluster. All are sockets of the test's own, on loopback."""

import os
import socket
import subprocess
import sys

import pytest

COMMANDS = {"run": ("run", "quickstart"), "submit": ("submit", "quickstart"), "pull": ("pull", "x")}
# The command line, with 1 s in place of the 4 s and 10 s that it waits for an unresponsive port.
MAIN = """
import sweeps.cli, sweeps.executors.ray.connection, sweeps.submission.jobs
sweeps.executors.ray.connection._CONNECTION_TIMEOUT_SECONDS = 1
sweeps.submission.jobs.JobsClient.timeout_seconds = 1
sweeps.cli.main()
"""


def get_error_message(command, address, directory):
    arguments = [sys.executable, "-P", "-c", MAIN, *COMMANDS[command], "--address", address]
    variables = os.environ | {"RAY_AUTH_TOKEN": "any"}
    result = subprocess.run(
        arguments, cwd=directory, env=variables, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 2, result.stderr
    assert "Traceback" not in result.stderr
    assert result.stdout == ""
    return result.stderr


@pytest.mark.parametrize(
    ("command", "is_listening"), [("run", False), ("run", True), ("submit", False), ("pull", True)]
)
def test_a_closed_or_unresponsive_port_is_explained(command, is_listening, tmp_path):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if is_listening:
            port.listen()
        address = f"127.0.0.1:{port.getsockname()[1]}"
        message = get_error_message(command, address, tmp_path)
    assert "cla-sweep: no Ray " in message
    assert address in message


@pytest.mark.parametrize("command", ["run", "pull"])
def test_a_password_in_the_address_is_not_repeated(command, tmp_path):
    message = get_error_message(command, "http://me:hunter2@127.0.0.1:9", tmp_path)
    assert "the address must be" in message
    assert "hunter2" not in message
