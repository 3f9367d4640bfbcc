"""Errors of `cla-sweep ui`. Its server is tested in tests/system/tracking."""

import socket

from tests.support.cli import invoke_command


def test_a_busy_port_is_refused(record):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = invoke_command(record.directory.parent, "ui", "--dir", ".", "--port", port)
    assert result.returncode == 2
    assert f"port {port}: Address already in use; choose another with --port" in result.stderr
