"""Period detection from values alone, by epoch folding: at a true period, slot means differ."""

import numpy as np

_MIN_CYCLES = 3
_N_CANDIDATES = 12
_MAX_MULTIPLE = 12
# High, because many periods are tested and real noise is not white.
_MIN_Z_SCORE = 4.0


def detect_periods(values: np.ndarray) -> list[int]:
    """Returns the most significant period, if any, and a multiple of it if that fits better."""
    steps = np.arange(len(values))
    is_finite = np.isfinite(values)
    if is_finite.sum() < 4 * _MIN_CYCLES:
        return []
    series = _whiten_series(np.interp(steps, steps[is_finite], values[is_finite]))
    if series is None:
        return []
    short = _select_period(series, _list_candidates(series), base_period=1)
    if short is None:
        return []
    longest = min(_MAX_MULTIPLE * short, len(series) // _MIN_CYCLES)
    long = _select_period(series, list(range(2 * short, longest + 1, short)), base_period=short)
    return [short] if long is None else [short, long]


def _whiten_series(values: np.ndarray) -> np.ndarray | None:
    """Removes the lag-1 autoregression and any trend. Returns None if the residual is constant."""
    values = values / (np.abs(values).max() or 1.0)
    winsorised = _winsorise_series(_remove_trend(values))
    persistence = (winsorised[1:] * winsorised[:-1]).sum() / ((winsorised**2).sum() or 1.0)
    series = _winsorise_series(_remove_trend(values[1:] - persistence * values[:-1]))
    return series if series.std() > 1e-12 and np.ptp(np.diff(values)) > 1e-12 else None


def _remove_trend(series: np.ndarray) -> np.ndarray:
    """Subtracts the line through the medians of the two halves, which is robust to spikes."""
    half = len(series) // 2
    slope = (np.median(series[-half:]) - np.median(series[:half])) / (len(series) - half)
    return series - slope * np.arange(len(series))


def _winsorise_series(series: np.ndarray) -> np.ndarray:
    """Clips spikes and subtracts the mean. An almost constant series keeps its rare events."""
    low, high = np.quantile(series, [0.04, 0.96])
    winsorised = np.clip(series, low, high) if high > low else series
    return winsorised - winsorised.mean()


def _list_candidates(series: np.ndarray) -> list[int]:
    """Returns the periods with the highest autocorrelation summed over their multiples."""
    n = len(series)
    sums = np.fft.irfft(np.abs(np.fft.rfft(series, 2 * n)) ** 2)[:n]
    periods = np.arange(2, (n + 1) // _MIN_CYCLES + 1)
    strengths = np.array([sums[period::period].sum() for period in periods]) * np.sqrt(periods)
    return sorted(periods[np.argsort(-strengths)[:_N_CANDIDATES]].tolist())


def _select_period(series: np.ndarray, candidates: list[int], *, base_period: int) -> int | None:
    """Returns the candidate that improves most significantly on `base_period`, or None."""
    base_residual = _sum_squared_residuals(series, base_period)
    best, best_z_score = None, _MIN_Z_SCORE
    for period in candidates:
        gain = np.log(base_residual / _sum_squared_residuals(series, period))
        degrees_of_freedom = period - base_period
        excess = max((len(series) - (period + base_period) / 2) * gain / degrees_of_freedom, 1.0)
        # A likelihood-ratio test. This normal approximation of chi-squared is accurate in the tail.
        z_score = (degrees_of_freedom * (excess - 1 - np.log(excess))) ** 0.5
        if z_score > best_z_score:
            best, best_z_score = period, z_score
    return best


def _sum_squared_residuals(series: np.ndarray, period: int) -> float:
    slots = np.arange(len(series)) % period
    means = np.bincount(slots, series) / np.bincount(slots)
    # The lower bound makes all multiples of an exact period score equally.
    return max(((series - means[slots]) ** 2).sum(), 1e-3 * (series**2).sum())
