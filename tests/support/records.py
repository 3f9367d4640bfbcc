"""Reads and edits sweep directories directly, without the product's code."""

import contextlib
import sqlite3


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def execute_sql(directory, sql, *values):
    with contextlib.closing(sqlite3.connect(directory / "evaluations.db", timeout=60)) as database:
        rows = database.execute(sql, values).fetchall()
        database.commit()
    return rows


def delete_outcome(directory):
    """Deletes and returns the outcome, as if the driver had been killed before the verdict."""
    return execute_sql(directory, "DELETE FROM documents WHERE name = 'outcome' RETURNING content")[
        0
    ][0]
