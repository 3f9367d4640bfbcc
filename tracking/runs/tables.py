"""Runs as table files, which cost MLflow far less than runs and metric points."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from tracking.runs.records import Curve, Run
from tracking.spreadsheet import escape_formula


def format_runs_csv(runs: Sequence[Run]) -> bytes:
    """Returns one row per run, with the column names of `mlflow.search_runs` and no curves."""
    rows = [
        {
            "name": run.name,
            **{
                f"metrics.{key}": metric
                for key, metric in sorted(run.metrics.items(), key=lambda item: item[0] != "score")
                if not isinstance(metric, Curve)
            },
            **{f"params.{key}": value for key, value in run.params.items()},
            **{f"tags.{key}": value for key, value in run.tags.items()},
            "start_time": run.started,
            "end_time": run.finished,
        }
        for run in runs
    ]
    columns = {column: None for row in sorted(rows, key=len, reverse=True) for column in row}
    writer = csv.DictWriter(file := io.StringIO(), columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: escape_formula(cell) for key, cell in row.items()} for row in rows)
    return file.getvalue().encode(errors="backslashreplace")


def format_parquet(tables: Sequence[Mapping[str, Any]]) -> bytes:
    """Returns the concatenation of `tables`, each of which maps names to columns."""
    import pyarrow
    import pyarrow.parquet

    table = pyarrow.concat_tables(
        [pyarrow.table(dict(columns)) for columns in tables], promote_options="permissive"
    )
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    return file.getvalue()
