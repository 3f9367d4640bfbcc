"""The behaviour that forecasting and detection share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import cla
from cla.io.exports import upgrade_config
from cla.io.files import is_regular_file
from sweeps.data import DATA_SUFFIXES, DataFile, load_source
from sweeps.data.globs import expand_source, is_glob
from sweeps.data.series import Series
from sweeps.data.sources import normalize_entry
from sweeps.errors import UserError
from sweeps.evaluation.request import EvaluationRequest, Failure, Result
from sweeps.models import MODELS, SeriesModel, find_model
from sweeps.models.user.declaration import capture_model
from sweeps.record import Confirmation
from sweeps.spec import Confirm, ModelSpec
from sweeps.spec.parsing import NameResolver, as_list, validate_unique_names
from sweeps.tasks.base import Capture, Task
from sweeps.tasks.series import check_selection, defaults, exports, rivals, unused_options
from sweeps.tasks.series.code_checks import CheckRequest, run_check
from sweeps.tasks.series.losses import capture_loss
from sweeps.tasks.series.record import (
    Dataset,
    SeriesManifest,
    SeriesRecord,
    SeriesVerdict,
    is_population,
    load_series_copy,
    store_series,
)
from sweeps.tasks.series.scores import list_scored_indices
from sweeps.tasks.series.spec import SeriesSpec
from sweeps.usercode import Code

if TYPE_CHECKING:
    from sweeps.search.evaluator import Executor

# Many series average out the effect of a seed.
_CONFIRMATION_OF_MANY = Confirm(finalists=2, selection_seeds=1, seeds=2, alpha_levels=0)


class SeriesTask(Task[SeriesSpec, SeriesRecord, Series]):
    """A task whose cases are time series, which a model reads row by row.

    Attributes:
        default_model: The model of a spec that names none.
    """

    spec_class, manifest_class, verdict_class = SeriesSpec, SeriesManifest, SeriesVerdict
    case_key, case_plural = "datasets", "series"
    models = MODELS
    named_rivals = rivals.NAMED_RIVALS
    captures: ClassVar[Mapping[str, Capture]] = {"model": capture_model, "objective": capture_loss}
    table_parameters = ("shares", "resolutions", "upper")
    default_model: str

    def wrap_source(self, source: Any) -> dict[str, Any] | None:
        if not isinstance(source, str | Path):
            return {"datasets": [source]} if _is_in_memory(source) else None
        path = Path(source).expanduser()
        has_data_suffix = path.name.lower().endswith(tuple(DATA_SUFFIXES))
        if is_glob(path) or (has_data_suffix and is_regular_file(path)):
            return {"name": path.stem, "datasets": [{"path": str(path)}]}
        if is_regular_file(path) and path.suffix.lower() not in (".yaml", ".yml", ".json", ""):
            suffixes = ", ".join(sorted(DATA_SUFFIXES))
            raise UserError(f"{path} is neither a YAML spec nor a data file ({suffixes})")
        return None

    def expand_override(self, keys: dict[str, Any], key: str, base: Path) -> str:
        is_file_key = key in DataFile.model_fields and key not in SeriesSpec.model_fields
        if not (is_file_key or key.startswith("datasets.")):
            return key
        if not keys:  # Only the key's type is asked for.
            return f"datasets.{key}" if is_file_key else key
        keys["datasets"] = [normalize_entry(entry, base) for entry in _list_entries(keys)]
        indices = [n for n, entry in enumerate(keys["datasets"]) if "series" not in entry]
        if is_file_key and len(indices) != 1:
            raise UserError(f"--set {key} needs a spec with one file; use datasets.0.{key}")
        return f"datasets.{indices[0]}.{key}" if is_file_key else key

    def parse_keys(self, keys: dict[str, Any], resolver: NameResolver) -> dict[str, Any]:
        if not (entries := _list_entries(keys)):
            raise UserError("the spec needs `datasets`, such as `datasets: [sine]`, or `function`")
        data = [
            entry.pop("data") for entry in entries if isinstance(entry, dict) and "data" in entry
        ]
        sources = [source for entry in entries for source in expand_source(entry, resolver.base)]
        resolver.default_model = self.default_model
        model = resolver.resolve_model(keys.get("model", self.default_model))
        return keys | {"datasets": sources, "data": data, "model": model}

    def validate_spec(self, spec: SeriesSpec) -> None:
        needs_labels = self.name == "detect"
        for source in spec.datasets:
            if bool(getattr(source, "labels", None)) != needs_labels:
                need, fact = ("`labels`", "none") if needs_labels else ("no `labels`", "them")
                raise UserError(
                    f"objective {spec.objective} needs {need}, but dataset {source.label!r} "
                    f"has {fact}"
                )
        for model_spec in [spec.main, *spec.compare]:
            if spec.get_model_definition(model_spec.model).task not in (None, self.name):
                output = "forecasts" if needs_labels else "raises alarms"
                raise UserError(
                    f"{model_spec.model} {output}, which objective {spec.objective} cannot score"
                )
            if "horizon" in model_spec.fixed | model_spec.dimensions:
                raise UserError(
                    "horizon is the same for every model: set it at the top of the spec"
                )
        for rival in spec.compare:
            rivals.validate_rival_name(spec, rival)
        if spec.fold >= spec.folds:
            raise UserError(f"fold is {spec.fold} but must be below folds ({spec.folds})")
        validate_unique_names("dataset", [source.label for source in spec.datasets])

    def get_model(self, name: str, code: Mapping[str, Code]) -> SeriesModel:
        return find_model(name, code)

    def load_cases(self, spec: SeriesSpec, record: SeriesRecord | None = None) -> list[Series]:
        schemas = {}
        if record:
            manifest = record.manifest
            schemas = {manifest.get_source(case).label: case.conventions for case in manifest.cases}
        data = iter(spec.data)
        return [
            series
            for source in spec.datasets
            for series in load_source(
                source,
                steps=spec.steps,
                horizon=spec.horizons[-1],
                score_all=spec.score_on == "all",
                data=next(data, None) if isinstance(source, DataFile) and not source.path else None,
                previous_schema=schemas.get(source.label),
            )
        ]

    def describe_case(self, data: Series) -> Dataset:
        return Dataset(**{name: getattr(data, name) for name in Dataset.model_fields})

    def store_cases(self, record: SeriesRecord, cases: Sequence[Series]) -> None:
        store_series(record, cases)

    def load_stored_case(self, record: SeriesRecord, index: int) -> Series:
        return load_series_copy(record, index)

    def resolve_model(
        self,
        spec: SeriesSpec,
        model_spec: ModelSpec,
        cases: Sequence[Series],
        main: ModelSpec | None,
    ) -> ModelSpec:
        return defaults.resolve_model(spec, model_spec, cases, main)

    def get_defaults(self, spec: SeriesSpec, cases: Sequence[Series]) -> dict[str, Any]:
        keys: dict[str, Any] = {"timeout": 600 + 0.005 * max(series.n_rows for series in cases)}
        if spec.has_only_files:
            keys["seeds"] = 1
        return keys | ({"confirm": _CONFIRMATION_OF_MANY} if is_population(cases) else {})

    def validate_options(self, spec: SeriesSpec, cases: Sequence[Series]) -> None:
        unused_options.validate_options(spec, cases)

    def list_notices(
        self, loaded_spec: SeriesSpec, spec: SeriesSpec, cases: Sequence[Series]
    ) -> Iterable[str]:
        return unused_options.list_notices(loaded_spec, spec, cases)

    def is_compiled(self) -> bool:
        return cla.kernels_are_cached()

    def compile_kernels(self) -> None:
        cla.compile_kernels()

    def run_request(
        self, request: EvaluationRequest, data: Series
    ) -> Iterator[Result | Failure | None]:
        if isinstance(request, CheckRequest):
            return run_check(request, data)
        return super().run_request(request, data)

    async def check_before_search(self, manifest: SeriesManifest, executor: Executor) -> None:
        await check_selection.check_corners(manifest, executor)

    async def check_confirmation(
        self, record: SeriesRecord, confirmation: Confirmation, executor: Executor
    ) -> str | None:
        return await check_selection.check_confirmation(record, confirmation, executor)

    def export_case(self, record: SeriesRecord, index: int) -> dict[str, Any]:
        return exports.export_dataset(record.manifest, index)

    def extend_export(self, record: SeriesRecord, config: dict[str, Any]) -> None:
        config |= record.manifest.spec.model_dump(include={"steps", "score_on"})

    def check_export(
        self, record: SeriesRecord, configs: Sequence[Mapping[str, Any]], allowed: Sequence[Any]
    ) -> None:
        check_selection.check_export(record, configs, allowed)

    def upgrade_export(self, config: dict[str, Any], source: object) -> dict[str, Any]:
        return upgrade_config(config, source)

    def load_exported_cases(
        self, config: Mapping[str, Any], runs_directory: Path, *, is_final: bool
    ) -> list[Series]:
        all_series = exports.load_datasets(config, runs_directory)
        return [all_series[index] for index in list_scored_indices(all_series, is_final=is_final)]


def _list_entries(keys: Mapping[str, Any]) -> list[Any]:
    """Returns a copy of `datasets` in which each in-memory dataset is `{"data": it}`."""
    entries = [] if keys.get("datasets") is None else as_list(keys["datasets"])
    entries = [{"data": entry} if _is_in_memory(entry) else entry for entry in entries]
    return [dict(entry) if isinstance(entry, Mapping) else entry for entry in entries]


def _is_in_memory(entry: Any) -> bool:
    return hasattr(entry, "shape") or isinstance(entry, list | tuple)
