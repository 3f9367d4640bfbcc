"""The spec keys of the series tasks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field

from cla.params.horizon import Horizon, list_horizons
from sweeps.data.sources import DataFile, Source
from sweeps.models import SeriesModel, find_model
from sweeps.spec import ModelSpec, Spec


class SeriesSpec(Spec):
    """A sweep of forecasters or detectors.

    Attributes:
        data: The datasets that were given in memory, in their order.
    """

    # Files may move, since their contents are compared.
    movable_keys: ClassVar[dict[str, Any]] = {"datasets": {"__all__": {"path", "labels"}}}

    datasets: list[Source] = Field(min_length=1, description="Benchmark series and files.")
    steps: int = Field(100_000, ge=20, le=10_000_000, description="Length of generated series.")
    horizon: Horizon = Field(
        1, description="How many rows ahead to forecast: a number, `1..24` or a list."
    )
    score_on: Literal["last_half", "all"] = Field(
        "last_half", description="The part of a generated series that is scored."
    )
    folds: int = Field(
        5,
        ge=1,
        le=1000,
        description="Number of cross-validation folds over the labelled files. With 1, no file is "
        "held out.",
    )
    fold: int = Field(0, ge=0, description="The index of the fold that is held out.")
    data: list[Any] = Field([], exclude=True, repr=False)

    def get_model_definition(self, model: str) -> SeriesModel:
        return find_model(model, self.code)

    @property
    def model_definition(self) -> SeriesModel:
        return self.get_model_definition(self.model)

    @property
    def horizons(self) -> tuple[int, ...]:
        """Each step ahead that is forecast."""
        return list_horizons(self.horizon)

    @property
    def files(self) -> list[DataFile]:
        """The datasets that are not generated."""
        return [source for source in self.datasets if isinstance(source, DataFile)]

    @property
    def has_only_files(self) -> bool:
        """Whether no dataset is generated, or treated as if it were."""
        return sum(not file.as_benchmark for file in self.files) == len(self.datasets)

    @property
    def inapplicable_keys(self) -> dict[str, str]:
        """The keys that apply to none of the datasets, each with what it does apply to."""
        generated = (
            "generated series alone. A file is read whole, and its `test_from` decides what is "
            "scored"
        )
        is_labelled = any(file.labels for file in self.files)
        has_folds = is_labelled and len(self.datasets) > 1
        uses = {
            "steps": (len(self.files) < len(self.datasets), generated),
            "score_on": (not self.has_only_files, generated),
            "folds": (has_folds or (is_labelled and self.folds == 1), "several labelled files"),
            "fold": (has_folds, "several labelled files"),
        }
        return {key: scope for key, (is_used, scope) in uses.items() if not is_used}

    @property
    def input_paths(self) -> list[Path | None]:
        labels = [file.labels_file for file in self.files if file.labels_file]
        return [*(file.path for file in self.files), *labels, *super().input_paths]

    def dump_keys(self) -> dict[str, Any]:
        keys = super().dump_keys()
        sources = [
            source.model_dump(mode="json", exclude_defaults=True) for source in self.datasets
        ]
        omitted = self.inapplicable_keys
        return {key: keys[key] for key in keys if key not in omitted} | {"datasets": sources}

    def build_config(self, model_spec: ModelSpec, searched: Mapping[str, Any]) -> dict[str, Any]:
        return {"horizon": self.horizon, **super().build_config(model_spec, searched)}
