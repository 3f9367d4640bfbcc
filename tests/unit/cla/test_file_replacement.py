"""What `open_atomic` and `write_archive` replace, append to and clean up."""

import os
import socket
from pathlib import Path

import numpy as np
import pytest

from cla.io.archives import read_archive, write_archive
from cla.io.files import open_atomic, write_file
from cla.io.temporary_files import open_temporary_file


@pytest.mark.parametrize(
    "template", ["/dev/fd/{}", "/proc/self/fd/{}", "/proc/thread-self/fd/{}", "link"]
)
def test_descriptor_path_is_written_at_its_offset(tmp_path, template):
    output = tmp_path / "all.csv"
    with output.open("wb", buffering=0) as file:
        (tmp_path / "link").symlink_to(f"/dev/fd/{file.fileno()}")
        file.write(b"first\n")
        write_file(tmp_path / template.format(file.fileno()), b"second\n")
        file.write(b"third\n")
    assert output.read_bytes() == b"first\nsecond\nthird\n"


def test_descriptor_path_can_name_a_socket():
    sender, receiver = socket.socketpair()
    with sender, receiver:
        write_file(Path(f"/dev/fd/{sender.fileno()}"), b"row")
        assert receiver.recv(10) == b"row"


def test_only_abandoned_temporary_files_are_removed(tmp_path):
    with open_temporary_file(tmp_path, 0o600) as (abandoned, _):
        pass
    abandoned.touch()
    remote_recent = tmp_path / f".{'a' * 32}-00000000.draft"
    remote_old = tmp_path / f".{'b' * 32}-00000000.draft"
    released_old = tmp_path / f".{'c' * 32}.draft"
    users_file = tmp_path / ".notes.draft"
    remote_recent.touch()
    for path in (remote_old, released_old, users_file):
        path.touch()
        os.utime(path, (0, 0))
    with open_atomic(tmp_path / "live") as file:
        file.write(b"complete")
        write_file(tmp_path / "other", b"")
    assert (tmp_path / "live").read_bytes() == b"complete"
    assert {path.name for path in tmp_path.iterdir()} == {
        *("live", "other", remote_recent.name, users_file.name)
    }


def test_archive_replaces_only_its_own_kind(tmp_path):
    np.savez(tmp_path / "arrays.npz", values=np.arange(3))
    write_archive(tmp_path / "detector.npz", "saved detector", {}, {})
    for path in sorted(tmp_path.iterdir()):
        content = path.read_bytes()
        with pytest.raises(ValueError, match="exists and is not a saved CLA"):
            write_archive(path, "saved CLA", {}, {})
        assert path.read_bytes() == content

    write_archive(path := tmp_path / "model.npz", "saved CLA", {"revision": 1}, {})
    path.write_bytes(path.read_bytes()[:-30])
    for revision in (2, 3):
        write_archive(path, "saved CLA", {"revision": revision}, {})
    with read_archive(path, "saved CLA") as archive:
        assert archive.header["revision"] == 3
