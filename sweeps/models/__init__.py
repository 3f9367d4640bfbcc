"""The forecasters and detectors that a sweep can run, behind one protocol."""

from collections.abc import Mapping

from cla import ModelParams
from sweeps.errors import create_unknown_name_error
from sweeps.models.base import Baseline, Forecaster, SeriesModel
from sweeps.models.cla.model import CLA
from sweeps.models.detectors.model import Detector, RangeRule
from sweeps.models.linear.model import Linear
from sweeps.models.lstm.model import LSTM
from sweeps.models.naive.params import AutoregressionParams, LookupParams, SeasonalParams
from sweeps.models.user.model import get_user_model
from sweeps.usercode import Code

__all__ = [
    "BASELINES",
    "DEFAULT_DETECTOR",
    "MODELS",
    "REFERENCE",
    "Forecaster",
    "SeriesModel",
    "find_model",
]

MODELS: dict[str, SeriesModel] = {
    model.key: model
    for model in (
        CLA(),
        LSTM(),
        Linear(),
        Baseline("last_value", ModelParams, "base:LastValue", "Repeats the last value"),
        Baseline(
            "seasonal",
            SeasonalParams,
            "seasonal:Seasonal",
            "Repeats the value one cycle before the target",
        ),
        Baseline(
            "seasonal_median",
            SeasonalParams,
            "seasonal:SeasonalMedian",
            "The median of the target's slot in the last four cycles",
        ),
        Baseline(
            "lookup",
            LookupParams,
            "lookup:Lookup",
            "The mean change that followed the same last two values",
        ),
        Baseline(
            "autoregression",
            AutoregressionParams,
            "autoregression:Autoregression",
            "A ridge regression on the latest values",
        ),
        Detector(),
        RangeRule(),
    )
}
BASELINES = tuple(name for name, model in MODELS.items() if isinstance(model, Baseline))
DEFAULT_DETECTOR = "detector"
REFERENCE = "last_value"
"""The model whose error every score is a ratio to."""


def find_model(name: str, code: Mapping[str, Code] | None = None) -> SeriesModel:
    """Returns the built-in model of that name, or a user's among `code`. It runs none of that."""
    if code and name in code:
        return get_user_model(code[name])
    if name not in MODELS:
        raise create_unknown_name_error("model", name, MODELS)
    return MODELS[name]
