"""One sweep's MLflow experiment. Every write can be interrupted and safely repeated."""

import contextlib
import functools
import math
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from tracking.runs import internals
from tracking.runs.records import Curve, Run, compute_digest, sanitise_key
from tracking.runs.store import SWEEP_TAG, Store
from tracking.runs.tables import format_parquet

if TYPE_CHECKING:
    import mlflow

PARENT_KEY = "sweep"
"""The key of the run under which all others are nested."""
LEADER_FILTER = "tags.leader = 'true'"
"""Selects the runs that `set_leaders` was last given."""

_KEY_TAG = "cla_sweep.key"
_MISSING_FILES_TAG = "cla_sweep.lacks_files"
_SUPERSEDED_TAG = "cla_sweep.superseded"
"""Distinguishes runs that `delete_superseded_runs` deleted, which may be restored, from runs that a
user deleted.
"""
_MAX_VALUE_LENGTH = 5000
# The Tableau 20 palette, dark colours first. MLflow's own colours often collide.
_COLOURS = (
    *("#d62728", "#1f77b4", "#2ca02c", "#ff7f0e", "#9467bd", "#7f7f7f", "#17becf"),
    *("#e377c2", "#8c564b", "#bcbd22", "#ff9896", "#aec7e8", "#98df8a", "#ffbb78"),
    *("#c5b0d5", "#c7c7c7", "#9edae5", "#f7b6d2", "#c49c94", "#dbdb8d"),
)


