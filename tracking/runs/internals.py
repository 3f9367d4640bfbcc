"""Everything that depends on MLflow's internals, because its API has no equivalent.

MLflow is pinned to one minor version for this module's sake. `tests/system/tracking` checks it in a
browser.
"""

import contextlib
import json
import os
import sqlite3
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ASSISTANT_API = "/ajax-api/3.0/mlflow/assistant"
"""The routes of MLflow's AI assistant, which runs coding agents as the server's user."""
ASSISTANT_SHOWN_KEY = "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"
"""Until this `localStorage` key is set, the assistant's panel opens over the charts."""
COLOUR_TAG = "mlflow.runColor"

_UI_MODE_QUERY = "workflowType=machine_learning"
# An experiment tag holds at most 5,000 characters.
_MAX_CHARTS, _MAX_COLUMNS = 8, 16
_ARTIFACT_COLUMNS = [
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
    ("experiments", "artifact_location"),
]


def format_view_tag(
    key: str,
    name: str,
    run_filter: str,
    *,
    is_ascending: bool,
    metrics: Sequence[str],
    params: Sequence[str],
    curves: Sequence[str] = (),
) -> tuple[str, str]:
    """Returns the experiment tag of a saved view. No URL can specify columns or charts.

    Args:
        key: Identifies the view in `format_view_path`.
        name: The view's name in the Views menu.
        run_filter: An MLflow search filter.
        is_ascending: The order of the runs by `metrics[0]`.
        metrics: The table's first columns.
        params: The table's remaining columns.
        curves: Metric keys to plot by step on a log scale. If there are none, `metrics[0]` is
            plotted against each of `params`.
    """
    y_axis = {"key": metrics[0], "type": "METRIC"}
    line_style = {"scaleType": "log", "xAxisKey": "step", "range": {}, "lineSmoothness": 0}
    charts = [{"type": "LINE", "metricKey": curve, **line_style} for curve in curves] or [
        {"type": "SCATTER", "xaxis": {"key": param, "type": "PARAM"}, "yaxis": y_axis}
        for param in params
    ]
    columns = [*map("metrics.`{}`".format, metrics), *map("params.`{}`".format, params)]
    section = {"uuid": name, "name": name, "display": True, "isReordered": True, "cardHeight": 440}
    state = {
        "searchFilter": run_filter,
        "orderByKey": columns[0],
        "orderByAsc": is_ascending,
        "selectedColumns": columns[:_MAX_COLUMNS],
        "runsHiddenMode": "SHOW_ALL",
        "compareRunCharts": [
            {"uuid": str(index), "metricSectionId": name, **chart}
            for index, chart in enumerate(charts[:_MAX_CHARTS])
        ],
        "compareRunSections": [section | {"columns": min(len(charts), 2)}] if charts else None,
        "isAccordionReordered": True,
    }
    view = {"name": name, "createdAt": 0, "state": json.dumps(state, ensure_ascii=False)}
    return f"mlflow.sharedViewState.{key}", json.dumps(view, ensure_ascii=False)


def format_view_path(experiment_id: str, key: str, mode: str) -> str:
    """Returns the relative URL of the saved view `key`, in `mode` "TABLE" or "CHART"."""
    query = f"viewStateShareKey={key}&compareRunsMode={mode}&{_UI_MODE_QUERY}"
    return f"#/experiments/{experiment_id}/runs?{query}"


def format_run_path(run_info: Any, artifact: str | None = None) -> str:
    """Returns the relative URL of a run's page, or of its `artifact`."""
    suffix = f"/artifacts/{artifact}" if artifact else ""
    return f"#/experiments/{run_info.experiment_id}/runs/{run_info.run_id}{suffix}?{_UI_MODE_QUERY}"


def load_application(store_uri: str, artifact_root: str) -> Any:
    """Returns the ASGI application that `mlflow server` would run in worker processes."""
    os.environ["_MLFLOW_SERVER_FILE_STORE"] = store_uri
    os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = artifact_root
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    with warnings.catch_warnings(action="ignore"):
        from mlflow.server.fastapi_app import app
    return app


def purge_entities(client: Any, kind: str, entity_ids: Iterable[str]) -> None:
    """Permanently removes deleted entities of `kind` "run", "logged_model" or "experiment".

    `mlflow gc` does the same, but also removes everything else that users have deleted.
    """
    for entity_id in entity_ids:
        getattr(client._tracking_client.store, f"_hard_delete_{kind}")(entity_id)


def relocate_artifacts(file: Path, artifact_root: str, experiment_tag: str) -> None:
    """Moves the artifact URIs of experiments with `experiment_tag` under `artifact_root`.

    MLflow stores absolute paths. Logging a moved store again would lose users' notes and models.
    """
    with contextlib.closing(sqlite3.connect(file, timeout=20)) as database, database:
        locations = database.execute(
            "SELECT artifact_location FROM experiments"
            " JOIN experiment_tags USING (experiment_id) WHERE key = ?",
            (experiment_tag,),
        ).fetchall()
        for (old_location,) in locations:
            new_location = f"{artifact_root}/{old_location.rpartition('/')[2]}"
            if old_location == new_location or not old_location.startswith("file:"):
                continue
            for table, column in _ARTIFACT_COLUMNS:
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1)"
                    f" WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old_location, "new": new_location},
                )
