"""Runs and checks a user's loss function."""

import contextlib
import functools
from pathlib import Path
from typing import Any

import numpy as np

from sweeps.errors import CodeError, UserError, wrap_user_code_errors
from sweeps.models.checks import CheckError
from sweeps.usercode import Code, capture_code, reload_code, restore_source_paths

_LOSS_TOLERANCE = 1e-9


def capture_loss(reference: Any, base: Path) -> tuple[str, Code]:
    """Returns the name and the code of a user's loss, having tried it."""
    name, code = capture_code(reference, base)
    try:
        apply_loss(code, np.array([1.0, 2, 3]), np.array([1.5, 2, 2.5]))
    except CodeError as error:
        reason = restore_source_paths(str(error))
        raise UserError(f"{name} is no loss `function(truth, forecast)`: {reason}") from None
    return name, code


def apply_loss(code: Code, truth: np.ndarray, forecast: np.ndarray) -> np.ndarray:
    """Returns each row's loss, or raises a CodeError."""
    with wrap_user_code_errors():
        # A copy, since the function may reuse its output buffer in the next call.
        losses = np.array(code.load()(truth.copy(), forecast.copy()), np.float64)
        if losses.shape != truth.shape:
            raise ValueError(f"it gave shape {losses.shape} but must give a loss for each row")
        if not (np.isfinite(losses) & (losses >= 0)).all():
            raise ValueError("a loss must be finite and at least 0")
    return losses


def check_loss(name: str, code: Code, values: np.ndarray) -> None:
    """Raises a CheckError if the loss is random, or depends on its earlier calls."""
    values = values[np.isfinite(values)]
    truth, forecast = values[1:], values[:-1]
    compute_loss = functools.partial(apply_loss, code)
    reload_code([code])
    expected = compute_loss(truth, forecast)
    reload_code([code])
    with contextlib.suppress(CodeError):
        compute_loss(truth[::-2] * 2, forecast[::-2] * 3)
    for _ in range(2):
        if not np.allclose(compute_loss(truth, forecast), expected, _LOSS_TOLERANCE, 0):
            raise CheckError(
                f"the loss {name} returns different values for the same `truth` and "
                "`forecast`. It must use no unseeded randomness, and keep no state between calls"
            )
