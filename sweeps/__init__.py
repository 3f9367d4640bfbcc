"""Hyperparameter sweeps of the Cortical Learning Algorithm.

Example:
    >>> import sweeps
    >>> result = sweeps.run({"datasets": ["logistic"], "steps": 20_000, "trials": 20})
    >>> result.best["params"]
"""

from typing import TYPE_CHECKING

from cla.lazy_imports import create_lazy_getattr

if TYPE_CHECKING:
    from sweeps.api import SweepResult, load, run
    from sweeps.errors import SweepError, UserError
    from sweeps.executors.ray import embedded_ray
    from sweeps.models.checks import check_forecaster
    from sweeps.trainable import CLATrainable

__all__ = [
    "CLATrainable",
    "SweepError",
    "SweepResult",
    "UserError",
    "check_forecaster",
    "embedded_ray",
    "load",
    "run",
]

# Loaded on first use, so that a command or a worker imports only what it needs.
__getattr__ = create_lazy_getattr(
    __name__,
    {
        "CLATrainable": "trainable",
        "SweepError": "errors",
        "SweepResult": "api",
        "UserError": "errors",
        "embedded_ray": "executors.ray",
        "check_forecaster": "models.checks",
        "load": "api",
        "run": "api",
    },
)