def _iterate_results(search: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    """Yields the results of every page of `search`, a `search_*` method of MLflow's client."""
    yield from (page := search(*arguments))
    while page.token:
        yield from (page := search(*arguments, page_token=page.token))


class Experiment:
    """An experiment's runs, addressed by key. Only one process may write to it at a time.

    A run's status is set last, so a RUNNING run was interrupted and is written again. Its metric
    points then have the same timestamp as before, so MLflow discards the duplicates. After an
    error, create a new `Experiment`: this instance's cache may no longer match the store.

    Args:
        restrict_permissions: See `Store.create_client`.

    Attributes:
        upload_error: The exception from a failed artifact upload. Metrics are still logged.
    """

    def __init__(
        self, store: Store, name: str, sweep_id: str, restrict_permissions: Callable[[Path], None]
    ) -> None:
        self.client = store.create_client(restrict_permissions)
        self.upload_error: Exception | None = None
        self.store, self._name, self._sweep_id = store, name, sweep_id
        self._keys_missing_files: set[str] = set()
        self._superseded_run_ids: set[str] = set()
        # In a shared experiment, a tag selects this sweep's runs.
        self._filters = [f"tags.`{SWEEP_TAG}` = '{sweep_id}'"] if store.experiment else []

    def find_existing(self) -> mlflow.entities.Experiment | None:
        """Returns the experiment if it exists, without writing to the store."""
        if self.store.experiment:
            return self.client.get_experiment_by_name(self.store.experiment)
        for name in (self._name, _qualify_name(self._name, self._sweep_id)):
            experiment = self._find_readable_experiment(name)
            if experiment and experiment.tags.get(SWEEP_TAG) == self._sweep_id:
                return experiment
        return None

    @functools.cached_property
    def id(self) -> str:
        """The ID of the experiment, which is created or restored if necessary."""
        from mlflow.exceptions import MlflowException

        if experiment := self.find_existing():
            if experiment.lifecycle_stage != "active":
                self.client.restore_experiment(experiment.experiment_id)
            return experiment.experiment_id
        if self.store.experiment:
            return self._create_experiment(self.store.experiment, sweep_id="")
        self._rename_predecessor()
        if self._find_readable_experiment(self._name) is None:
            try:
                return self._create_experiment(self._name, self._sweep_id)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":  # It exists, but is unreadable.
                    raise
        return self._create_experiment(_qualify_name(self._name, self._sweep_id), self._sweep_id)

    @functools.cached_property
    def accepts_raw_rows(self) -> bool:
        """Whether artifacts may contain rows of a user's data: on request, or in a local store."""
        store = self.store
        if store.is_upload_requested or store.is_remote:
            return store.is_upload_requested
        # An existing experiment of a local database may store its artifacts in a bucket.
        location = self.client.get_experiment(self.id).artifact_location
        return location.startswith(f"{store.artifact_root}/")

    def find_parent(self) -> mlflow.entities.Run | None:
        """Fetches the parent run, without listing the other runs."""
        runs = self.search_runs(f"tags.`{_KEY_TAG}` = '{PARENT_KEY}'")
        return runs[-1] if runs else None

    def get_parent_tags(self) -> Mapping[str, str]:
        """Fetches the parent run's current tags."""
        return parent.data.tags if (parent := self.find_parent()) else {}

    def save_view(self, name: str, run_filter: str, **layout: Any) -> None:
        """Saves a view of the runs that match `run_filter`. See `internals.format_view_tag`."""
        run_filter = " and ".join([run_filter, *self._filters])
        tag = internals.format_view_tag(self._get_view_key(name), name, run_filter, **layout)
        self.client.set_experiment_tag(self.id, *tag)

    def format_view_path(self, name: str, mode: str) -> str:
        """Returns the relative URL of the saved view `name`, in `mode` "TABLE" or "CHART"."""
        return internals.format_view_path(self.id, self._get_view_key(name), mode)

    def format_filter_path(self, run_filter: str) -> str:
        """Returns the relative URL of the default charts of the runs that match `run_filter`."""
        search_filter = quote(" and ".join([run_filter, *self._filters]))
        return f"#/experiments/{self.id}?searchFilter={search_filter}&compareRunsMode=CHART"

    def has_run(self, key: str) -> bool:
        """Returns whether an earlier writer finished the run, or a user has deleted it."""
        info = self._run_infos.get(key)
        if info is None or info.run_id in self._superseded_run_ids:
            return False
        is_complete = info.status != "RUNNING" and key not in self._keys_missing_files
        return is_complete or info.lifecycle_stage != "active"

    def get_run_id(self, key: str) -> str:
        """Returns the MLflow ID of the run `key`, which must have been written."""
        return self._run_infos[key].run_id

    def write_run(self, key: str, run: Run) -> None:
        """Creates, updates or restores the run `key`. Metric points already logged must not change.

        MLflow parameters are immutable, so a changed value is logged as a tag of the same name.
        """
        from mlflow.entities import Metric, Param, RunTag

        stored_run = (
            self._restore_run(key) if key in self._run_infos else self._create_run(key, run)
        )
        info, stored = stored_run.info, stored_run.data
        self._run_infos[key] = info
        params, tags = _format_entries(run.params), _format_entries(run.tags)
        changed_params = {
            name: value
            for name, value in params.items()
            if name in stored.tags or stored.params.get(name, value) != value
        }
        self._log_batch(
            info,
            run.metrics,
            params=[
                Param(name, value) for name, value in params.items() if name not in stored.params
            ],
            tags=[RunTag(name, value) for name, value in (changed_params | tags).items()],
        )
        for name in run.revoked_metrics.keys() & stored.metrics.keys():
            if not math.isnan(stored.metrics[name]):
                # At equal steps, MLflow shows the later point.
                now = _to_milliseconds(datetime.now())
                point = Metric(name, math.nan, now, run.revoked_metrics[name])
                self.client.log_batch(info.run_id, [point], synchronous=True)
        if run.table:
            self.log_files(key, {"curves.parquet": format_parquet([run.table])})
        if run.files:
            self.log_files(key, run.files)
        if run.finished:
            self.client.set_terminated(info.run_id, run.status, _to_milliseconds(run.finished))
        else:
            self.client.update_run(info.run_id, run.status)
        if info.run_id in self._superseded_run_ids:
            self.client.delete_tag(info.run_id, _SUPERSEDED_TAG)
            self._superseded_run_ids.remove(info.run_id)

    def delete_parent_tags(self, prefixes: tuple[str, ...], retained_tags: Collection[str]) -> None:
        """Deletes the parent's tags that start with one of `prefixes`, except `retained_tags`."""
        for name in self.get_parent_tags().keys() - map(sanitise_key, retained_tags):
            if name.startswith(prefixes):
                self.client.delete_tag(self.get_run_id(PARENT_KEY), name)

    def set_leaders(self, keys: Sequence[str]) -> None:
        """Makes `LEADER_FILTER` select the runs of the first 20 `keys`, in distinct colours.

        A run keeps its colour for as long as it is a leader.
        """
        from mlflow.entities import RunTag

        run_ids = [self.get_run_id(key) for key in keys if self.is_active(key)][: len(_COLOURS)]
        used_colours = set()
        for run in self.search_runs(LEADER_FILTER):
            colour = run.data.tags.get(internals.COLOUR_TAG)
            if run.info.run_id in run_ids and colour not in used_colours:
                run_ids.remove(run.info.run_id)
                used_colours.add(colour)
            else:
                self.client.delete_tag(run.info.run_id, "leader")
        free_colours = (colour for colour in _COLOURS if colour not in used_colours)
        for run_id, colour in zip(run_ids, free_colours, strict=False):
            tags = [RunTag(internals.COLOUR_TAG, colour), RunTag("leader", "true")]
            self.client.log_batch(run_id, tags=tags, synchronous=True)

    def is_active(self, key: str) -> bool:
        """Returns whether a run has been written, and has not been deleted."""
        return key in self._run_infos and self._run_infos[key].lifecycle_stage == "active"

    def log_files(self, key: str, files: Mapping[str, bytes]) -> None:
        """Adds files to a run's artifacts, replacing any of the same name."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        # `MlflowClient.log_artifact` would first fetch the run again, with all its metrics.
        with tempfile.TemporaryDirectory() as temporary_directory, self.capture_upload_error():
            repository = get_artifact_repository(self._run_infos[key].artifact_uri, self.store.uri)
            for name, content in () if self.upload_error else files.items():
                Path(temporary_directory, name).write_bytes(content)
                repository.log_artifact(str(Path(temporary_directory, name)))
        if self.upload_error:
            self.client.set_tag(self.get_run_id(key), _MISSING_FILES_TAG, "true", synchronous=True)
        elif key in self._keys_missing_files:
            self.client.delete_tag(self.get_run_id(key), _MISSING_FILES_TAG)
            self._keys_missing_files.remove(key)

    @contextlib.contextmanager
    def capture_upload_error(self) -> Iterator[None]:
        """Stores the block's exception in `upload_error`. Artifacts often use a separate server."""
        try:
            yield
        except Exception as error:
            self.upload_error = error

    def delete_superseded_runs(self, prefix: str, retained_keys: Collection[str]) -> None:
        """Deletes the runs whose keys start with `prefix`, except `retained_keys`.

        `write_run` restores a run that was deleted in this way.
        """
        for key, info in self._run_infos.items():
            if key.startswith(prefix) and key not in retained_keys and self.is_active(key):
                self.client.set_tag(info.run_id, _SUPERSEDED_TAG, "true", synchronous=True)
                self._superseded_run_ids.add(info.run_id)
                self._delete_run(info)
                self._run_infos[key] = self.client.get_run(info.run_id).info

    def list_models(self) -> list[mlflow.entities.LoggedModel] | None:
        """Fetches the experiment's logged models, or None from a server before MLflow 3."""
        from mlflow import MlflowException

        try:
            return list(_iterate_results(self.client.search_logged_models, [self.id]))
        except MlflowException as error:
            if error.error_code != "ENDPOINT_NOT_FOUND":
                raise
            return None

    def delete_sweep(self) -> None:
        """Deletes the sweep's runs and models, and its experiment if that holds nothing else.

        A remote store keeps them until `mlflow gc`. A local one loses them, with their artifacts.
        """
        from mlflow.entities import ViewType
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        if not (existing := self.find_existing()):
            return
        all_runs, all_models = self.search_runs(view_type=ViewType.ALL), self.list_models() or []
        runs = {run.info.run_id: run.info for run in all_runs if _KEY_TAG in run.data.tags}
        models = [model for model in all_models if model.source_run_id in runs]
        model_ids = [model.model_id for model in models]
        has_others = len(all_runs) + len(all_models) > len(runs) + len(models)
        deletes_experiment = not (has_others or self.store.experiment)
        if not self.store.is_remote:  # First, so that an interrupted deletion can be repeated.
            locations = [info.artifact_uri for info in runs.values()]
            locations += [model.artifact_location for model in models]
            # A copy of a sweep's directory has the same ID, and so the same artifact location.
            sharing = self.client.search_experiments(
                ViewType.ALL, filter_string=f"tags.`{SWEEP_TAG}` = '{self._sweep_id}'"
            )
            if deletes_experiment and len(sharing) == 1:
                locations.append(existing.artifact_location)
            for location in locations:
                get_artifact_repository(location, self.store.uri).delete_artifacts()
        for model_id in model_ids:
            self.client.delete_logged_model(model_id)
        if deletes_experiment:  # It is renamed, since a deleted experiment keeps its name.
            self.client.rename_experiment(self.id, _qualify_name(self._name, self._sweep_id))
            self.client.delete_experiment(self.id)
        else:
            for info in runs.values():
                self._delete_run(info)
        if not self.store.is_remote:
            internals.purge_entities(self.client, "logged_model", model_ids)
            internals.purge_entities(self.client, "run", runs)
            if deletes_experiment:
                internals.purge_entities(self.client, "experiment", [self.id])

    @functools.cached_property
    def _run_infos(self) -> dict[str, mlflow.entities.RunInfo]:
        from mlflow.entities import ViewType

        def rank_run(info: mlflow.entities.RunInfo) -> tuple[bool, ...]:
            is_deleted = info.lifecycle_stage != "active"
            return is_deleted, info.run_id not in self._superseded_run_ids, info.status == "RUNNING"

        infos: dict[str, mlflow.entities.RunInfo] = {}
        duplicates = []
        for run in self.search_runs(view_type=ViewType.ALL):
            if key := run.data.tags.get(_KEY_TAG):
                if _SUPERSEDED_TAG in run.data.tags:
                    self._superseded_run_ids.add(run.info.run_id)
                infos[key], *redundant_infos = sorted(
                    filter(None, [infos.get(key), run.info]), key=rank_run
                )
                duplicates += redundant_infos
                if _MISSING_FILES_TAG in run.data.tags:
                    self._keys_missing_files.add(key)
        # A slow server may create a run after the client has timed out and retried.
        for duplicate in duplicates:
            self._delete_run(duplicate)
        return infos

    def search_runs(self, *filters: str, view_type: int = 1) -> list[mlflow.entities.Run]:
        """Fetches this sweep's runs that match all `filters`; by default, only the active ones."""
        run_filter = " and ".join([*filters, *self._filters])
        return list(
            _iterate_results(self.client.search_runs, [self.id], run_filter, view_type, 500)
        )

    def _get_view_key(self, name: str) -> str:
        return "-".join([name, *map(compute_digest, self._filters)])

    def _create_run(self, key: str, run: Run) -> mlflow.entities.Run:
        tags = {_KEY_TAG: key}
        if self.store.experiment:
            tags[SWEEP_TAG] = self._sweep_id
        if key != PARENT_KEY:
            tags["mlflow.parentRunId"] = self.get_run_id(PARENT_KEY)
        return self.client.create_run(self.id, _to_milliseconds(run.started), tags, run.name)

    def _restore_run(self, key: str) -> mlflow.entities.Run:
        """Returns a run with its current data, after restoring it if it is deleted."""
        if not self.is_active(key):
            self.client.restore_run(self.get_run_id(key))
        return self.client.get_run(self.get_run_id(key))

    def _delete_run(self, info: mlflow.entities.RunInfo) -> None:
        if info.lifecycle_stage == "active":
            if info.status == "RUNNING":
                self.client.set_terminated(info.run_id, "KILLED")
            self.client.delete_run(info.run_id)

    def _find_readable_experiment(self, name: str) -> mlflow.entities.Experiment | None:
        """Returns the experiment of that name, or None if it is absent or access is denied."""
        from mlflow.exceptions import MlflowException

        try:
            return self.client.get_experiment_by_name(name)
        except MlflowException as error:
            if error.error_code != "PERMISSION_DENIED":
                raise
            return None

    def _create_experiment(self, name: str, sweep_id: str) -> str:
        root = self.store.artifact_root
        return self.client.create_experiment(
            name,
            artifact_location=root and f"{root}/{self._sweep_id}",
            tags={SWEEP_TAG: sweep_id, "mlflow.experimentKind": "custom_model_development"},
        )

    def _rename_predecessor(self) -> None:
        """Renames the experiment of an earlier sweep in this directory that has the same name."""
        file = self.store.file
        if file is None or file.parent != self.store.directory:
            return
        predecessor = self.client.get_experiment_by_name(self._name)
        if (
            predecessor
            and predecessor.tags.get(SWEEP_TAG)
            and predecessor.lifecycle_stage == "active"
        ):
            new_name = _qualify_name(self._name, predecessor.tags[SWEEP_TAG])
            self.client.rename_experiment(predecessor.experiment_id, new_name)

    def _log_batch(
        self,
        info: mlflow.entities.RunInfo,
        metrics: Mapping[str, float | Curve],
        **batch_options: Any,
    ) -> None:
        from mlflow.entities import Metric
        from mlflow.exceptions import RestException

        def log_metrics(metrics: Mapping[str, float | Curve]) -> None:
            points = [
                Metric(name, y, info.start_time, x) for name, x, y in _iterate_points(metrics)
            ]
            self.client.log_batch(info.run_id, points, synchronous=True, **batch_options)

        # A file-backed server stores each key as a file, so `score/x` conflicts with `score`.
        nested = {
            name: metric
            for name, metric in metrics.items()
            if "/" in name and name.partition("/")[0] in metrics
        }
        try:
            log_metrics({name: metrics[name] for name in sorted(metrics, key=nested.__contains__)})
        except RestException as error:
            if "Not a directory" not in str(error):
                raise
            log_metrics({name.replace("/", "."): metric for name, metric in nested.items()})


def _qualify_name(name: str, sweep_id: str) -> str:
    return f"{name} ({sweep_id[:8]})"


def _format_entries(entries: Mapping[str, object]) -> dict[str, str]:
    return {sanitise_key(name): str(value)[:_MAX_VALUE_LENGTH] for name, value in entries.items()}


def _to_milliseconds(time: datetime) -> int:
    return round(time.timestamp() * 1000)


def _iterate_points(metrics: Mapping[str, float | Curve]) -> Iterator[tuple[str, int, float]]:
    for name, metric in metrics.items():
        points = zip(*metric, strict=True) if isinstance(metric, Curve) else [(0, metric)]
        yield from ((name, int(x), float(y)) for x, y in points if math.isfinite(y))
