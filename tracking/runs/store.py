"""The location of the MLflow store, and clients for it with logging and telemetry disabled."""

import contextlib
import dataclasses
import functools
import os
import sqlite3
import stat
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import unquote

import filelock

from tracking.runs.internals import relocate_artifacts

if TYPE_CHECKING:
    from mlflow import MlflowClient

SWEEP_TAG = "cla_sweep.id"
UPLOAD_VARIABLE = "CLA_SWEEP_UPLOAD_ROWS"
"""The environment variable that requests the upload of raw rows to a remote store."""

_DATABASE_NAME = "mlflow.db"
_SQLITE_PREFIX = "sqlite:///"
_DATABASE_SCHEMES = ("sqlite", "postgresql", "mysql", "mssql")
_MLFLOW_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # MLflow would upload the working directory's uv.lock and pyproject.toml with each model.
    "MLFLOW_UV_AUTO_DETECT": "false",
    "MLFLOW_LOG_UV_FILES": "false",
    # MLflow's log messages quote URLs, including passwords.
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
    # An automatic retry could create a run twice. Callers read the store's state, then resume.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
}


def silence_mlflow() -> None:
    """Disables MLflow's output and telemetry. Some of these variables are read on its import."""
    os.environ.update(_MLFLOW_ENVIRONMENT)
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")


@dataclasses.dataclass(frozen=True)
class Store:
    """An MLflow tracking store.

    Attributes:
        uri: The tracking URI. It may contain a password, so display `redacted_uri` instead.
        directory: The directory that contains the sweeps.
        experiment: The name of an experiment that all sweeps share. If None, each has its own.
        is_upload_requested: Whether raw rows may be logged although the store is remote.
    """

    uri: str = dataclasses.field(repr=False)
    directory: Path
    experiment: str | None = None
    is_upload_requested: bool = False

    @classmethod
    def from_environment(cls, directory: Path) -> Self:
        """Returns the store at `MLFLOW_TRACKING_URI`, or else the default store in `directory`."""
        directory = directory.expanduser().resolve()
        default_uri = _format_sqlite_uri(directory / _DATABASE_NAME)
        return cls(
            os.environ.get("MLFLOW_TRACKING_URI") or default_uri,
            directory,
            os.environ.get("MLFLOW_EXPERIMENT_NAME"),
            os.environ.get(UPLOAD_VARIABLE, "").lower() in ("1", "true", "yes"),
        )

    @property
    def file(self) -> Path | None:
        """The database file, or None if the store is not SQLite."""
        if not self.uri.startswith(_SQLITE_PREFIX):
            return None
        return Path(unquote(self.uri.removeprefix(_SQLITE_PREFIX).partition("?")[0])).resolve()

    @property
    def is_database(self) -> bool:
        """Whether the store is a database that is accessed without a tracking server."""
        return self.uri.startswith(_DATABASE_SCHEMES)

    @property
    def is_default(self) -> bool:
        """Whether the store is the default SQLite file in `directory`."""
        return self.file == (self.directory / _DATABASE_NAME).resolve()

    @property
    def is_remote(self) -> bool:
        """Whether others control read access: a server, or a SQLite file that accounts share."""
        if self.file is None:
            return True
        if self.is_default or (status := _get_file_status(self.file)) is None:
            return False
        return status.st_uid != os.geteuid() or bool(status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))

    @property
    def artifact_root(self) -> str | None:
        """The root URI of the artifacts, or None if a tracking server determines it."""
        return self._artifact_directory.as_uri() if self.is_database else None

    @property
    def _artifact_directory(self) -> Path:
        return (self.file or self.directory / _DATABASE_NAME).with_suffix(".artifacts")

    @property
    def redacted_uri(self) -> str:
        """The URI without any credentials."""
        if self.file:
            return self.uri
        scheme, separator, remainder = self.uri.partition("://")
        if not separator:
            scheme, remainder = "", scheme
        return scheme + separator + remainder.rpartition("@")[2].partition("?")[0].rstrip("/")

    def create_client(
        self, restrict_permissions: Callable[[Path], None] | None = None
    ) -> MlflowClient:
        """Returns a client, after creating a missing SQLite store or repairing a moved one.

        Args:
            restrict_permissions: Applied to the database file and to the artifact directory
                before anything is logged there, unless they belong to a remote store.
        """
        silence_mlflow()
        from mlflow import MlflowClient

        if file := self.file:
            file.parent.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(f"{file}.lock"):
                if _get_file_status(file) and file.parent == self.directory:
                    _rename_if_corrupt(file)
                if not _get_file_status(file):
                    _create_database(file, restrict_permissions)
                client = MlflowClient(self.uri)
                relocate_artifacts(file, self._artifact_directory.as_uri(), SWEEP_TAG)
        else:
            client = MlflowClient(self.uri)
        is_local_file = not self.is_remote
        if restrict_permissions and file and is_local_file:
            restrict_permissions(file)
        # A database server's artifacts are in `directory` too.
        if restrict_permissions and (is_local_file or (self.is_database and not file)):
            with contextlib.suppress(FileExistsError):
                self._artifact_directory.mkdir()
            restrict_permissions(self._artifact_directory)
        return client

    def describe_error(self, error: BaseException) -> str:
        """Returns the cause of `error` as a message that cannot contain a credential."""
        code = getattr(error, "error_code", None)
        if isinstance(error, ImportError) and error.name:
            return (
                f"it needs the Python package {error.name}; install it in cla-sweep's environment"
            )
        if "filesystem tracking backend" in str(error):
            return (
                "MLflow no longer writes to a plain directory; unset MLFLOW_TRACKING_URI, or name "
                "a server or a database such as sqlite:///mlflow.db"
            )
        if code in ("UNAUTHENTICATED", "CUSTOMER_UNAUTHORIZED", "PERMISSION_DENIED"):
            return (
                "access is denied; set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or "
                "MLFLOW_TRACKING_TOKEN"
            )
        if self.file:
            return str(error).partition("\n")[0][:300] or type(error).__name__
        # MLflow's and the HTTP libraries' messages quote the URL and the server's response.
        while cause := error.__cause__ or error.__context__:
            error = cause
        if isinstance(error, OSError):
            error_number = error.errno or 0
            return os.strerror(error_number) if error_number > 0 else type(error).__name__
        if self.uri.startswith("databricks") and not self.experiment:
            return f"{code}; there, MLFLOW_EXPERIMENT_NAME must be a path such as /Shared/sweeps"
        return code or type(error).__name__


