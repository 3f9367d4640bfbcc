"""`cla.Detector`, and the range rule, as kinds of model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import cla
from cla.params.base import parameter
from sweeps.data.series import Series
from sweeps.models.base import SeriesModel


class Detector(SeriesModel):
    """Every parameter that declares a range is searched by default."""

    task = "detect"
    is_tuned_as_rival = needs_compilation = True
    description = "The anomaly detector"
    default_starts = ({},)
    sizes = ("synapses", "segments")

    def __init__(self) -> None:
        super().__init__(
            "detector", cla.DetectorParams, "sweeps.models.detectors.adapter:DetectorAdapter"
        )
        self.default_search = tuple(
            k for k, schema in self.parameters.items() if "search" in schema
        )

    def build_for(self, series: Series, params: Mapping[str, Any], *, seed: int) -> Any:
        from sweeps.models.detectors.adapter import DetectorAdapter

        warm_up = int(np.isfinite(series.rows.values[: series.score_from]).sum())
        return DetectorAdapter(
            self.parse(params), seed=seed, calibration=series.calibration, warm_up=warm_up
        )


class RangeRuleParams(cla.ModelParams):
    """A value beyond the range of all earlier ones raises an alarm."""

    margin: float = parameter(
        0.05,
        "How far beyond, as a share of that range.",
        search={"low": 0.001, "high": 1, "log": True},
        ge=0,
    )


class RangeRule(SeriesModel):
    """The baseline among detectors."""

    task = "detect"
    is_baseline = True
    is_calibrated = can_save = False
    description = "Alarms at a value beyond the range of all earlier ones"
    default_search = ("margin",)

    def __init__(self) -> None:
        super().__init__(
            "range_rule", RangeRuleParams, "sweeps.models.detectors.range_rule:RangeRule"
        )
