"""Deletes a sweep's directory."""

import contextlib
import shutil
from collections.abc import Callable

from cla.io.files import is_directory, list_directory
from sweeps.record import contents
from sweeps.record.lock import hold_driver_lock
from sweeps.record.reader import Record


def delete_record(record: Record, delete_views: Callable[[Record], None]) -> None:
    """Calls `delete_views` and then deletes the directory, with drivers locked out.

    Symbolic links are removed, not followed. An interrupted deletion can be repeated.

    Raises:
        UserError: A driver is running.
    """
    directory = record.directory
    with hold_driver_lock(directory):
        delete_views(record)
        record._database.close()  # NFS cannot remove a directory that has an open file.
        paths = [path for path in list_directory(directory) if not path.match("driver.*")]
        for path in sorted(paths, key=lambda path: path.name == contents.DATABASE):
            if not path.is_symlink() and is_directory(path):
                shutil.rmtree(path)
            else:
                path.unlink()
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(directory)
