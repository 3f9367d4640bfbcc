"""The widening of intervals on short series, row by row in plain Python."""

import math

import numpy as np


class MovingMean:
    """A plain mean until `rate` is faster, and an exponential one from then on."""

    def __init__(self, rate):
        self.rate, self.count, self.value = rate, 0, 0.0

    def add_value(self, value):
        self.count += 1
        self.value += max(self.rate, 1 / self.count) * (value - self.value)


def compute_change_statistics(changes):
    """Returns the mean square and the lag-1 autocorrelation of `changes`."""
    mean, square, product = (MovingMean(0.005) for _ in range(3))
    for previous, change in zip([0, *changes], changes, strict=False):
        mean.add_value(change)
        square.add_value(change**2)
        product.add_value(previous * change)
    variance = square.value - mean.value**2
    return square.value, (product.value - mean.value**2) / variance if variance else -1


def widen_intervals(values, forecasts, horizons, half_widths):
    """Returns `half_widths` [row, step, level] widened, for values of one sign and horizon 1 on."""
    widened, is_positive = half_widths.copy(), np.nanmin(values) > 0
    scale, baseline, recent = MovingMean(1 / 34), MovingMean(1 / 34), MovingMean(0.1)
    level, unit, changes = 0.0, 1.0, []
    for row, value in enumerate(values):
        if math.isnan(value):
            continue
        level += max(0.005, 1 / (row + 1)) * (value - level)
        if row and not math.isnan(previous := values[row - 1]):
            error = abs(value - forecasts[row - 1, 0]) / unit
            scale.add_value(min(error, 10 * scale.value) if scale.count >= 33 else error)
            recent.add_value(min(error, 10 * scale.value))
            baseline.add_value(abs(value - previous) / unit)
            changes.append((value - previous) / (previous + 0.1 * level if is_positive else 1))
        if is_positive:
            unit = math.sqrt((abs(forecasts[row, 0]) / level + 0.1) / 1.1)
        if not changes:
            continue
        weight = np.interp(np.isfinite(values[: row + 1]).sum(), [250, 500], [1, 0])
        widened[row] *= 1 + weight * max(recent.value / scale.value - 1, 0)
        mean_square, autocorrelation = compute_change_statistics(changes)
        variance = mean_square * (value + 0.1 * level if is_positive else 1) ** 2
        weight *= np.interp(scale.value / baseline.value, [0.8, 0.9], [0, 1])
        weight *= np.interp(autocorrelation, [-0.4, -0.25], [0, 1])
        for step, horizon in enumerate(horizons):
            deviation = math.hypot(
                math.sqrt(variance * horizon * (1 + horizon / len(changes))),
                forecasts[row, step] - value,
            )
            shortfall = np.maximum(np.array([1.2816, 1.96]) * deviation - widened[row, step], 0)
            step_weight = weight * np.interp(len(changes) / horizon, [15, 30], [1, 0])
            widened[row, step] += step_weight * shortfall
    return widened
