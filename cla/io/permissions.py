"""Keeps a derived file from being readable by an account that cannot read its sources.

A path keeps its usual mode, minus the bits of each class (group, others) that includes an account
without access to some source. Permissions are never widened.
"""

import contextlib
import errno
import os
import stat
import struct
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

type Sources = Sequence[Path | None]
"""The paths that a file derives from. None is data in memory, which only its owner can read."""

type _Principal = tuple[str, int]  # "user" or "group", and its id.
type _Readers = set[_Principal] | None  # None is every account.

_ACL_ATTRIBUTE = "system.posix_acl_access"
_ACL_HEADER_BYTES = 4
_ACL_ENTRY_FORMAT = "<HHI"  # Tag, permission bits and id, as in linux/posix_acl_xattr.h.
_ACL_USER, _ACL_OWNING_GROUP, _ACL_GROUP, _ACL_MASK, _ACL_OTHER = 2, 4, 8, 16, 32


def restrict_permissions(path: Path, sources: Sources) -> None:
    """Removes from an existing file or directory the permissions that `sources` do not grant.

    Raises:
        PermissionError: `path` is too permissive, and another account owns it.
    """
    path = path.resolve()
    status = path.stat()
    mode = stat.S_IMODE(status.st_mode)
    restricted_mode = _restrict_mode(mode, path, _find_readers(sources, path.parent))
    if restricted_mode != mode:
        _change_mode(path, restricted_mode, is_owner=status.st_uid == os.geteuid())


def copy_permissions(template: Path, path: Path, sources: Sources) -> None:
    """Gives a new file the group, ACL and mode of `template`, as far as `sources` grant them.

    Args:
        template: The file whose permissions are copied.
        path: A file of mode 0600. At no time is it more permissive than the result.
        sources: What its content derives from.
    """
    status = template.stat()
    mode = stat.S_IMODE(status.st_mode)
    if path.stat().st_gid != status.st_gid:
        try:
            os.chown(path, -1, status.st_gid)
        except OSError:  # The group that it has instead gets no more than other accounts had.
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    if entries := _read_acl(template):
        _write_disabled_acl(path, entries)
    elif _read_acl(path):  # Inherited from the directory.
        os.removexattr(path, _ACL_ATTRIBUTE)
    readers = _find_readers(sources, path.resolve().parent)
    _change_mode(path, _restrict_mode(mode, path, readers), is_owner=True)


def is_world_readable(sources: Sources) -> bool:
    """Returns whether every account on this machine can read all of `sources`."""
    return _find_readers(sources, Path("/")) is None


def make_directory(path: Path, sources: Sources) -> None:
    """Creates a directory and its parents if necessary, and restricts it to `sources`."""
    path.mkdir(parents=True, exist_ok=True)
    restrict_permissions(path, sources)


def make_private_directory(path: Path) -> None:
    """Creates a directory if necessary, and makes sure that only this account can use it.

    Raises:
        PermissionError: `path` is a symbolic link, or another account owns it.
    """
    path.mkdir(mode=stat.S_IRWXU, parents=True, exist_ok=True)
    status = path.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
        reason = f"Not a directory owned by uid {os.geteuid()}"
        raise PermissionError(errno.EACCES, reason, str(path))
    restrict_permissions(path, [None])


def get_private_temporary_directory() -> Path:
    """Returns this account's directory for temporary files that outlive a process.

    It is `cla-sweep-UID` in the first of TMPDIR, /tmp, /var/tmp and ~/.cache where no other account
    has taken that name, and none could rename it or one of its parents.

    Raises:
        PermissionError: None of them is usable.
    """
    roots = [tempfile.gettempdir(), "/tmp", "/var/tmp", "~/.cache"]
    for root in roots:
        with contextlib.suppress(OSError, RuntimeError):  # RuntimeError: there is no home.
            path = Path(root).expanduser().resolve() / f"cla-sweep-{os.geteuid()}"
            make_private_directory(path)
            if not any(map(_allows_renaming_by_others, path.parents)):
                return path
    raise PermissionError(
        f"none of {', '.join(roots)} can hold a directory that only uid {os.geteuid()} can modify; "
        "set TMPDIR to one that can"
    )


