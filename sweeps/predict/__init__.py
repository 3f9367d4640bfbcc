"""Runs an exported forecaster or detector on new data."""

from typing import TYPE_CHECKING

from cla.lazy_imports import create_lazy_getattr

if TYPE_CHECKING:
    from sweeps.predict.deployment import Deployment, predict_frame
    from sweeps.predict.monitor import Monitor, detect_frame
    from sweeps.predict.output import COLUMNS

__all__ = ["COLUMNS", "Deployment", "Monitor", "detect_frame", "predict_frame"]

# These import pandas, which the CLI and the MLflow sync load only when they need it.
__getattr__ = create_lazy_getattr(
    __name__,
    {
        "COLUMNS": "output",
        "Deployment": "deployment",
        "Monitor": "monitor",
        "detect_frame": "monitor",
        "predict_frame": "deployment",
    },
)
