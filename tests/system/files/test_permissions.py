"""A written file is no more readable than its sources."""

import errno
import os
import stat
import struct

import pytest

from cla.io.files import open_atomic, write_file
from cla.io.permissions import (
    get_private_temporary_directory,
    make_directory,
    make_private_directory,
    restrict_permissions,
)

ACL_ATTRIBUTE = "system.posix_acl_access"
OTHER_ID = 54321
requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="chown needs root")


@pytest.fixture(autouse=True)
def _set_usual_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def create_file(path, mode):
    path.parent.mkdir(exist_ok=True)
    path.write_text("data")
    path.chmod(mode)
    return path


def set_acl(path, *, user_bits, group_bits, other_bits=0, attribute=ACL_ATTRIBUTE):
    """Gives the user OTHER_ID an entry of its own."""
    no_id = 2**32 - 1
    entries = [(1, 7, no_id), (2, user_bits, OTHER_ID), (4, group_bits, no_id)]
    entries += [(16, user_bits | group_bits, no_id), (32, other_bits, no_id)]
    packed = b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr(path, attribute, struct.pack("<I", 2) + packed)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        pytest.skip("the file system has no POSIX ACLs")


@pytest.mark.parametrize(
    ("source_modes", "expected_mode"),
    [
        ([], 0o644),
        ([0o644], 0o644),
        ([0o444], 0o644),
        ([0o666], 0o644),
        ([0o640], 0o640),
        ([0o600], 0o600),
        ([0o400], 0o600),
        ([0o604], 0o600),
        ([0o644, 0o640], 0o640),
        ([0o644, 0o600, 0o640], 0o600),
    ],
)
def test_output_has_the_permissions_common_to_its_sources(tmp_path, source_modes, expected_mode):
    sources = [create_file(tmp_path / f"{mode:o}.csv", mode) for mode in source_modes]
    with open_atomic(tmp_path / "output", sources=sources) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == expected_mode
    assert get_mode(tmp_path / "output") == expected_mode


@pytest.mark.parametrize(
    ("directory_mode", "expected_mode"), [(0o700, 0o600), (0o750, 0o640), (0o711, 0o644)]
)
def test_parent_directory_counts_unless_shared(tmp_path, directory_mode, expected_mode):
    source = create_file(tmp_path / "home" / "data.csv", 0o644)
    source.parent.chmod(directory_mode)
    (link := tmp_path / "link.csv").symlink_to(source)
    for output in (tmp_path / "outside", source.parent / "inside"):
        write_file(output, b"", sources=[link])
    assert get_mode(tmp_path / "outside") == expected_mode
    assert get_mode(source.parent / "inside") == 0o644


def test_in_memory_and_missing_sources_are_private(tmp_path):
    for name, source in {"memory": None, "missing": tmp_path / "absent.csv"}.items():
        write_file(tmp_path / name, b"", sources=[source])
        assert get_mode(tmp_path / name) == 0o600


def test_permissions_are_never_widened(tmp_path):
    public, private = create_file(tmp_path / "a", 0o644), create_file(tmp_path / "b", 0o600)
    output = create_file(tmp_path / "output", 0o664)
    for source, expected_mode in [(public, 0o664), (private, 0o600), (public, 0o600)]:
        write_file(output, b"", sources=[source])
        assert get_mode(output) == expected_mode
    os.umask(0o027)
    write_file(tmp_path / "new", b"", sources=[public])
    make_directory(tmp_path / "directory", [public])
    assert (get_mode(tmp_path / "new"), get_mode(tmp_path / "directory")) == (0o640, 0o750)


@requires_root
def test_group_bits_require_the_group_of_the_source(tmp_path):
    source = create_file(tmp_path / "data.csv", 0o640)
    os.chown(source, -1, OTHER_ID)
    (team_directory := tmp_path / "team").mkdir()
    os.chown(team_directory, -1, OTHER_ID)
    team_directory.chmod(0o2775)
    for directory, expected_modes in [
        (tmp_path, (0o600, 0o700)),
        (team_directory, (0o640, 0o2750)),
    ]:
        write_file(directory / "output", b"", sources=[source])
        make_directory(directory / "sweep", [source])
        assert (get_mode(directory / "output"), get_mode(directory / "sweep")) == expected_modes


@requires_root
def test_replaced_file_keeps_its_group(tmp_path):
    output = create_file(tmp_path / "output", 0o640)
    os.chown(output, -1, OTHER_ID)
    write_file(output, b"")
    assert (output.stat().st_gid, get_mode(output)) == (OTHER_ID, 0o640)


@pytest.mark.parametrize(
    "acl", [{"user_bits": 4, "group_bits": 0}, {"user_bits": 0, "group_bits": 4, "other_bits": 4}]
)
def test_acl_of_source_overrides_its_mode(tmp_path, acl):
    source = create_file(tmp_path / "data.csv", 0o600)
    set_acl(source, **acl)
    assert get_mode(source) & stat.S_IRGRP
    write_file(tmp_path / "output", b"", sources=[source])
    assert get_mode(tmp_path / "output") == 0o600


def test_default_acl_applies_only_if_the_source_grants_it(tmp_path):
    group_source = create_file(tmp_path / "group.csv", 0o640)
    set_acl(tmp_path, user_bits=4, group_bits=4, attribute="system.posix_acl_default")
    (inheriting_source := tmp_path / "team.csv").touch()
    for source, expected_mode in [(group_source, 0o600), (inheriting_source, 0o640)]:
        write_file(output := source.with_suffix(".out"), b"", sources=[source])
        assert get_mode(output) == expected_mode


def test_replaced_file_keeps_its_acl(tmp_path):
    output = create_file(tmp_path / "output", 0o600)
    set_acl(output, user_bits=4, group_bits=0)
    acl = os.getxattr(output, ACL_ATTRIBUTE)
    write_file(output, b"")
    assert os.getxattr(output, ACL_ATTRIBUTE) == acl


def test_private_directory_is_restricted_and_is_no_link(tmp_path):
    (directory := tmp_path / "directory").mkdir()
    make_private_directory(directory)
    assert get_mode(directory) == 0o700
    (link := tmp_path / "link").symlink_to(directory)
    with pytest.raises(PermissionError, match="link"):
        make_private_directory(link)


def test_existing_file_is_restricted(tmp_path):
    output = create_file(tmp_path / "output", 0o775)
    restrict_permissions(output, [create_file(tmp_path / "data.csv", 0o640)])
    assert get_mode(output) == 0o770


def test_temporary_directory_avoids_a_parent_that_others_can_modify(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert get_private_temporary_directory().parent == tmp_path
    tmp_path.chmod(0o775)
    assert not get_private_temporary_directory().is_relative_to(tmp_path)