def _allows_renaming_by_others(directory: Path) -> bool:
    mode = directory.stat().st_mode
    return bool(mode & (stat.S_IWGRP | stat.S_IWOTH)) and not mode & stat.S_ISVTX


def _find_readers(sources: Sources, output_directory: Path) -> _Readers:
    """Returns who can read all of `sources`, among the accounts that can enter a directory."""
    requirements: set[tuple[Path, int]] = set()
    for source in set(sources):
        if source is None:
            return set()
        resolved = source.resolve()
        requirements.add((resolved, stat.S_IROTH))
        requirements.update((parent, stat.S_IXOTH) for parent in resolved.parents)
    # These directories guard the output as they guard the source.
    common_directories = (output_directory, *output_directory.parents)
    requirements -= {(directory, stat.S_IXOTH) for directory in common_directories}
    try:
        grants = [_find_grantees(path, permission) for path, permission in requirements]
    except FileNotFoundError, NotADirectoryError, PermissionError:
        return set()
    limited_grants = [grantees for grantees in grants if grantees is not None]
    return set.intersection(*limited_grants) if limited_grants else None


def _find_grantees(path: Path, permission: int) -> _Readers:
    """Returns who, apart from the owner, certainly has a permission (`S_IROTH` or `S_IXOTH`)."""
    status = path.stat()
    mask = status.st_mode >> 3  # With an ACL, the group bits limit all of its entries.
    group_class = _list_group_class(path)
    grantees = {principal for principal, bits in group_class.items() if bits & mask & permission}
    denied = group_class.keys() - grantees
    if not denied and status.st_mode & permission:
        return None
    # A user's entry overrides those of the user's groups.
    return set() if any(kind == "user" for kind, _ in denied) else grantees


def _restrict_mode(mode: int, path: Path, readers: _Readers) -> int:
    if readers is None:
        return mode
    group_class = {principal for principal, bits in _list_group_class(path).items() if bits}
    if group_class <= readers:
        return mode & ~stat.S_IRWXO
    return mode & ~(stat.S_IRWXG | stat.S_IRWXO)


def _list_group_class(path: Path) -> dict[_Principal, int]:
    """Returns the principals to which the group bits apply, with their bits before that mask."""
    owning_group = ("group", path.stat().st_gid)
    group_class: dict[_Principal, int] = {owning_group: 0o7}
    for tag, bits, identifier in _read_acl(path):  # The owning group's entry precedes the others.
        if tag == _ACL_OWNING_GROUP:
            group_class[owning_group] = bits
        elif tag in (_ACL_USER, _ACL_GROUP):
            principal = ("user" if tag == _ACL_USER else "group", identifier)
            group_class[principal] = group_class.get(principal, 0) | bits
    return group_class


def _read_acl(path: Path) -> list[tuple[int, int, int]]:
    """Returns the tag, permission bits and id of each entry of a POSIX ACL, if there is one."""
    if not hasattr(os, "getxattr"):  # Only Linux has them.
        return []
    try:
        acl = os.getxattr(path, _ACL_ATTRIBUTE)
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.ENOTSUP, errno.ENOSYS):
            return []
        raise
    return list(struct.iter_unpack(_ACL_ENTRY_FORMAT, acl[_ACL_HEADER_BYTES:]))


def _write_disabled_acl(path: Path, entries: Iterable[tuple[int, int, int]]) -> None:
    """Sets an ACL that grants nothing until `chmod` sets its mask."""
    header = (2).to_bytes(_ACL_HEADER_BYTES, "little")  # POSIX_ACL_XATTR_VERSION.
    packed_entries = (
        struct.pack(_ACL_ENTRY_FORMAT, tag, 0 if tag in (_ACL_MASK, _ACL_OTHER) else bits, id_)
        for tag, bits, id_ in entries
    )
    os.setxattr(path, _ACL_ATTRIBUTE, header + b"".join(packed_entries))


def _change_mode(path: Path, mode: int, *, is_owner: bool) -> None:
    try:
        path.chmod(mode)
    except OSError as error:
        # FAT, SMB and some FUSE mounts have one mode for all files, and refuse even the owner.
        is_unsupported = error.errno in (errno.ENOTSUP, errno.ENOSYS)
        if not (is_unsupported or (is_owner and error.errno == errno.EPERM)):
            raise
