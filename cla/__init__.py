"""The Cortical Learning Algorithm as an online forecaster and anomaly detector.

Example:
    >>> import cla
    >>> model = cla.Predictor(cla.Params(update_method="C"), seed=0)
    >>> model.run([0.1, 0.5, 0.9] * 100).shape
    (300,)
"""

from typing import TYPE_CHECKING

from cla.calibration import Calibration
from cla.lazy_imports import create_lazy_getattr
from cla.likelihood import AnomalyLikelihood
from cla.params import ModelParams, Params
from cla.params.detector import DetectorParams
from cla.rows import Detection, Rows, Trace

if TYPE_CHECKING:
    from cla.detector import Detector
    from cla.predictor import Predictor, compile_kernels, kernels_are_cached

__all__ = [
    "AnomalyLikelihood",
    "Calibration",
    "Detection",
    "Detector",
    "DetectorParams",
    "ModelParams",
    "Params",
    "Predictor",
    "Rows",
    "Trace",
    "compile_kernels",
    "kernels_are_cached",
]

# These import Numba, which is too slow for commands such as `--help`.
__getattr__ = create_lazy_getattr(
    __name__,
    dict.fromkeys(["Predictor", "compile_kernels", "kernels_are_cached"], "predictor")
    | {"Detector": "detector"},
)
