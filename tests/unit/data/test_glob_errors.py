"""A dataset glob matches what `Path.glob` matches, and never skips an unreadable directory."""

import errno
import os

import pytest

from sweeps.data.globs import expand_source


@pytest.fixture
def root(tmp_path):
    for name in ("a.csv", "b.txt", "east/a.csv", "east/2024/c.csv", "west/a.csv", "west/.d.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "east" / "loop").symlink_to(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "pattern", ["*.csv", "*/a.csv", "**/*.csv", "east/**", "*/*/[a-c].csv", "?ast/../*.txt"]
)
def test_matches_equal_those_of_pathlib(root, pattern):
    expected = [path for path in root.glob(pattern) if path.is_file() and path.name[0] != "."]
    actual = [source.path.resolve() for source in expand_source({"path": pattern}, root)]
    assert sorted(actual) == sorted(path.resolve() for path in expected)


def test_unreadable_directory_is_an_error(root, monkeypatch):
    real_scandir = os.scandir

    def scandir_with_fault(path):
        if os.fspath(path).rstrip("/").endswith("west"):
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE), path)
        return real_scandir(path)

    monkeypatch.setattr(os, "scandir", scandir_with_fault)
    with pytest.raises(OSError, match="Stale file handle"):
        expand_source("*/*.csv", root)
