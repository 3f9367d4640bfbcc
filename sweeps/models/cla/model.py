"""The CLA's model definition and defaults."""

from typing import Any

import cla
from cla.params.presets import PRESETS
from sweeps.models.base import Defaults, FileSweep, SeriesModel
from sweeps.models.cla.alpha import AlphaParameter
from sweeps.models.fields import are_counts, get_field_space, get_known_shares
from sweeps.models.linear.model import get_objective_params

# The classifier is far worse on most real series, and slow with several horizons.
_FILE_DECODER = {"decoder": "regression", "linear_part": True}
# On fewer scored rows, a poor decoder wins by chance too often.
_MIN_ROWS_TO_COMPARE_DECODERS = 300


class CLA(SeriesModel):
    """`cla.Predictor`."""

    has_all_steps = is_seeded = is_tuned_as_rival = has_fields = needs_compilation = True
    default_search = (
        "alpha",
        "n_ar",
        "permanence_increment",
        "permanence_decrement",
        "punishment",
        "update_method",
    )
    presets = PRESETS
    sizes = ("synapses", "segments")
    curve_parameter = AlphaParameter()
    description = "The Cortical Learning Algorithm"

    def __init__(self) -> None:
        super().__init__("cla", cla.Params, "cla:Predictor")

    def get_defaults(self, files: FileSweep | None = None) -> Defaults:
        """On files, the defaults depend on warm-up rows alone.

        The memory's own parameters are not searched there, since they hardly change the error.
        """
        if files is None:
            return super().get_defaults()
        fixed = get_objective_params(files.objective) | get_known_shares(files.series)
        if files.horizon_count > 1:
            fixed |= _FILE_DECODER | {"n_columns": 512}
        if files.is_search_given:
            return Defaults({}, fixed if "decoder" in files.named else _FILE_DECODER | fixed)
        fields = get_field_space(files.series)
        fixed["second_layer_start"] = min(series.score_from for series in files.series) // 2
        fixed["linear_part"] = True
        if len(fields) >= cla.Params().n_active_columns:
            fixed["n_active_columns"] = len(fields) + 1
        names = ["regression_rate", "linear_ridge", "linear_cycles", "linear_lags"]
        search: dict[str, Any] = {
            # With fewer columns each covers more input, so a noisy series is learned sooner.
            "n_columns": [512, 2048],
            "resolutions.value": [30, 100, 401],
            "drift_rate": [0.0, 0.02],
            **fields,
        }
        if are_counts(files.series):
            names.append("linear_roots")
        scored_count = min(series.test_from - series.score_from for series in files.series)
        if scored_count >= _MIN_ROWS_TO_COMPARE_DECODERS:
            names += ["linear_memory", "classifier_rate"]
            search["decoder"] = ["regression", "classifier"]
        else:
            fixed["decoder"] = "regression"
        return Defaults(search | self.get_declared_ranges(names), fixed)
