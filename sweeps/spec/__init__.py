"""A sweep's spec: its task-independent keys and its search space."""

from sweeps.spec.dimensions import Range
from sweeps.spec.loading import BUILT_IN, load_spec
from sweeps.spec.model import Confirm, ModelSpec, Spec
from sweeps.spec.resolving import load_cases, resolve_spec

__all__ = [
    "BUILT_IN",
    "Confirm",
    "ModelSpec",
    "Range",
    "Spec",
    "load_cases",
    "load_spec",
    "resolve_spec",
]
