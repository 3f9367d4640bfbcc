"""The one SQLite file that holds a sweep, so that its parts cannot disagree."""

import contextlib
import json
import sqlite3
import tempfile
import time
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cla.io.archives import CORRUPTION_ERRORS
from cla.io.files import path_exists
from cla.io.formats import FORMAT, check_format
from sweeps.errors import SweepError, UserError, reraise_as_user_error
from sweeps.record import contents
from sweeps.record.lock import DriverLock, has_unlocked_driver, validate_lock_support
from sweeps.record.migrations import format_1
from sweeps.record.snapshot import copy_live_database

_TABLES = {
    "evaluations": "(key TEXT PRIMARY KEY, result TEXT NOT NULL, curves BLOB NOT NULL)",
    "trials": "(study TEXT, number INTEGER, trial TEXT NOT NULL, PRIMARY KEY (study, number))",
    "documents": "(name TEXT PRIMARY KEY, content TEXT NOT NULL)",  # The manifest and the outcome.
}
_BUSY_TIMEOUT_SECONDS = 600  # Seconds to wait for another connection.
_COPY_LIFETIME_SECONDS = 5.0


class Database:
    """A connection that opens on first use, and writes nothing outside `open_transaction`.

    A sweep of format 1, or one that has lost its database, is read through temporary tables that
    are filled from its other files. The first transaction makes them permanent.

    Attributes:
        lock: The driver's lock, which each transaction checks first. None for a reader.
    """

    def __init__(self, sweep_directory: Path) -> None:
        self._directory = sweep_directory
        self._path = sweep_directory / contents.DATABASE
        self._connection: sqlite3.Connection | None = None
        self._is_temporary = False
        self._copied_at: float | None = None  # Set while the connection is to a private copy.
        self.lock: DriverLock | None = None

    def query(self, sql: str, *values: Any) -> list[Any]:
        """Returns the rows of a statement."""
        with self.wrap_read_errors():
            return self._get_connection().execute(sql, values).fetchall()

    def read_document(self, name: str) -> Any:
        """Returns a JSON document, or None."""
        rows = self.query("SELECT content FROM documents WHERE name = ?", name)
        with self.wrap_read_errors():
            return json.loads(rows[0][0]) if rows else None

    @contextlib.contextmanager
    def wrap_read_errors(self) -> Iterator[None]:
        """Names the file and the cure when a block cannot read or interpret what is stored."""
        try:
            yield
        except UserError:
            raise
        except sqlite3.OperationalError as error:
            validate_lock_support(self._directory)
            raise SweepError(f"cannot read {self._path}: {error}") from error
        except (sqlite3.DatabaseError, *CORRUPTION_ERRORS) as error:
            reason = str(error).partition("\n")[0]
            raise UserError(
                f"{self._path} is damaged ({reason}). Restore it from a copy; or delete it and "
                "repeat the command that ran the sweep, which computes the same results anew"
            ) from error

    @contextlib.contextmanager
    def open_snapshot(self) -> Iterator[sqlite3.Connection]:
        """Keeps what a block reads at one moment. A driver's commits wait for its end."""
        with self.wrap_read_errors():
            connection = self._get_connection()
        connection.execute("BEGIN")
        with connection:
            yield connection

    @contextlib.contextmanager
    def open_transaction(self) -> Iterator[sqlite3.Connection]:
        """Commits a block's writes together and waits for the disk, or makes none of them."""
        if self.lock:
            self.lock.wait_until_writable()
        with self.wrap_read_errors():
            connection = self._get_connection(may_create=True)
        # As safe as the default at a quarter of the wait; WAL would fail on network disks.
        connection.execute("PRAGMA main.journal_mode = PERSIST")
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            if self._is_temporary:
                _make_permanent(connection)
            if (
                _read_pragma(connection, "user_version") < FORMAT
            ):  # Older versions must now refuse it.
                connection.execute(f"PRAGMA main.user_version = {FORMAT}")
            yield connection
        self._is_temporary = False

    def check_integrity(self) -> None:
        """Reads every page, so that damage is found before anything is added to it."""
        with self.wrap_read_errors():
            if (finding := self.query("PRAGMA quick_check(1)")[0][0]) != "ok":
                raise ValueError(finding.rpartition("\n")[2])

    def close(self) -> None:
        """Closes the connection; a later use opens another."""
        if self._connection:
            self._connection.close()
        self._connection = self._copied_at = None

    def _get_connection(self, *, may_create: bool = False) -> sqlite3.Connection:
        if self.lock is None and (copy := self._connect_to_copy()):
            return copy
        connection = self._connection
        is_stale = connection and self._is_temporary and not connection.in_transaction
        if connection and is_stale and (may_create or self._has_been_written(connection)):
            self.close()
        if self._connection is None:
            is_on_disk = may_create or path_exists(self._path)
            self._connection = self._open_connection(self._path if is_on_disk else "")
        return self._connection

    def _connect_to_copy(self) -> sqlite3.Connection | None:
        """Returns a connection to a recent copy, if the database cannot be opened in place."""
        if self._connection and self._connection.in_transaction:
            return self._connection
        needs_copy = has_unlocked_driver(self._directory) and path_exists(self._path)
        if self._copied_at is not None:
            if needs_copy and time.monotonic() - self._copied_at < _COPY_LIFETIME_SECONDS:
                return self._connection
            self.close()
        if needs_copy:
            self.close()
            with tempfile.NamedTemporaryFile() as file:  # The connection keeps the content open.
                if copy_live_database(self._path, Path(file.name)):
                    self._connection, self._copied_at = (
                        self._open_connection(file.name),
                        time.monotonic(),
                    )
        return self._connection if needs_copy else None

    def _has_been_written(self, connection: sqlite3.Connection) -> bool:
        is_on_disk = connection.execute("PRAGMA database_list").fetchall()[0][2]
        return (
            _read_pragma(connection, "user_version") > 0 if is_on_disk else path_exists(self._path)
        )

    def _open_connection(self, path: Path | str) -> sqlite3.Connection:
        connection = sqlite3.connect(
            path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        weakref.finalize(self, connection.close)  # Those who only read need not close a record.
        connection.execute("PRAGMA temp_store = MEMORY")
        connection.execute("BEGIN")
        with connection:
            version = _read_pragma(connection, "user_version")
            # SQLite notices the loss of whole pages, but would fill a cut one with zeros.
            if path and Path(path).stat().st_size % _read_pragma(connection, "page_size"):
                raise ValueError("it is cut short")
            with reraise_as_user_error():
                check_format(version, self._directory)
            self._is_temporary = not version
            if self._is_temporary:
                present = _list_tables(connection, "main")
                for name in _TABLES.keys() - present:
                    connection.execute(f"CREATE TEMP TABLE {name} {_TABLES[name]}")
                format_1.read_files(self._directory, connection)
        return connection


def _make_permanent(connection: sqlite3.Connection) -> None:
    for name in _list_tables(connection, "temp"):
        connection.execute(f"CREATE TABLE main.{name} {_TABLES[name]}")
        connection.execute(f"INSERT INTO main.{name} SELECT * FROM temp.{name}")
        connection.execute(f"DROP TABLE temp.{name}")


def _list_tables(connection: sqlite3.Connection, schema: str) -> Sequence[str]:
    rows = connection.execute(f"SELECT name FROM {schema}.sqlite_master WHERE type = 'table'")
    return [name for (name,) in rows]


def _read_pragma(connection: sqlite3.Connection, name: str) -> int:
    return connection.execute(f"PRAGMA main.{name}").fetchall()[0][0]