def _get_file_status(file: Path) -> os.stat_result | None:
    """Returns None only if `file` is absent. `Path.exists` would also hide EIO and ESTALE."""
    try:
        return file.stat()
    except FileNotFoundError:
        return None


def _create_database(file: Path, restrict_permissions: Callable[[Path], None] | None) -> None:
    """Migrates a temporary file, then renames it: MLflow's migrations are not atomic."""
    from mlflow import MlflowClient

    temporary_file = file.with_name(f"{file.name}.draft")
    temporary_file.unlink(missing_ok=True)
    temporary_file.touch(0o644)  # SQLite's default mode.
    if restrict_permissions:
        restrict_permissions(temporary_file)
    MlflowClient(_format_sqlite_uri(temporary_file))
    temporary_file.replace(file)


@functools.cache  # Once per process, since MLflow keeps its connections to a file open.
def _rename_if_corrupt(file: Path) -> None:
    """Renames a corrupt `file`, so that a new store is rebuilt from the sweep directories."""
    try:
        with contextlib.closing(sqlite3.connect(file, timeout=60)) as database:
            is_intact = database.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]
            is_intact &= (
                not file.stat().st_size % database.execute("PRAGMA page_size").fetchone()[0]
            )
    except sqlite3.OperationalError:  # The database is locked, or there is an I/O error.
        raise
    except sqlite3.DatabaseError:
        is_intact = False
    if not is_intact:
        file.replace(file.with_name(f"{file.name}.damaged-{uuid.uuid4().hex[:8]}"))


def _format_sqlite_uri(file: Path) -> str:
    return _SQLITE_PREFIX + str(file).replace("%", "%25").replace("?", "%3F")
