"""Generates the benchmark series of the two papers, and others that their laboratory uses."""

import decimal
import functools

import numpy as np

import cla
from sweeps.data.limits import MAX_ROWS
from sweeps.data.series import Series
from sweeps.data.synthetic_spec import SyntheticDatasetSpec
from sweeps.errors import UserError

# The double-layer paper encodes [0, 1] in [-0.01, 1.01].
_ENCODER_MARGIN = 0.01
_TWO_PI = decimal.Decimal("6.28318530717958647692528676655900576839433879875021164194988918")


def generate_series(
    source: SyntheticDatasetSpec, *, steps: int, horizon: int, score_all: bool
) -> Series:
    """Generates a benchmark series. A shorter series is an exact prefix of a longer one."""
    if not horizon < steps <= MAX_ROWS:
        raise UserError(
            f"steps is {steps:,} but must exceed horizon ({horizon}) and be at most {MAX_ROWS:,}"
        )
    values = truth = _generate_signal(source, steps)
    low, high = source.value_range
    summary = f"{source.label}: {steps:,} generated steps in [{low:g}, {high:g}]"
    noise = source.noise_width
    if noise:
        values = truth + np.random.default_rng(source.noise_seed).uniform(-noise, noise, steps)
        summary += f", with noise of ±{noise:g}, scored against the clean signal"
    return Series(
        name=source.label,
        rows=cla.Rows(values),
        truth=truth,
        score_from=get_first_scored_row(steps, horizon, score_all=score_all),
        test_from=steps,
        calibration=calibrate_benchmark(low, high, source.shape.get("period"), noise),
        summary=summary,
    )


def get_first_scored_row(n_rows: int, horizon: int, *, score_all: bool) -> int:
    """Returns the index of the first scored target row of a benchmark series."""
    return horizon if score_all else max(horizon, n_rows // 2)


def calibrate_benchmark(
    low: float, high: float, period: int | None, noise: float = 0
) -> cla.Calibration:
    """Returns the range `low` to `high`, widened by the paper's margin or `noise` if larger."""
    margin = max(_ENCODER_MARGIN * (high - low), noise)
    return cla.Calibration.from_range(low - margin, high + margin, period=period)


def _generate_signal(source: SyntheticDatasetSpec, steps: int) -> np.ndarray:
    name, shape = source.series, source.shape
    if "period" in shape:
        terms = int(name[-1]) if name[-1].isdigit() else shape.get("terms", 1)
        # One cycle is repeated, so that rounding in a large angle cannot make two cycles differ.
        phases = np.arange(shape["period"]) / shape["period"]
        ramps = {"saw": phases, "triangle": 1 - np.abs(1 - 2 * phases)}
        cycle = ramps[name] if name in ramps else _sum_harmonics(terms, len(phases))
        unit_signal = np.resize(cycle, steps)
    elif name == "switching":
        unit_signal = _generate_switching(source, steps)
    elif name == "logistic":
        unit_signal = _generate_logistic_map(steps, **shape)
    else:
        unit_signal = _generate_mackey_glass(steps, **shape)
    low, high = source.value_range
    return low + (high - low) * unit_signal


@functools.lru_cache(32)
def _sum_harmonics(n_terms: int, period: int) -> np.ndarray:
    """Eqs. 1 and 2 of the double-layer paper: the first odd harmonics of a square wave."""
    angles = np.arange(period) * 2 * np.pi / period
    cycle = np.zeros(period)
    for harmonic in range(1, 2 * n_terms, 2):
        cycle += np.array([_compute_sine(harmonic * angle) for angle in angles]) / harmonic
    return cycle / 2 + 0.5


def _compute_sine(angle: float) -> float:
    """Returns the correctly rounded sine by Taylor series; C libraries differ in the last bit."""
    with decimal.localcontext(decimal.Context(prec=60)):
        term = total = x = decimal.Decimal(angle).remainder_near(_TWO_PI)
        for n in range(3, 60, 2):
            term *= -x * x / (n * (n - 1))
            total += term
        return float(total)


def _generate_logistic_map(steps: int, r: float) -> np.ndarray:
    """Eq. 3 of the double-layer paper."""
    values = np.empty(steps)
    value = 0.4
    for step in range(steps):
        values[step] = value
        value = r * value * (1 - value)
    return values


def _generate_mackey_glass(steps: int, delay: int) -> np.ndarray:
    """dx/dt = 0.2 y / (1 + y^10) - 0.1 x for the delayed y, by the trapezoidal rule from 1.2.

    x stays below 1.5, and is divided by that.
    """

    def compute_production(y: float) -> float:
        fifth_power = y * y * y * y * y  # `**` would depend on the C library.
        return 0.2 * y / (1 + fifth_power * fifth_power)

    values, value = np.empty(steps), 1.2
    produced = [compute_production(value)] * (delay + 1)
    for step in range(steps):
        values[step] = value
        oldest = step % len(produced)
        inflow = (produced[oldest] + produced[(step + 1) % len(produced)]) / 2
        value = (0.95 * value + inflow) / 1.05
        produced[oldest] = compute_production(value)
    return values / 1.5


def _generate_switching(source: SyntheticDatasetSpec, steps: int) -> np.ndarray:
    """Generates every component for all `steps`, and selects one for each `every` steps."""
    parts, every, order = source.shape.values()
    increments = np.ones(-(-steps // every), np.int64)
    if order == "random":
        uniform = np.random.default_rng([source.noise_seed, 1]).random(len(increments))
        increments += (uniform * (len(parts) - 1)).astype(int)
    active_indices = (np.cumsum(increments) - increments)[np.arange(steps) // every] % len(parts)
    values = np.empty(steps)
    for index, part in enumerate(parts):
        np.copyto(values, _generate_signal(part, steps), where=active_indices == index)
    return values
