"""The rows that a running driver has added to a record, for incremental backups.

Within one run, a driver only appends evaluations and trials, so a rowid marks what has been copied.
"""

import contextlib
import dataclasses
import sqlite3
from pathlib import Path

from sweeps.record.database import Database

_APPEND_ONLY_TABLES = ("evaluations", "trials")


@dataclasses.dataclass(frozen=True)
class Cursor:
    """How much of a record has been copied. Cursors are equal if the record has not changed."""

    last_rowids: dict[str, int]
    documents: list[tuple[str, str]]


def read_cursor(sweep_directory: Path) -> Cursor:
    """Returns the cursor at the record's current end."""
    with (
        contextlib.closing(Database(sweep_directory)) as database,
        database.open_snapshot() as source,
    ):
        return _query_cursor(source)


def read_increment(sweep_directory: Path, cursor: Cursor) -> tuple[bytes, Cursor]:
    """Returns the rows after `cursor` and all documents as an SQLite file, and the next cursor."""
    with contextlib.closing(Database(sweep_directory)) as database:
        with database.open_snapshot() as source:
            source.execute("ATTACH ':memory:' AS increment")
            for table, rowid in {**cursor.last_rowids, "documents": 0}.items():
                query = f"SELECT * FROM main.{table} WHERE rowid > ?"
                source.execute(f"CREATE TABLE increment.{table} AS {query}", [rowid])
            next_cursor = _query_cursor(source)
        return source.serialize(name="increment"), next_cursor


def apply_increment(sweep_directory: Path, increment: bytes) -> None:
    """Adds the result of `read_increment` to a copy that has all earlier rows."""
    with (
        contextlib.closing(sqlite3.connect(":memory:")) as source,
        contextlib.closing(Database(sweep_directory)) as database,
        database.open_transaction() as target,
    ):
        source.deserialize(increment)
        target.execute("DELETE FROM documents")
        for table in (*_APPEND_ONLY_TABLES, "documents"):
            rows = source.execute(f"SELECT * FROM {table}")
            placeholders = ", ".join("?" for _ in rows.description)
            target.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({placeholders})", rows)


def _query_cursor(source: sqlite3.Connection) -> Cursor:
    last_rowids = {
        table: source.execute(f"SELECT coalesce(max(rowid), 0) FROM main.{table}").fetchone()[0]
        for table in _APPEND_ONLY_TABLES
    }
    return Cursor(last_rowids, source.execute("SELECT * FROM main.documents").fetchall())
