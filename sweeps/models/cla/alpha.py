"""The curve parameter α, the strength of the second layer's feedback."""

from collections.abc import Mapping
from typing import Any

import cla
from sweeps.evaluation.model import CurveParameter


class AlphaParameter(CurveParameter):
    """α acts through a whole threshold, so each range of it is one model."""

    def __init__(self) -> None:
        super().__init__("alpha", "α", 1.0, "one layer")

    def get_equivalent_range(self, params: Mapping[str, Any]) -> tuple[float, float]:
        """Returns the values that give this config's thresholds, or one layer."""
        layers = cla.Params.model_validate(params).layers()[:-1]
        thresholds = [
            (layer.relaxed_threshold or 0, layer.n_ar)
            for layer, _ in (layers[:1] if "upper.alpha" in params else layers)
        ]
        return (
            max((threshold / n_ar for threshold, n_ar in thresholds), default=1.0),
            min(((threshold + 1) / n_ar for threshold, n_ar in thresholds), default=1.0),
        )

    def explain_equivalence(self, params: Mapping[str, Any]) -> str:
        """Returns why a range of α is one model."""
        return (
            f"Synapses are counted whole, so α acts only through floor({params['n_ar']}α); α = 1 "
            "is one layer."
        )
