"""Verdicts with intervals. Importing this package loads no scipy."""

from typing import TYPE_CHECKING

from cla.lazy_imports import create_lazy_getattr
from sweeps.record.verdict import Comparison, Interval, Verdict

if TYPE_CHECKING:
    from sweeps.verdicts.building import build_verdict
    from sweeps.verdicts.paired import compare, compare_winners

__all__ = ["Comparison", "Interval", "Verdict", "build_verdict", "compare", "compare_winners"]

__getattr__ = create_lazy_getattr(
    __name__, {"compare": "paired", "compare_winners": "paired", "build_verdict": "building"}
)
