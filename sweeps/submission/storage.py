"""A sweep's backup at a `pyarrow.fs` location, which `--storage` names.

`URI/NAME/` holds generations of zip files. `GENERATION-0.zip` is a snapshot of the sweep's
directory, and each `GENERATION-N.zip` after it holds the rows added since the previous file. A
generation is deleted only when a later snapshot includes it, so an interrupted write loses nothing.
"""

import concurrent.futures
import contextlib
import itertools
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

import pyarrow
import pyarrow.fs

from cla.io.files import open_atomic
from cla.io.permissions import Sources, make_directory
from sweeps.errors import SweepError, UserError
from sweeps.record import increments
from sweeps.submission import transfer

_FILE_NAME_PATTERN = re.compile(r"[0-9a-f]{16}-\d+\.zip")
INCREMENT_MEMBER = "increment.db"
_DOWNLOAD_ATTEMPTS = 3
_DOWNLOAD_THREADS = 16


def validate_storage_uri(uri: str) -> None:
    """Raises a UserError unless `uri` is absolute and has no password. It opens no connection."""
    if re.match(r"[^/]*//[^/@]*:.*@", uri):
        raise UserError(
            "--storage must not contain a password; set it in the environment, for example as "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    if not re.match(r"/|[a-z][a-z0-9+]*://", uri):
        raise UserError(
            f"--storage is {uri!r} but must be a URI such as s3://bucket/prefix or an absolute path"
        )


class Storage:
    """The files of one sweep's backup."""

    def __init__(self, uri: str, name: str) -> None:
        validate_storage_uri(uri)
        self.location = f"{uri.partition('?')[0].rstrip('/')}/{name}"  # A query can hold a token.
        if urlsplit(uri).scheme == "s3":
            # Otherwise the AWS SDK asks the EC2 metadata address for a region and credentials.
            os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
        with self._wrap_errors("open"):
            self._filesystem, root = pyarrow.fs.FileSystem.from_uri(uri)
        self._directory = f"{root.rstrip('/')}/{name}"
        self._is_local = isinstance(self._filesystem, pyarrow.fs.LocalFileSystem)
        self._merged_names: set[str] = set()

    def restore_record(self, sweep_directory: Path) -> bool:
        """Merges the backup into `sweep_directory`, and returns whether there is a backup."""
        with tempfile.TemporaryDirectory() as temporary_directory, self._wrap_errors("read"):
            directory = Path(temporary_directory)
            names = self._download_files(directory)
            # A file that is not a zip archive was truncated by the loss of its writer.
            complete = {name for name in names if zipfile.is_zipfile(directory / name)}
            generations = [name.removesuffix("-0.zip") for name in complete if "-0.zip" in name]
            for generation in sorted(generations):
                sequence = (f"{generation}-{index}.zip" for index in itertools.count())
                paths = [
                    directory / name
                    for name in itertools.takewhile(complete.__contains__, sequence)
                ]
                self._merge_generation(paths, sweep_directory)
        self._merged_names.update(names)
        return bool(generations)

    def create_directory(self, sources: Sources) -> None:
        """Creates the backup's directory. A local one is no more readable than `sources`."""
        with self._wrap_errors("write to"):
            if self._is_local:
                make_directory(Path(self._directory), sources)
            else:
                self._filesystem.create_dir(self._directory)

    @contextlib.contextmanager
    def create_file(self, name: str, sources: Sources) -> Iterator[IO[bytes]]:
        """Yields a file, which is uploaded when the block succeeds."""
        path = f"{self._directory}/{name}"
        with tempfile.TemporaryFile() as file:
            yield file
            file.seek(0)
            with (
                self._wrap_errors("write to"),
                open_atomic(Path(path), sources=sources)  # It also waits for the disk.
                if self._is_local
                else self._filesystem.open_output_stream(path) as output,
            ):
                shutil.copyfileobj(file, output)
        self._merged_names.add(name)

    def delete_merged_files(self, snapshot_name: str) -> None:
        """Deletes the files that this object has read or written, which a new snapshot includes."""
        for name in sorted(self._merged_names - {snapshot_name}):
            with self._wrap_errors("delete from"), contextlib.suppress(FileNotFoundError):
                self._filesystem.delete_file(f"{self._directory}/{name}")
            self._merged_names.remove(name)

    def _download_files(self, directory: Path) -> list[str]:
        def download_file(name: str) -> None:
            with (
                self._filesystem.open_input_stream(f"{self._directory}/{name}") as source,
                (directory / name).open("wb") as target,
            ):
                shutil.copyfileobj(source, target, 2**23)  # On S3, each read is one request.

        selector = pyarrow.fs.FileSelector(self._directory, allow_not_found=True)
        for _ in range(_DOWNLOAD_ATTEMPTS):
            names = [info.base_name for info in self._filesystem.get_file_info(selector)]
            names = list(filter(_FILE_NAME_PATTERN.fullmatch, names))
            with (
                contextlib.suppress(FileNotFoundError),  # A new snapshot has replaced the file.
                concurrent.futures.ThreadPoolExecutor(_DOWNLOAD_THREADS) as executor,
            ):
                list(executor.map(download_file, names))
                return names
        raise OSError("its files were deleted during each download")

    def _merge_generation(self, paths: list[Path], sweep_directory: Path) -> None:
        with transfer.open_archive(paths[0]) as (record, sources):
            for path in paths[1:]:
                with zipfile.ZipFile(path) as archive:
                    increments.apply_increment(record.directory, archive.read(INCREMENT_MEMBER))
            if transfer.is_other_sweep(record, sweep_directory):
                raise UserError(
                    f"{self.location} and {sweep_directory} hold different sweeps of the same "
                    "name; choose another --storage or another directory"
                )
            transfer.import_record(record, sweep_directory, sources)

    @contextlib.contextmanager
    def _wrap_errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except (pyarrow.ArrowException, OSError, zipfile.BadZipFile, zlib.error) as error:
            error_type = UserError if isinstance(error, pyarrow.ArrowInvalid) else SweepError
            raise error_type(f"cannot {action} storage {self.location}: {error}") from error
