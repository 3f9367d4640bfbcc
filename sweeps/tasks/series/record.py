"""The record of a series task: its datasets, their splits in time, and its verdict's metrics."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import Field

from cla import Calibration
from cla.io.files import open_atomic
from sweeps.data.schema import InferredSchema
from sweeps.data.series import Series
from sweeps.data.sources import Source
from sweeps.errors import UserError
from sweeps.record import Case, Manifest, Record
from sweeps.record.verdict import CaseVerdict, ModelVerdict, Verdict
from sweeps.tasks.series.scores import get_scored_span, list_scored_indices
from sweeps.tasks.series.spec import SeriesSpec

_COPY_PATH = "data/{}.npz"
_MANY_SERIES = 16


class Dataset(Case):
    """The description of a `Series`, whose attributes it shares."""

    n_rows: int
    score_from: int
    test_from: int
    calibration: Calibration
    conventions: InferredSchema | None = None
    member: str | None = None

    @property
    def source_label(self) -> str:
        """The label that its entry in the spec had when the sweep was started."""
        return get_source_label(self)

    @property
    def cache_key(self) -> str:
        return self.digest + self.calibration.model_dump_json()

    def count_steps(self, *, is_final: bool) -> int:
        return get_scored_span(self, is_final=is_final)[1]


class SeriesManifest(Manifest):
    """Its cases are datasets."""

    spec: SeriesSpec
    cases: Sequence[Dataset] = Field(alias="datasets")

    def get_source(self, dataset: Dataset) -> Source:
        """Returns a dataset's entry in `spec.datasets`, by index, since its file may be renamed."""
        labels = list(dict.fromkeys(other.source_label for other in self.cases))
        return self.spec.datasets[labels.index(dataset.source_label)]

    @property
    def has_held_out_rows(self) -> bool:
        return any(dataset.test_from < dataset.n_rows for dataset in self.cases)

    @property
    def has_many_cases(self) -> bool:
        return is_population(self.cases)

    @property
    def replayed_indices(self) -> list[int]:
        return [index for index, _ in self.plotted_cases] if self.spec.task == "forecast" else []

    def list_case_indices(self, *, is_final: bool) -> list[int]:
        return list_scored_indices(self.cases, is_final=is_final)

    def describe_case_changes(self, other: SeriesManifest) -> list[str]:
        changes = super().describe_case_changes(other)
        if [case.member for case in self.cases] != [case.member for case in other.cases]:
            changes.append("its data holds other series")
        return changes


class DatasetVerdict(CaseVerdict):
    """One forecaster on one dataset. Its metrics are means over the seeds.

    Attributes:
        mae: Mean absolute error, in the data's units, as are `rmse` and `bias`.
        wape: Sum of absolute errors over sum of absolute truths; None if every truth is 0.
        mean_e: The mean of e(t), the error summed over 100 steps, on the scored rows.
        fallback_share: The share of forecasts without evidence, such as with no predictive cell.
        n_clips: Values outside the encoder's range.
        size: The model's size at the end of a run.
    """

    mae: float
    rmse: float | None = None
    bias: float | None = None
    wape: float | None
    mean_e: float
    fallback_share: float
    n_clips: float
    size: dict[str, float] = Field(default_factory=dict)


class SeriesModelVerdict(ModelVerdict):
    """One forecaster or detector over all datasets.

    Attributes:
        coverage: On held-out rows, the share within the interval of each level, by its per cent.
        detection: For a detector, in place of `datasets`: NAB's score under each profile,
            `precision`, `recall` and `delay`, where they exist.
    """

    datasets: Sequence[DatasetVerdict] = []
    fallback_share: float | None = None
    coverage: dict[int, float] = Field(default_factory=dict)
    detection: dict[str, float] = Field(default_factory=dict)


class SeriesVerdict(Verdict[SeriesModelVerdict]):
    """The verdict of a series task."""


class SeriesRecord(Record):
    """The static type of a series task's `Record`."""

    manifest: SeriesManifest


def get_source_label(dataset: Dataset | Series) -> str:
    """Returns the label of the entry of `datasets` that a series comes from."""
    return (
        dataset.name if dataset.member is None else dataset.name.removesuffix(f"/{dataset.member}")
    )


def is_population(datasets: Iterable[Any]) -> bool:
    """Returns whether grouped files have too many series to report one by one."""
    return sum(dataset.member is not None for dataset in datasets) >= _MANY_SERIES


def store_series(record: Record, all_series: Sequence[Series]) -> None:
    """Writes each series' copy into the sweep's directory, unless it is there and intact."""
    is_new = not record.exists
    for index, series in enumerate(all_series):
        if is_new or _find_copy(record, index) is None:
            path = record.directory / _COPY_PATH.format(index)
            path.parent.mkdir(exist_ok=True)
            # Listing the directory for each of many series would take quadratic time.
            with open_atomic(path, remove_abandoned=index == 0) as file:
                series.save(file)


def load_series_copy(record: Record, index: int) -> Series:
    """Returns the sweep's own copy of a dataset, or raises a UserError."""
    if (series := _find_copy(record, index)) is None:
        raise UserError(
            f"{record.directory / _COPY_PATH.format(index)} is missing or damaged. The command "
            "that ran the sweep writes it again"
        )
    return series


def _find_copy(record: Record, index: int) -> Series | None:
    with contextlib.suppress(UserError, FileNotFoundError):
        series = Series.load(record.directory / _COPY_PATH.format(index))
        if series.digest == record.manifest.cases[index].digest:
            return series
    return None
